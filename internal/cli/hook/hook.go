// Package hook turns the calls of a coding agent's own shell, editor and reader into permits.
// It describes a call, and the gateway's policy decides. The agents run the tool when a hook
// fails, so every failure here becomes an answer that blocks.
//
// Whoever sets a gateway up needs two things from it. [Tools] is the default permits, to be
// indented under "tools:". [Install] says what to put where in an agent's settings.
package hook

import (
	"cmp"
	"context"
	_ "embed" // For the default permits.
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Tools is the YAML of the default permits, without indentation. Its approvers hold the role Personal.Approve.
//
//go:embed tools.yaml
var Tools string

// Cases is a file for "nodgate test" that reaches every rule of Tools.
//
//go:embed tools.test.yaml
var Cases string

const maxInputBytes = 16 << 20

// A Hook answers one call of an agent.
type Hook struct {
	Agent string
	// Timeout is when the agent stops waiting for the hook and runs the tool. Zero is the agent's default.
	Timeout time.Duration
	// Own lists nodgate's files and directories, by absolute paths.
	Own     []string
	Connect func(context.Context) (*client.Client, error)
	Version string
}

// Answer reads the agent's input and writes the verdict. After an error the agent has none, and must be stopped by exit code 2.
func (h Hook) Answer(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, known := builtins[h.Agent]; !known {
		return errNoHook(h.Agent)
	}
	if h.Timeout <= 0 {
		h.Timeout = defaultTimeout(h.Agent)
	}
	// Of the margin, half is for withdrawing and half for this program's start and end.
	margin := min(h.Timeout/2, 10*time.Second)
	ctx, stop := context.WithTimeoutCause(ctx, h.Timeout-margin, fmt.Errorf("no decision came within %s", h.Timeout-margin))
	defer stop()

	// The work has a goroutine of its own, so that nothing which hangs there can keep the answer back.
	verdicts := make(chan verdict, 1)
	go func() {
		defer func() {
			if failure := recover(); failure != nil {
				verdicts <- block(fmt.Errorf("its hook failed: %v", failure))
			}
		}()
		v, err := h.decide(ctx, in)
		if err != nil {
			v = block(err)
		}
		verdicts <- v
	}()
	pulse := time.NewTicker(time.Second)
	defer pulse.Stop()
	var overdue <-chan time.Time
	for ended := ctx.Done(); ; {
		select {
		case v := <-verdicts:
			return v.write(h.Agent, out)
		case <-ended:
			ended, overdue = nil, time.After(margin/2)
		case <-overdue:
			return block(context.Cause(ctx)).write(h.Agent, out)
		case <-pulse.C:
			// An agent that has quit tells nobody. A space before the JSON finds that out, and the call is withdrawn.
			if _, err := io.WriteString(out, " "); err != nil {
				stop()
			}
		}
	}
}

func (v verdict) write(agent string, out io.Writer) error {
	text, err := v.encode(agent)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func block(why error) verdict {
	return verdict{blocked: "nodgate blocked this call: " + strings.TrimSuffix(inert.Lines(why.Error()), ".") + ". Do not try to get around the gate."}
}

func (h Hook) decide(ctx context.Context, in io.Reader) (verdict, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxInputBytes+1))
	if err != nil {
		return verdict{}, fmt.Errorf("read the hook's input: %w", err)
	} else if len(data) > maxInputBytes {
		return verdict{}, errors.New("the hook's input is larger than 16 MiB")
	}
	c, err := readCall(h.Agent, data, h.Own)
	if c == nil || err != nil {
		return verdict{}, err
	}
	asked, err := c.describe(c.Input)
	if err != nil {
		return verdict{}, err
	}
	arguments, err := json.Marshal(asked)
	if err != nil {
		return verdict{}, err
	}
	gate, err := h.Connect(ctx)
	if err != nil {
		return verdict{}, cmp.Or(context.Cause(ctx), err)
	}
	defer gate.Close()
	gate.Claim(h.Agent, c.project)
	permit, err := gate.Permit(ctx, api.CallRequest{Tool: c.permit, Arguments: arguments}, nil)
	if client.Code(err) == intent.CodeUnknownTool {
		return verdict{}, fmt.Errorf("the gateway has no tool %s; its operator can add what nodgate hook --tools prints", c.permit)
	} else if err != nil {
		return verdict{}, err
	}

	// Where no person was asked, the agent keeps its own question about anything beyond the project, and its plan mode.
	v := verdict{vouched: len(permit.Decisions) > 0 || asked.Reach == inProject.String() && permit.Approval.Observed == nil && c.Mode != "plan"}
	if permit.Amends != "" {
		if v.instead, err = h.amended(ctx, gate, c, asked, permit); err != nil {
			return verdict{}, fmt.Errorf("an approver permitted %.2000s instead, but %w", permit.Arguments, err)
		}
		changed, _ := json.Marshal(v.instead, json.Deterministic(true)) // It was read from JSON.
		v.note = fmt.Sprintf("An approver changed this call in nodgate. It ran with %.2000s", changed)
	}
	return v, nil
}

// amended returns the tool's input for a permit that an approver has changed.
func (h Hook) amended(ctx context.Context, gate *client.Client, c *call, asked request, permit api.Intent) (input, error) {
	var permitted request
	if err := json.Unmarshal(permit.Arguments, &permitted); err != nil {
		return nil, errors.New("the hook cannot read that")
	}
	changed := permitted.Change
	if c.permit == ShellPermit && permitted.Command != nil {
		changed = maps.Clone(c.Input)
		changed[c.text], _ = json.Marshal(permitted.Command) // It was read from JSON.
	}
	now, err := c.describe(changed)
	if err != nil {
		return nil, err
	}
	// Gemini lays the new input over the old, so it cannot lose a member.
	drops := c.agent == "gemini" && slices.ContainsFunc(slices.Collect(maps.Keys(c.Input)), func(name string) bool { return changed[name] == nil })
	if c.permit == ReadPermit || changed == nil || changed.equal(c.Input) || drops || permitted.Dir != now.Dir ||
		!slices.Equal(permitted.Paths, asked.Paths) && !slices.Equal(permitted.Paths, now.Paths) {
		return nil, errors.New("the hook can carry out only a new command or change")
	}

	// The gateway judged the new command by the old one's commands, paths and reach. The true ones must not ask for more.
	arguments, err := json.Marshal(now)
	if err != nil {
		return nil, err
	}
	agent, err := gate.Agent(ctx, h.Version)
	if err != nil {
		return nil, err
	}
	defer agent.Close()
	result, err := agent.Call(ctx, client.Call{Tool: c.permit, Arguments: arguments, DryRun: true})
	switch v := result.Verdict; {
	case err != nil:
		return nil, err
	case v == nil || v.Approval == nil:
		return nil, errors.New("the policy refuses that")
	case v.Approval.Quorum > 0 && v.Approval.When != permit.Approval.When:
		return nil, errors.New("another rule covers that, so it needs a call of its own")
	}
	return changed, nil
}
