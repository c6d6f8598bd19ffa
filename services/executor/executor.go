// Package executor runs approved intents, once each, and the calls that need no
// approval. It alone holds backend credentials, and takes no other service's word for anything.
package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/agenda"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/decisions"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/account"
)

const (
	// sendWindow is how long a claim may take to start its attempt.
	sendWindow = 5 * time.Second
	// clockSkew is how far the clocks of two executors may differ.
	clockSkew = time.Second
	// lookAgain is the pause before another look at an intent that could not be taken up.
	lookAgain = 2 * time.Second
)

// Options are what an Executor needs.
type Options struct {
	Relay      relay.Link
	View       *View
	Intents    *intents.Store
	Decisions  *decisions.Store
	Directives *directives.Book
	Budgets    *ledger.Book
	Notes      *notes.Notebook
	Policy     *policy.Source
	Accounts   AccountOptions
	Log        *slog.Logger
	// Listed gets the result of each attempt to list an upstream's tools.
	Listed func(ctx context.Context, backend string, listing catalog.Listing)
	// CheckProject says why an upstream may not run in a caller's project.
	CheckProject func(server endpoint.MCPBackend, project string) error
	Tracer       *telemetry.Tracer
	// Homes records which executor has whose sessions. It is nil where there can be no other executor.
	Homes log.Log
	// Replicated is set if the log's leader can be deposed.
	Replicated bool
	// Alive ends when attempts are to be cut off. Those that were sent then have unknown outcomes.
	Alive context.Context
}

// AccountOptions are for the calls that run as their callers.
type AccountOptions = account.Options

// An Executor competes with any number of others for each intent.
type Executor struct {
	Options
	id     string
	lanes  *lanes
	agenda *agenda.Agenda[intent.Ref]
	// claims has the IDs of those that this executor is working on.
	claims sync.Map

	hosting hosting

	// draining ends when no more intents are to be taken up, and alive when attempts are to be cut off.
	draining, alive context.Context
	drain, abort    context.CancelFunc
	stops           []func()
}

// Start begins to take up intents, those left by earlier processes included.
func Start(opts Options) (*Executor, error) {
	e := &Executor{Options: opts, id: rand.Text(), lanes: newLanes(opts.Relay.MaxPayload)}
	e.lanes.tracer, e.lanes.upstreams.checkProject = opts.Tracer, opts.CheckProject
	e.alive, e.abort = context.WithCancel(opts.Alive)
	e.draining, e.drain = context.WithCancel(e.alive)
	e.lanes.accounts = account.New(e.alive, opts.Accounts)
	e.agenda = agenda.New(e.attend)
	e.SyncUpstreams()
	if err := errors.Join(serve(e, relay.Holding(e.id), e.holds), e.serveCalls(),
		serve(e, relay.Arrive, e.arrive), serve(e, relay.Accounts, e.manageAccounts)); err != nil {
		e.Close()
		return nil, err
	}
	var tending sync.WaitGroup
	tending.Go(func() { e.lanes.accounts.Tend(e.draining, e.Policy) })
	e.stops = append(e.stops, tending.Wait)
	e.View.Watch(func(_, seen *item) { e.agenda.Set(seen.Ref(), e.due(seen)) })
	return e, nil
}

func serve[Request, Reply any](e *Executor, route relay.Route[Request, Reply], handle func(Request) Reply) error {
	stop, err := route.Serve(e.Relay, handle)
	if stop != nil {
		e.stops = append(e.stops, stop)
	}
	return err
}

// Drain takes up no more intents, and waits for the attempts under way.
func (e *Executor) Drain() {
	e.drain()
	e.agenda.Stop()
}

// Close drains, and then does the same for ungated calls.
func (e *Executor) Close() {
	e.Drain()
	for _, stop := range e.stops {
		stop()
	}
	e.lanes.accounts.Close()
	e.abort()
	e.lanes.close()
}

// due returns when an intent needs an executor, or zero.
func (e *Executor) due(seen *item) time.Time {
	switch {
	case seen.Status().Resolvable():
		return e.reconcileFrom(seen.Status(), seen.Call().Tool, seen.Since())
	case seen.Status() == intent.Running && seen.Data.claim != nil && !seen.Data.job:
		return seen.Data.claim.SendBy.Add(clockSkew)
	case seen.Status() == intent.Running || seen.Status() == intent.Approved:
		return time.Now()
	}
	return time.Time{}
}

// attend takes up an intent if it still needs that, and returns when to look again.
func (e *Executor) attend(ref intent.Ref) time.Time {
	seen := e.View.Item(ref)
	if seen == nil || seen.Status().Resolvable() {
		return e.reconcile(ref) // An errored intent leaves the view while it may still be reconciled.
	}
	if seen.Data.step {
		defer e.passTurn(ref)
	}
	if seen.Data.job {
		return e.followJob(ref)
	}
	if at := e.due(seen); at.IsZero() || at.After(time.Now()) {
		return at
	}
	if claim := seen.Data.claim; seen.Status() == intent.Running && claim != nil && e.confirms(e.draining, relay.Holding(claim.Executor), claim.ID) {
		return time.Now().Add(lookAgain)
	}
	r := &run{Executor: e, ref: ref, leave: func() {}}
	defer func() { r.leave() }()
	if tool := e.Policy.Current().Tool(seen.Call().Tool); tool != nil {
		caller := intent.Principal{Tenant: ref.Tenant, Subject: seen.Call().Caller}
		if !e.isHome(tool, caller.Party()) {
			return time.Now().Add(lookAgain)
		}
		if r.enter(tool, caller) != nil {
			return time.Time{}
		}
		// An intent that stays approved can still be withdrawn, and loses nothing in a crash.
		if seen.Status() == intent.Approved && e.needsRestingBackend(tool, caller) {
			return time.Now().Add(retryPause.First)
		}
	}
	if err := r.start(seen); errors.Is(err, errNotItsTurn) {
		return time.Now().Add(lookAgain) // It stays approved, where it can be withdrawn and loses nothing in a crash.
	} else if err != nil && !errors.Is(err, intent.ErrNotFound) && e.draining.Err() == nil {
		e.Log.Error("running an intent", "intent", ref.ID, "error", err)
		return time.Now().Add(lookAgain)
	}
	return time.Time{}
}

// needsRestingBackend looks at the backends of the call, its preview and the directory.
func (e *Executor) needsRestingBackend(tool *policy.Tool, caller intent.Principal) bool {
	resting := func(op *policy.Operation) bool { return e.lanes.of(op.Backend).breaker.resting(caller) }
	directory := e.Policy.Current().Directory
	return resting(tool.Call) || tool.Preview != nil && resting(tool.Preview.Operation) || directory != nil && resting(directory.Operation)
}

// confirms asks another executor whether it is still at work on a claim, or still has a group's sessions.
// A wrong answer either way costs time or certainty, never a second effect.
func (e *Executor) confirms(ctx context.Context, question relay.Route[string, bool], about string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookAgain)
	defer cancel()
	yes, err := question.Ask(ctx, e.Relay, about)
	return err == nil && yes
}

func (e *Executor) holds(claim string) bool {
	_, ok := e.claims.Load(claim)
	return ok
}
