// Package approver turns people's verdicts into signed decisions, and expires
// the intents that get none. It alone holds the decision key. Each channel is a
// package below this one, and all of them call Decide.
package approver

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/agenda"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
)

// MaxReason is the length of the longest reason, in characters.
const MaxReason = 1000

// Options are what an Approver needs.
type Options struct {
	// Relay carries requests to executors, apart from the store's traffic.
	Relay   *nats.Conn
	Intents *store.Intents
	Policy  *policy.Source
	Notes   *store.Notebook
	People  *store.People
	Key     ed25519.PrivateKey
	Log     *slog.Logger

	PublicURL string
	Inbox     config.Inbox
}

// An Approver may run beside any number of others.
type Approver struct {
	opts   Options
	agenda *agenda.Agenda[intent.Ref]
	// attending bounds the writes when many deadlines pass at once, as after a long stop.
	attending chan struct{}
	alive     context.Context
	stop      context.CancelFunc
}

// Start begins to expire intents, those that fell due while nothing ran included.
func Start(opts Options) *Approver {
	a := &Approver{opts: opts, attending: make(chan struct{}, 16)}
	a.alive, a.stop = context.WithCancel(context.Background())
	a.agenda = agenda.New(a.attend)
	opts.Intents.Watch(a.plan)
	go a.lookAhead()
	return a
}

// Close stops expiring intents.
func (a *Approver) Close() {
	a.stop()
	a.agenda.Stop()
}

// Get returns an intent that the viewer may see.
func (a *Approver) Get(ctx context.Context, viewer intent.Principal, id intent.ID) (*intent.Intent, error) {
	in, err := a.opts.Intents.Get(ctx, intent.Ref{Tenant: viewer.Tenant, ID: id})
	if err == nil && !in.VisibleTo(viewer) {
		return nil, intent.ErrNotFound
	}
	return in, err
}

// List returns a page of the intents that the query's viewer may see.
func (a *Approver) List(ctx context.Context, q store.Query) (*store.Page, error) {
	return a.opts.Intents.List(ctx, q)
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
	// allowance is the ID of the standing vote that this is cast for, if it is.
	allowance string
}

// Decide records a vote, or audits why not.
func (a *Approver) Decide(ctx context.Context, v Vote) (*intent.Intent, error) {
	var err error
	if v.By, err = a.WithAlias(ctx, v.By); err != nil {
		return nil, err
	}
	return a.change(ctx, v.By, v.Channel, v.Intent, v.Reason, a.vote(ctx, v))
}

func (a *Approver) vote(ctx context.Context, v Vote) store.Step {
	return func(in *intent.Intent) (*intent.Event, error) {
		event, err := in.Decide(intent.Decision{
			Digest: v.Digest, Verdict: v.Verdict, By: v.By, Channel: v.Channel, Reason: v.Reason, StepUp: v.StepUp, Allowance: v.allowance, At: time.Now(),
		}, a.opts.Key)
		if err != nil || v.Verdict != intent.Approve {
			return event, err
		}
		// A crash after this leaves an approval that no event carries. It was not acknowledged, and runs nothing.
		return event, a.opts.Intents.StoreApproval(ctx, *event.Decision)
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

func (a *Approver) change(ctx context.Context, by intent.Principal, channel string, id intent.ID, reason string, step store.Step) (*intent.Intent, error) {
	in, err := a.opts.Intents.Change(ctx, intent.Ref{Tenant: by.Tenant, ID: id}, func(in *intent.Intent) (*intent.Event, error) {
		if err := checkReason(reason); err != nil {
			return nil, err
		}
		if a.opts.Intents.Controls(by.Tenant).Void(by, time.Now()) {
			return nil, intent.Refuse(intent.CodeRevoked, "Your access was revoked. Sign in again.")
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
