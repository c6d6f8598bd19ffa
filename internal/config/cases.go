package config

import (
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// CasesFile is what a configuration's tests are called, unless somebody names others.
const CasesFile = "nodgate.test.yaml"

// Cases is a file of tests for a configuration.
type Cases struct {
	// Config is relative to the file.
	Config string `yaml:"config" default:"nodgate.yaml"`
	// Env holds variables that the configuration is read with.
	Env   map[string]string `yaml:"env"`
	Cases []Case            `yaml:"cases" need:"list calls, each with its tool and what you expect"`

	source *source
}

// A Case is a call that is not made, and what the policy should say about it.
type Case struct {
	Name      string         `yaml:"name" as:"prose"`
	Tool      string         `yaml:"tool" need:"name the tool that is called"`
	Arguments jsontext.Value `yaml:"arguments" default:"{}"`
	Caller    Caller         `yaml:"caller"`
	// Preview is the backend's answer. PreviewStatus is zero for a successful one.
	Preview       jsontext.Value `yaml:"preview"`
	PreviewStatus int            `yaml:"preview_status" max:"599"`
	At            string         `yaml:"at"`
	// Repeat is set if an identical call has just succeeded.
	Repeat bool        `yaml:"repeat"`
	Expect Expectation `yaml:"expect" need:"say what should happen, such as expect: {verdict: waits}"`
}

// A Caller is who makes the call of a case.
type Caller struct {
	Subject string `yaml:"subject"`
	// Roles is nil for those that the tool takes.
	Roles   []string       `yaml:"roles"`
	Kind    string         `yaml:"kind" oneof:"agent person app"`
	Tenant  string         `yaml:"tenant"`
	Client  string         `yaml:"client"`
	Name    string         `yaml:"name"`
	Email   string         `yaml:"email"`
	Claims  jsontext.Value `yaml:"claims"`
	Agent   string         `yaml:"agent"`
	Project string         `yaml:"project"`
}

// An Expectation is a verdict, and as much more as a case cares about. What is nil is not compared.
type Expectation struct {
	Verdict string  `yaml:"verdict" oneof:"runs waits refused" need:"write runs, waits or refused"`
	Rule    *string `yaml:"rule" as:"prose"`
	Code    *string `yaml:"code"`
	Message *string `yaml:"message" as:"prose"`
	Summary *string `yaml:"summary" as:"prose"`

	Quorum      *int                 `yaml:"quorum" zero:"yes"`
	Observed    *int                 `yaml:"observed" zero:"yes"`
	Roles       []string             `yaml:"roles" single:"yes"`
	AnyOf       []string             `yaml:"any_of" single:"yes"`
	OneFromEach []string             `yaml:"one_from_each" single:"yes"`
	Exclude     []string             `yaml:"exclude" single:"yes"`
	Escalate    []ExpectedEscalation `yaml:"escalate"`
	StepUp      *bool                `yaml:"step_up"`

	// Request is a method, and a path and query below the backend's base_url.
	Request  *string        `yaml:"request" as:"prose"`
	Headers  jsontext.Value `yaml:"headers"`
	Body     jsontext.Value `yaml:"body"`
	BodyText *string        `yaml:"body_text" as:"prose"`
}

// An ExpectedEscalation is an [Escalation] without its channels.
type ExpectedEscalation struct {
	After time.Duration `yaml:"after" need:"give how long the call waits first, such as 10m"`
	AnyOf []string      `yaml:"any_of" single:"yes" need:"list the roles that may then decide too"`
}

// LoadCases reads a file of tests. If its content is wrong, the error is [Problems].
func LoadCases(path string) (*Cases, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the tests: %w; name their file", err)
	}
	f, err := newFile(path)
	if err != nil {
		return nil, err
	}
	var r treeReader
	r.files = []*file{nil} // As in an included file, nothing at all is an empty mapping.
	root := r.read(f, data)
	if root == nil {
		return nil, r.problems.err()
	}
	cases := &Cases{source: &source{files: []*file{f}, root: root}}
	d := &decoder{source: cases.source, problems: r.problems}
	d.decode(root, reflect.ValueOf(cases).Elem(), "", nil)
	return cases, d.problems.err()
}

// Problem places err at a key of the file.
func (c *Cases) Problem(err error, path ...string) Problem { return c.source.problem(path, err) }
