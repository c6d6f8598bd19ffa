package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// patience bounds each wait for something that is due at once.
const patience = time.Minute

// Options say where the story is told, and who decides in it.
type Options struct {
	Out io.Writer
	// Ask puts a question to the reader. If it is nil, a sample approver says yes.
	Ask     func(question string) (bool, error)
	Log     *slog.Logger
	Version string
}

// A story is what the scenes share.
type story struct {
	Options
	stack   *Stack
	clients map[string]*client.Client
	agent   *client.Agent
	// payment, and whether it was paid, are carried from scene to scene.
	payment api.Intent
	paid    bool
	// payments are the amounts that the shop must have paid.
	payments []int
	// trail is what the audit log has to hold by the end.
	trail []mark
}

// A mark is what the story knows of an audit entry.
type mark struct {
	event  string
	status intent.Status
	intent intent.ID
	by     string
	code   intent.Code
}

func markOf(e entry.Entry) mark { return mark{e.Event, e.Status, e.Intent, e.Subject, e.Code} }

// Tell plays the scenes on a stack of its own. It fails if anything that it would say is not so.
func Tell(ctx context.Context, opts Options) (err error) {
	dir, err := os.MkdirTemp("", "nodgate-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s := &story{Options: opts, clients: map[string]*client.Client{}}
	if s.stack, err = Start(ctx, dir, anyPort, gateway.Options{Log: opts.Log, Version: opts.Version}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stack.Close(context.WithoutCancel(ctx))) }()
	for _, who := range append([]Identity{requester}, Cast...) {
		token, err := s.stack.Token(who)
		if err != nil {
			return err
		}
		if s.clients[who.Label], err = client.New(s.stack.URL(), token); err != nil {
			return err
		}
		defer s.as(who).Close()
	}
	if s.agent, err = s.as(agent).Agent(ctx, opts.Version); err != nil {
		return err
	}
	defer s.agent.Close()

	fmt.Fprintln(s.Out, "An agent reaches a sample shop through nodgate, over real MCP and HTTP.")
	if s.Ask == nil {
		fmt.Fprintln(s.Out, "This is not a terminal, so a sample approver decides in your place.")
	} else {
		fmt.Fprintln(s.Out, "You are the approver.")
	}
	for i, scene := range scenes {
		fmt.Fprintf(s.Out, "\n%d. %s\n", i+1, scene.title)
		if err := scene.play(s, ctx); err != nil {
			return fmt.Errorf("the demo went wrong in scene %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *story) as(who Identity) *client.Client { return s.clients[who.Label] }

const indent = "   "

func line(who, text string) string { return fmt.Sprintf("%s%-10s %s", indent, who, inert.Text(text)) }

func (s *story) say(who, format string, args ...any) {
	fmt.Fprintln(s.Out, line(who, fmt.Sprintf(format, args...)))
}

// claim says something only if it holds.
func (s *story) claim(holds bool, who, format string, args ...any) error {
	if !holds {
		return fmt.Errorf("not as expected: %s: %s", who, inert.Text(fmt.Sprintf(format, args...)))
	}
	s.say(who, format, args...)
	return nil
}

func (s *story) call(ctx context.Context, tool, arguments string) (client.Result, error) {
	s.say(agent.Label, "%s %s", tool, arguments)
	return s.agent.Call(ctx, client.Call{Tool: tool, Arguments: jsontext.Value(arguments), Wait: new(time.Duration(0))})
}

// request makes a call that has to wait, and returns it as the approver sees it.
func (s *story) request(ctx context.Context, tool, arguments string) (api.Intent, error) {
	result, err := s.call(ctx, tool, arguments)
	if err != nil {
		return api.Intent{}, err
	}
	if result.Status() != intent.Pending {
		return api.Intent{}, fmt.Errorf("the call did not wait: %s", inert.Text(result.Text))
	}
	id := result.Intent.ID
	s.asked(id)
	in, err := s.as(approver).Intent(ctx, string(id))
	if err == nil {
		s.say("nodgate", "not run yet: intent %s waits for approval: %s", id.Short(), in.Summary)
	}
	return in, err
}

// decide has the reader or the sample approver decide, and follows the intent to its end.
func (s *story) decide(ctx context.Context, in api.Intent) (ran bool, err error) {
	yes := true
	if s.Ask == nil {
		s.say(approver.Label, "approves %s", in.ID.Short())
	} else if yes, err = s.Ask(line("you", fmt.Sprintf("Approve %s %s?", in.Tool, in.ID.Short()))); err != nil {
		return false, err
	}
	verdict, decided, end, words := intent.Approve, intent.Approved, intent.Succeeded, "ran it, and told the agent that it succeeded"
	if !yes {
		verdict, decided, end, words = intent.Deny, intent.Denied, intent.Denied, "did not run it, and told the agent that it was denied"
	}
	if _, err := s.as(approver).Decide(ctx, in.Handle, verdict, ""); err != nil {
		return false, err
	}
	s.trail = append(s.trail, mark{event: string(intent.EventDecided), status: decided, intent: in.ID, by: approver.Subject})
	if yes {
		s.trail = append(s.trail,
			mark{event: string(intent.EventClaimed), status: intent.Running, intent: in.ID},
			mark{event: string(intent.EventAnswered), status: intent.Succeeded, intent: in.ID})
	}
	result, err := s.agent.Await(ctx, in.ID, patience)
	if err != nil {
		return false, err
	}
	if result.Status() != end {
		return false, fmt.Errorf("the intent is %s, not %s: %s", result.Status(), end, inert.Text(result.Text))
	}
	s.say("nodgate", "%s", words)
	return yes, nil
}

// refuse has somebody send an approval that must be turned down for the given reason.
func (s *story) refuse(ctx context.Context, who Identity, in api.Intent, code intent.Code) error {
	_, err := s.as(who).Decide(ctx, in.Handle, intent.Approve, "")
	if err == nil {
		return fmt.Errorf("the %s's approval was accepted", who.Label)
	}
	if client.Code(err) != code {
		return fmt.Errorf("the %s's approval was not refused as %s: %w", who.Label, code, err)
	}
	s.say("nodgate", "refused: %s", err)
	s.trail = append(s.trail, mark{string(entry.DecisionRefused), intent.Refused, in.ID, who.Subject, code})
	return nil
}
