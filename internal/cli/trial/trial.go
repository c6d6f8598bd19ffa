// Package trial judges calls that are not made: one for explain, a table of them for test, and those of the past for replay.
package trial

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor"
)

// A Bench is a configuration under trial.
type Bench struct {
	policy *policy.Policy
	tools  map[string]*policy.Tool
}

// Load compiles a configuration. It reads no secret, and starts no upstream.
func Load(path string) (*Bench, error) {
	cfg, err := policy.Load(path)
	if err != nil {
		return nil, err
	}
	compiled, err := policy.Compile(cfg)
	return &Bench{policy: compiled, tools: map[string]*policy.Tool{}}, err
}

func (b *Bench) tool(name string) (tool *policy.Tool, err error) {
	if tool = b.tools[name]; tool == nil {
		tool, err = b.policy.Suppose(name)
		b.tools[name] = tool
	}
	return tool, err
}

// judge is what a gateway says to an admitted call with its preview, less what takes its state: halts, rate limits and what budgets hold.
// Any error is a Refusal.
func judge(tool *policy.Tool, request *intent.Request, at time.Time) (err error) {
	if !tool.Gated() {
		return nil
	}
	if request.Terms, err = tool.Terms(request, at, at); err != nil {
		return err
	}
	return tool.FitsEmptyBudgets(request.Call)
}

// A Result is what the policy says about a case.
type Result struct {
	api.Verdict
	// Blind is set if the call was admitted and has a preview, which the case does not give.
	Blind bool

	tool *policy.Tool
	// rule is where the one that matched is written. judged is set if the call came as far as the rules.
	rule   string
	judged bool
}

// A Mistake is in one key of a case.
type Mistake struct {
	Key string
	error
}

func (m Mistake) Unwrap() error { return m.error }

// Try judges the call of a case. Any error is a Mistake.
func (b *Bench) Try(c config.Case) (Result, error) {
	tool, err := b.tool(c.Tool)
	if err != nil {
		return Result{}, Mistake{"tool", b.noTool(c.Tool, err)}
	}
	at, err := ParseTime(c.At, time.Now())
	if err != nil {
		return Result{}, Mistake{"at", err}
	}
	previewed := c.Preview != nil || c.PreviewStatus != 0
	if previewed && tool.Preview == nil {
		return Result{}, Mistake{"preview", fmt.Errorf("%s has no preview; leave this out", tool.Name)}
	}

	result := Result{tool: tool}
	var request intent.Request
	if request.Call, err = tool.Admit(caller(c.Caller, tool), c.Arguments); err != nil {
		request.Tool, request.Arguments = tool.Name, c.Arguments
	} else if result.Blind = !previewed && tool.Preview != nil; previewed {
		err = see(tool, &request, c)
	}
	if result.judged = err == nil; result.judged {
		if c.Repeat {
			request.Repeat = &intent.Repeat{Status: intent.Succeeded, EndedAt: at}
		}
		request.Summary, result.rule = tool.Summarize(request.Call), tool.Reaches(request.Call, at)
		err = judge(tool, &request, at)
	}
	result.Verdict = api.NewVerdict(request, tool.Gated(), intent.AsRefusal(err))
	result.Permit = tool.Permit()
	if result.judged && tool.Call.Backend.HTTP != nil {
		// A request that is made from the preview cannot be shown without one.
		if result.Request, err = executor.Describe(tool, request.Call); err != nil && !result.Blind {
			return result, Mistake{"arguments", err}
		}
	}
	return result, nil
}

var errNoTool = errors.New("the configuration has no tool")

func (b *Bench) noTool(name string, err error) error {
	if intent.AsRefusal(err) == nil {
		return err
	}
	var names []string
	for _, tool := range b.policy.Tools() {
		names = append(names, tool.Name)
	}
	return fmt.Errorf("%w %.128q; it has: %s", errNoTool, name, cmp.Or(strings.Join(names, ", "), "none of its own"))
}

// see gives a request the preview that the case's answer makes. Any error is a Refusal.
func see(tool *policy.Tool, request *intent.Request, c config.Case) error {
	answer := intent.Outcome{Status: intent.Succeeded, HTTPStatus: cmp.Or(c.PreviewStatus, 200), Result: intent.Result{JSON: c.Preview}}
	if answer.HTTPStatus/100 != 2 {
		answer.Status, answer.Message = intent.Failed, fmt.Sprintf("The backend answered %d.", answer.HTTPStatus)
	}
	sight, err := tool.Preview.Read(policy.Scope(request.Call, ""), answer)
	if err != nil {
		return err
	}
	request.Preview, request.Shown = sight.Bound, sight.Shown
	return tool.Sendable(request.Call)
}

func caller(c config.Caller, tool *policy.Tool) intent.Principal {
	p := intent.Principal{
		Tenant: identity.CanonicalID(c.Tenant), Subject: identity.CanonicalID(cmp.Or(c.Subject, "requester")), Client: identity.CanonicalID(c.Client),
		Kind: cmp.Or(intent.Kind(c.Kind), intent.Agent), Name: c.Name, Email: c.Email, Claims: c.Claims, Agent: c.Agent, Project: c.Project,
	}
	for _, role := range c.Roles {
		p.Roles = append(p.Roles, strings.TrimSpace(role))
	}
	if c.Roles == nil {
		p.Roles = tool.Spec.Roles
	}
	return p
}

// ParseTime reads a time with its zone, or a date in UTC. No text gives the other time.
func ParseTime(text string, otherwise time.Time) (time.Time, error) {
	if text == "" {
		return otherwise, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)); err == nil {
			return at, nil
		}
	}
	return otherwise, fmt.Errorf("%.60q is not a time with its zone; write one such as 2026-12-24T09:00:00+01:00, or a date in UTC", text)
}
