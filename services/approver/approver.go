// Package approver turns people's verdicts into signed decisions, and expires
// the intents that get none. It alone holds the decision key. Each channel is a
// package below this one, and all of them call Decide.
package approver

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/agenda"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/decisions"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
	"github.com/nodgate/nodgate/services/approver/reports"
	"github.com/nodgate/nodgate/services/approver/seal"
)

// MaxReason is the length of the longest reason, in characters.
const MaxReason = 1000

// Options are what an Approver needs.
type Options struct {
	Relay   relay.Link
	View    *View
	Intents *intents.Store
	// Directory finds old intents by the start of their ID.
	Directory  intents.Directory
	Decisions  *decisions.Store
	Directives *directives.Book
	Notes      *notes.Notebook
	People     *roster.Roster
	Reports    *reports.Reporter
	// Channels is what sealed tickets are marked as spent in.
	Channels log.Log
	Keys     *keys.Ring
	Verifier *identity.Verifier
	Policy   *policy.Source
	Log      *slog.Logger

	PublicURL string
	// LinkFor is how long a linked chat account stands for its person. It is zero without an inbox to link one in.
	LinkFor time.Duration
}

// An Approver may run beside any number of others.
type Approver struct {
	opts   Options
	agenda *agenda.Agenda[intent.Ref]
	// attending bounds the writes when many deadlines pass at once, as after a long stop.
	attending      chan struct{}
	alive          context.Context
	stop           context.CancelFunc
	stopDisclosing func()
	counter        *counter
}

// Start begins to expire intents, those that fell due while nothing ran included.
func Start(opts Options) (_ *Approver, err error) {
	a := &Approver{opts: opts, attending: make(chan struct{}, 16), counter: newCounter()}
	a.alive, a.stop = context.WithCancel(context.Background())
	if a.stopDisclosing, err = relay.Disclose.Serve(relay.AsApprover(opts.Relay.Conn, a.ticketKeys), a.disclose); err != nil {
		a.stop()
		return nil, err
	}
	a.agenda = agenda.New(a.attend)
	opts.View.Watch(func(_, seen *item) { a.plan(seen) })
	go a.lookAhead()
	return a, nil
}

// Close stops expiring intents.
func (a *Approver) Close() {
	a.stop()
	a.stopDisclosing()
	a.agenda.Stop()
}

// PolicyInForce returns the policy that calls are judged by now.
func (a *Approver) PolicyInForce() *policy.Policy { return a.opts.Policy.Current() }

// Reports returns what answers auditors.
func (a *Approver) Reports() *reports.Reporter { return a.opts.Reports }

// Tickets returns what seals the values that are handed to browsers and chats.
func (a *Approver) Tickets() seal.Press {
	return seal.Press{Keys: a.ticketKeys, Channels: a.opts.Channels}
}

// ticketGrace is how long the sessions and links that a decision key sealed outlast it.
const ticketGrace = 24 * time.Hour

// ticketKeys returns the decision key in force, and those replaced so lately that what they sealed still counts.
func (a *Approver) ticketKeys() (held []ed25519.PrivateKey) {
	for _, public := range a.opts.Directives.Keys().InForceSince(time.Now().Add(-ticketGrace)) {
		if key, err := a.opts.Keys.Signer(public); err == nil {
			held = append(held, key)
		}
	}
	return held
}

// Get returns an intent that the viewer may see.
func (a *Approver) Get(ctx context.Context, viewer intent.Principal, id intent.ID) (*intent.Intent, error) {
	in, err := a.opts.Intents.Get(ctx, intent.Ref{Tenant: viewer.Tenant, ID: id})
	if err == nil && !in.VisibleTo(viewer) {
		return nil, intent.ErrNotFound
	}
	if err == nil && in.Waiting() && a.opts.Directives.Keys().VotesVoid(in) {
		return a.opts.Intents.Change(ctx, in.Ref(), a.upkeep)
	}
	return in, err
}

// Findings returns all that were given on an intent, those that their authors have since changed included.
func (a *Approver) Findings(ctx context.Context, in *intent.Intent) (all []intent.Resolution, err error) {
	var places []uint64
	for _, step := range in.History {
		if step.Type == intent.EventResolved {
			places = append(places, step.Seq)
		}
	}
	err = a.opts.Intents.EventsAt(ctx, places, func(e *intent.Event) {
		if e.Resolution != nil {
			all = append(all, *e.Resolution)
		}
	})
	return all, err
}

// A Vote is a verdict as a channel received it.
type Vote struct {
	By      intent.Principal
	Channel string
	Intent  intent.ID
	// Digest is that of the call which the person was shown.
	Digest  intent.Digest
	Verdict intent.Verdict
	Reason  string
	// StepUp names how the channel had the person prove their presence for this vote, if it did.
	StepUp string
	// Arguments are the whole new ones, for the verdict amend.
	Arguments jsontext.Value
	// Regardless has an approval cast even if it cannot help, or a halt then ends the call. It is for programs, which can ask first.
	Regardless bool
	// successor is the intent that those make. plan is the digest of the list, for a vote on a plan.
	successor intent.ID
	plan      intent.Digest
	leaveOut  bool
	// allowance is the ID of the standing vote that this is cast for, if it is.
	allowance string
}

// Decide records a vote, or audits why not.
func (a *Approver) Decide(ctx context.Context, v Vote) (*intent.Intent, error) {
	var err error
	if v.By, err = a.WithAlias(ctx, v.By); err != nil {
		return nil, err
	}
	step := a.vote(ctx, v)
	if v.Verdict == intent.Amend || v.Arguments != nil {
		step = a.amend(ctx, v)
	}
	step = a.guarded(v, step)
	in, err := a.change(ctx, v.By, v.Channel, v.Intent, v.Reason, step)
	if errors.Is(err, errVotesVoid) {
		if _, err = a.opts.Intents.Change(ctx, intent.Ref{Tenant: v.By.Tenant, ID: v.Intent}, a.upkeep); err == nil {
			in, err = a.change(ctx, v.By, v.Channel, v.Intent, v.Reason, step)
		}
	}
	switch {
	case err != nil:
	case in.Status == intent.Amended:
		err = a.voteOnSuccessor(ctx, in, v)
	case in.Place != nil:
		_, err = a.opts.Intents.Settle(ctx, intent.Ref{Tenant: v.By.Tenant, ID: in.Place.Plan})
	}
	return in, err
}

var (
	errVotesVoid = errors.New("the intent has votes that are void, and have yet to be cleared")
	errRevoked   = intent.Refuse(intent.CodeRevoked, "Your access was revoked. Sign in again.")
	errHalted    = intent.Refuse(intent.CodeHalted, "Your approval was not recorded, because a halt would have ended the call for good. Approve once it is lifted.")
	errFutile    = intent.Refuse(intent.CodeMissingRole, "Your approval was not recorded, because it would not help: the approvals that are missing are for roles which you lack.")
)

// guarded holds back a person's approval that would only get a halted call refused, or that cannot help.
func (a *Approver) guarded(v Vote, step intents.Step) intents.Step {
	return func(in *intent.Intent) (*intent.Event, error) {
		switch {
		case v.Regardless, v.Verdict == intent.Deny, !in.Awaits(v.By):
		case a.Halted(&in.Request) != nil:
			return nil, errHalted
		case v.Verdict == intent.Approve && !in.Needs(v.By):
			return nil, errFutile
		}
		return step(in)
	}
}

func (a *Approver) vote(ctx context.Context, v Vote) intents.Step {
	return func(in *intent.Intent) (*intent.Event, error) {
		// A key that was replaced before the intent began has no vote on it.
		history, err := a.opts.Directives.KeysAt(ctx, in.Origin())
		if err != nil {
			return nil, err
		} else if in.Waiting() && history.VotesVoid(in) {
			return nil, errVotesVoid
		}
		key, err := a.opts.Keys.Signer(history.Decision())
		if err != nil {
			return nil, err
		}
		event, err := in.Decide(intent.Decision{
			Digest: v.Digest, Verdict: v.Verdict, By: v.By, Channel: v.Channel, Reason: v.Reason, StepUp: v.StepUp, Allowance: v.allowance, At: time.Now(),
			Plan: v.plan, LeaveOut: v.leaveOut, Successor: v.successor, Arguments: v.Arguments,
		}, key)
		if err != nil || v.Verdict != intent.Approve {
			return event, err
		}
		// A crash after this leaves an approval that no event carries. It was not acknowledged, and runs nothing.
		return event, a.opts.Decisions.AddApproval(ctx, *event.Decision)
	}
}

func checkReason(reason string) error {
	if utf8.RuneCountInString(reason) > MaxReason || !utf8.ValidString(reason) {
		return intent.Refuse(intent.CodeInvalid, "The reason must be text of at most %d characters.", MaxReason)
	}
	return nil
}

// Resolve records a person's finding on an unknown or errored outcome, or audits why not.
func (a *Approver) Resolve(ctx context.Context, channel string, id intent.ID, finding intent.Resolution) (*intent.Intent, error) {
	var err error
	if finding.By, err = a.WithAlias(ctx, finding.By); err != nil {
		return nil, err
	}
	return a.change(ctx, finding.By, channel, id, finding.Reason, func(in *intent.Intent) (*intent.Event, error) {
		return in.Resolve(finding, time.Now())
	})
}

func (a *Approver) change(ctx context.Context, by intent.Principal, channel string, id intent.ID, reason string, step intents.Step) (*intent.Intent, error) {
	in, err := a.opts.Intents.Change(ctx, intent.Ref{Tenant: by.Tenant, ID: id}, func(in *intent.Intent) (*intent.Event, error) {
		if err := checkReason(reason); err != nil {
			return nil, err
		}
		if a.opts.Directives.Known(by.Tenant).Void(by, time.Now()) {
			return nil, errRevoked
		}
		return step(in)
	})
	if refusal := intent.AsRefusal(err); refusal != nil {
		activity := entry.Refusal(entry.DecisionRefused, by, refusal.Code)
		if activity.Channel = channel; in != nil {
			activity.Intent, activity.Tool = in.ID, in.Tool
		}
		a.opts.Notes.Note(activity)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}
