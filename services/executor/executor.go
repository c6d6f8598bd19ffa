// Package executor runs approved intents, once each, and the calls that need no
// approval. It alone holds backend credentials, and takes no other service's word for anything.
package executor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/agenda"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/telemetry"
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
	// Relay carries requests to executors, apart from the store's traffic.
	Relay       *nats.Conn
	Intents     *store.Intents
	Policy      *policy.Source
	DecisionKey ed25519.PublicKey
	Log         *slog.Logger
	// Listed gets the result of each attempt to list an upstream's tools.
	Listed func(ctx context.Context, backend string, listing catalog.Listing)
	Tracer *telemetry.Tracer
	// Alive ends when attempts are to be cut off. Those that were sent then have unknown outcomes.
	Alive context.Context
}

// An Executor competes with any number of others for each intent.
type Executor struct {
	Options
	id     string
	lanes  *lanes
	agenda *agenda.Agenda[intent.Ref]
	claims claimSet

	// draining ends when no more intents are to be taken up, and alive when attempts are to be cut off.
	draining, alive context.Context
	drain, abort    context.CancelFunc
	stops           []func()
}

// Start begins to take up intents, those left by earlier processes included.
func Start(opts Options) (*Executor, error) {
	e := &Executor{Options: opts, id: rand.Text(), lanes: newLanes()}
	e.lanes.tracer = opts.Tracer
	e.alive, e.abort = context.WithCancel(opts.Alive)
	e.draining, e.drain = context.WithCancel(e.alive)
	e.agenda = agenda.New(e.attend)
	e.SyncUpstreams()
	if err := errors.Join(serve(e, relay.Holding(e.id), e.claims.has), serve(e, relay.Ungated, e.callUngated), serve(e, relay.Preview, e.preview), serve(e, relay.Read, e.read)); err != nil {
		e.Close()
		return nil, err
	}
	e.Intents.Watch(func(in *intent.Intent, _ control.State) { e.agenda.Set(in.Ref(), e.due(in)) })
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
	e.abort()
	e.lanes.close()
}

// due returns when an intent needs an executor, or zero.
func (e *Executor) due(in *intent.Intent) time.Time {
	switch in.Status {
	case intent.Approved:
		return time.Now()
	case intent.Running:
		return in.Holder().SendBy.Add(clockSkew)
	case intent.Unknown, intent.Errored:
		return e.reconcileFrom(in)
	default:
		return time.Time{}
	}
}

// attend takes up an intent if it still needs that, and returns when to look again.
func (e *Executor) attend(ref intent.Ref) time.Time {
	seen := e.Intents.Peek(ref)
	if seen == nil {
		// An errored intent leaves the view while it may still be reconciled.
		var err error
		if seen, err = e.Intents.Get(e.draining, ref); intent.AsRefusal(err) != nil || err == nil && seen.Status != intent.Errored {
			return time.Time{}
		} else if err != nil {
			return time.Now().Add(lookAgain)
		}
	}
	if at := e.due(seen); at.IsZero() || at.After(time.Now()) {
		return at
	}
	if seen.Status.Resolvable() {
		return e.reconcile(seen)
	}
	if seen.Status == intent.Running && e.stillHeld(seen.Holder()) {
		return time.Now().Add(lookAgain)
	}
	r := &run{Executor: e, ref: ref, leave: func() {}}
	defer func() { r.leave() }()
	if tool := e.Policy.Current().Tool(seen.Tool); tool != nil {
		if r.enter(tool, seen.Caller) != nil {
			return time.Time{}
		}
		// An intent that stays approved can still be withdrawn, and loses nothing in a crash.
		if seen.Status == intent.Approved && e.needsRestingBackend(tool, seen.Caller) {
			return time.Now().Add(retryPause.First)
		}
	}
	if err := r.start(seen); err != nil && e.draining.Err() == nil {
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

// stillHeld asks a claim's executor whether it is at work. A wrong answer
// either way costs time or certainty, never a second effect.
func (e *Executor) stillHeld(claim intent.Claim) bool {
	ctx, cancel := context.WithTimeout(e.draining, lookAgain)
	defer cancel()
	held, err := relay.Holding(claim.Executor).Ask(ctx, e.Relay, claim.ID)
	return err == nil && held
}

// A claimSet holds the IDs of the claims that this executor is working on.
type claimSet struct{ ids sync.Map }

func (s *claimSet) add(id string) (remove func()) {
	s.ids.Store(id, struct{}{})
	return func() { s.ids.Delete(id) }
}

func (s *claimSet) has(id string) bool {
	_, ok := s.ids.Load(id)
	return ok
}
