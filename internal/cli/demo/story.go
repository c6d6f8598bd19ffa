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
	// payment is the first one, which a later scene tries to approve again.
	payment api.Intent
	// paid is the amounts that the shop must have paid.
	paid []int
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
		if s.clients[who.Label], err = s.stack.Client(who); err != nil {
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
		if err := attempt(func() { scene.play(s, ctx) }); err != nil {
			return fmt.Errorf("the demo went wrong in scene %d: %w", i+1, err)
		}
	}
	return nil
}

// A mishap ends a scene at once, as t.Fatal ends a test, so that scenes read as a script. It never leaves this package.
type mishap struct{ error }

func attempt(scene func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case mishap:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	scene()
	return nil
}

func check(err error) {
	if err != nil {
		panic(mishap{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func insist(holds bool, otherwise string, args ...any) {
	if !holds {
		check(errors.New(inert.Text(fmt.Sprintf(otherwise, args...))))
	}
}

func (s *story) as(who Identity) *client.Client { return s.clients[who.Label] }

const indent = "   "

func line(who, text string) string { return fmt.Sprintf("%s%-10s %s", indent, who, inert.Text(text)) }

func (s *story) say(who, format string, args ...any) {
	fmt.Fprintln(s.Out, line(who, fmt.Sprintf(format, args...)))
}

// claim says something only if it holds.
func (s *story) claim(holds bool, who, format string, args ...any) {
	insist(holds, "not as expected: %s: %s", who, fmt.Sprintf(format, args...))
	s.say(who, format, args...)
}

// expect notes an entry that the audit log has to have.
func (s *story) expect(event intent.EventType, status intent.Status, id intent.ID, by Identity) {
	s.trail = append(s.trail, mark{event: string(event), status: status, intent: id, by: by.Subject})
}

// expectRun notes that an executor takes an intent to its end.
func (s *story) expectRun(id intent.ID, end intent.Status, code intent.Code) {
	s.trail = append(s.trail,
		mark{event: string(intent.EventClaimed), status: intent.Running, intent: id},
		mark{event: string(intent.EventAnswered), status: end, intent: id, code: code})
}

// expectPayment notes one that the second approver has let through.
func (s *story) expectPayment(id intent.ID, cents int) {
	s.expect(intent.EventDecided, intent.Approved, id, approver2)
	s.expectRun(id, intent.Succeeded, "")
	s.paid = append(s.paid, cents)
}

func (s *story) call(ctx context.Context, tool, arguments string) client.Result {
	s.say(agent.Label, "%s %s", tool, arguments)
	return must(s.agent.Call(ctx, client.Call{Tool: tool, Arguments: jsontext.Value(arguments), Wait: new(time.Duration(0))}))
}

// request makes a call that has to wait, and returns it as the approver sees it.
func (s *story) request(ctx context.Context, tool, arguments string) api.Intent {
	result := s.call(ctx, tool, arguments)
	insist(result.Status() == intent.Pending, "the call did not wait: %s", result.Text)
	in := must(s.as(approver).Intent(ctx, string(result.Intent.ID)))
	s.expect(intent.EventRequested, intent.Pending, in.ID, agent)
	s.say("nodgate", "not run yet: intent %s waits for approval: %s", in.ID.Short(), in.Summary)
	return in
}

func (s *story) vote(ctx context.Context, who Identity, in api.Intent, verdict intent.Verdict) (api.Matter, error) {
	return s.as(who).Cast(ctx, api.Matter{Intent: in}, client.Vote{Verdict: verdict})
}

// approveAs has a sample approver say yes, which has to leave the intent with the status.
func (s *story) approveAs(ctx context.Context, who Identity, in api.Intent, status intent.Status) api.Intent {
	s.say(who.Label, "approves %s", in.ID.Short())
	s.expect(intent.EventDecided, status, in.ID, who)
	return must(s.vote(ctx, who, in, intent.Approve)).Intent
}

// decide has the reader or the sample approver decide, and follows the intent to its end.
func (s *story) decide(ctx context.Context, in api.Intent) (ran bool) {
	yes := true
	if s.Ask == nil {
		s.say(approver.Label, "approves %s", in.ID.Short())
	} else {
		yes = must(s.Ask(line("you", fmt.Sprintf("Approve %s %s?", in.Tool, in.ID.Short()))))
	}
	verdict, decided, end, words := intent.Deny, intent.Denied, intent.Denied, "did not run it, and told the agent that it was denied"
	if yes {
		verdict, decided, end, words = intent.Approve, intent.Approved, intent.Succeeded, "ran it, and told the agent that it succeeded"
		s.expectRun(in.ID, intent.Succeeded, "")
	}
	must(s.vote(ctx, approver, in, verdict))
	s.expect(intent.EventDecided, decided, in.ID, approver)
	result := must(s.agent.Await(ctx, in.ID, patience))
	insist(result.Status() == end, "the intent is %s, not %s: %s", result.Status(), end, result.Text)
	s.say("nodgate", "%s", words)
	return yes
}

// refuse has somebody send an approval that must be turned down for the given reason.
func (s *story) refuse(ctx context.Context, who Identity, in api.Intent, code intent.Code) {
	_, err := s.vote(ctx, who, in, intent.Approve)
	insist(err != nil, "the %s's approval was accepted", who.Label)
	if client.Code(err) != code {
		check(fmt.Errorf("the %s's approval was not refused as %s: %w", who.Label, code, err))
	}
	s.say("nodgate", "refused: %s", err)
	s.trail = append(s.trail, mark{string(entry.DecisionRefused), intent.Refused, in.ID, who.Subject, code})
}
