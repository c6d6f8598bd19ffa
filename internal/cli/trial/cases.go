package trial

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

// StarterCases tests the configuration that init writes.
//
//go:embed starter.test.yaml
var StarterCases string

// A Score is how a file of cases went. Each text begins with a file and a line.
type Score struct {
	Passed      int      `json:"passed"`
	Failed      int      `json:"failed"`
	Differences []string `json:"differences"`
	// Unreached lists the rules that no case matches.
	Unreached []string `json:"unreached"`
}

// Run tries every case.
func (b *Bench) Run(file *config.Cases) (score Score) {
	reached := map[string]bool{}
	for i, c := range file.Cases {
		rule, mistakes := b.check(c)
		for _, m := range mistakes {
			problem := file.Problem(m.error, append([]string{"cases", strconv.Itoa(i)}, strings.Split(m.Key, ".")...)...)
			score.Differences = append(score.Differences, fmt.Sprintf("%s:%d: %s: %s: %v", problem.File, problem.Line, cmp.Or(c.Name, c.Tool), m.Key, m.error))
		}
		if reached[rule] = true; mistakes == nil {
			score.Passed++
		} else {
			score.Failed++
		}
	}
	score.Unreached = slices.DeleteFunc(b.policy.Rules(), func(rule string) bool { return reached[rule] })
	return score
}

// check fails a case whose verdict rests on something that it leaves open, since that could pass for the wrong reason.
func (b *Bench) check(c config.Case) (rule string, mistakes []Mistake) {
	got, err := b.Try(c)
	switch mistake, made := errors.AsType[Mistake](err); {
	case errors.Is(err, errNoTool) && c.Expect.Code != nil && *c.Expect.Code == string(intent.CodeUnknownTool):
		got.Refusal = intent.Refuse(intent.CodeUnknownTool, "There is no tool %.128q.", c.Tool)
	case made:
		return "", []Mistake{mistake}
	case got.Blind && len(got.tool.Reads("preview")) > 0:
		return "", []Mistake{{"preview", errors.New("is missing, and the policy reads it; give the backend's answer")}}
	case got.judged && c.At == "" && len(got.tool.Reads("now")) > 0:
		return "", []Mistake{{"at", errors.New("is missing, and the policy reads the time; give one such as 2026-12-24T09:00:00+01:00")}}
	}
	var d differences
	d.verdict(c.Expect, got)
	if d == nil {
		d.approval(c.Expect, *cmp.Or(got.Approval, &api.Approval{}))
		d.request(c.Expect, got)
	}
	return got.rule, d
}

type differences []Mistake

func (d *differences) add(key, got, want string) {
	*d = append(*d, Mistake{"expect." + key, fmt.Errorf("got %s, expected %s", got, want)})
}

func compare[T comparable](d *differences, key string, got T, want *T) {
	if want != nil && got != *want {
		d.add(key, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", *want))
	}
}

func (d *differences) set(key string, got, want []string) {
	if want != nil && !slices.Equal(sorted(got), sorted(want)) {
		d.add(key, "["+strings.Join(got, ", ")+"]", "["+strings.Join(want, ", ")+"]")
	}
}

func sorted(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func (d *differences) verdict(want config.Expectation, got Result) {
	verdict, rule, refusal := "runs", "", cmp.Or(got.Refusal, &intent.Refusal{})
	if got.Refusal != nil {
		verdict, rule = "refused", refusal.Rule
	} else if got.Approval != nil {
		if rule = got.Approval.Rule; got.Approval.Quorum > 0 {
			verdict = "waits"
		}
	}
	// A slip in a case's arguments is refused too, and must not pass for the rule that was meant.
	code := cmp.Or(want.Code, new(string(intent.CodeRule)))
	switch {
	case verdict != want.Verdict:
		d.add("verdict", verdict, want.Verdict+". "+got.Sentence())
		return
	case (got.Refusal != nil || want.Code != nil) && string(refusal.Code) != *code:
		d.add("code", cmp.Or(string(refusal.Code), "none"), *code+". "+got.Sentence())
		return
	case want.Message != nil && !strings.Contains(refusal.Message, *want.Message):
		d.add("message", strconv.Quote(refusal.Message), "one with "+strconv.Quote(*want.Message))
	}
	compare(d, "rule", rule, want.Rule)
	compare(d, "summary", got.Summary, want.Summary)
}

func (d *differences) approval(want config.Expectation, got api.Approval) {
	compare(d, "quorum", got.Quorum, want.Quorum)
	if got.Observed != nil {
		compare(d, "observed", *got.Observed, want.Observed)
	} else if want.Observed != nil {
		d.add("observed", "a tool that is enforced", strconv.Itoa(*want.Observed))
	}
	d.set("roles", got.Roles, want.Roles)
	d.set("any_of", got.AnyOf, want.AnyOf)
	d.set("one_from_each", got.OneFromEach, want.OneFromEach)
	d.set("exclude", got.Exclude, want.Exclude)
	compare(d, "step_up", got.StepUp, want.StepUp)
	if want.Escalate != nil {
		var steps []api.Escalation
		for _, e := range want.Escalate {
			steps = append(steps, api.Escalation{After: e.After.String(), AnyOf: e.AnyOf})
		}
		d.set("escalate", escalations(got.Escalations), append([]string{}, escalations(steps)...))
	}
}

func escalations(steps []api.Escalation) (words []string) {
	for _, e := range steps {
		words = append(words, "after "+e.After+" also "+strings.Join(sorted(e.AnyOf), " or "))
	}
	return words
}

func (d *differences) request(want config.Expectation, got Result) {
	if want.Request == nil && want.Headers == nil && want.Body == nil && want.BodyText == nil {
		return
	} else if got.Request == nil {
		d.add("request", "none", "one. Only an admitted call of an HTTP tool has a request, and it may need the preview")
		return
	}
	r := got.Request
	compare(d, "request", r.Method+" "+strings.TrimPrefix(r.URL, strings.TrimSuffix(got.tool.Call.Backend.HTTP.BaseURL, "/")), want.Request)
	compare(d, "body_text", r.Body, want.BodyText)
	if want.Body != nil && canonical([]byte(r.Body)) != canonical(want.Body) {
		d.add("body", cmp.Or(r.Body, "none"), string(want.Body))
	}
	var headers map[string]string
	if want.Headers != nil && json.Unmarshal(want.Headers, &headers) != nil {
		*d = append(*d, Mistake{"expect.headers", errors.New("has a value that is not text; quote it")})
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		compare(d, "headers."+name, r.Headers[http.CanonicalHeaderKey(name)], new(headers[name]))
	}
}

// canonical leaves what is not JSON as it is.
func canonical(value jsontext.Value) string {
	const most = 16 << 20
	if normal, err := arguments.Canonical(value, arguments.Limits{Bytes: most, Depth: 101, ArrayLength: most}); err == nil && len(value) > 0 {
		return string(normal)
	}
	return string(value)
}
