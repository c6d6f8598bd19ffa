// Package forge writes to a test's INTENTS as somebody would who has a NATS connection and the data key, and no other.
package forge

import (
	"crypto/ed25519"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/config"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/rig"
)

// A Forger changes the intents of the rig's tenant.
type Forger struct {
	*intents.Store
	State *state.State
	t     testing.TB
}

// New returns a forger with the connection's rights, and the data key of a data directory.
func New(t testing.TB, conn *store.Conn, dataDir string) Forger {
	s, err := state.Open(t.Context(), &config.Config{DataDir: dataDir}, conn, state.Options{
		Needs: keys.Needs{Data: true}, Creation: state.Never, Logger: slog.New(slog.DiscardHandler),
	})
	rig.Must(t, err)
	return Forger{Store: s.Intents, State: s, t: t}
}

// Beside returns a forger on the external NATS of a rig that has been started.
func Beside(r *rig.Rig) Forger {
	conn, err := store.Dial(store.Settings{URL: r.NATSURL, Replicas: 1}, slog.New(slog.DiscardHandler))
	rig.Must(r.T, err)
	r.T.Cleanup(conn.Close)
	return New(r.T, conn, filepath.Join(r.Dir, "data"))
}

func (f Forger) append(id intent.ID, step intents.Step) *intent.Intent {
	f.t.Helper()
	in, err := f.Change(f.t.Context(), intent.Ref{Tenant: rig.Tenant, ID: id}, step)
	rig.Must(f.t, err)
	return in
}

// Read returns the intent as it is stored.
func (f Forger) Read(id intent.ID) *intent.Intent {
	return f.append(id, func(*intent.Intent) (*intent.Event, error) { return nil, nil })
}

// Approve appends and returns a decision like the model. Without the model's signature it has the forger's own.
func (f Forger) Approve(id intent.ID, model intent.Decision) intent.Decision {
	decisions := f.append(id, func(in *intent.Intent) (*intent.Event, error) {
		model.Digest = in.Digest
		event, err := in.Decide(model, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		if err == nil && model.Signature != nil {
			event.Decision.Signature = model.Signature
		}
		return event, err
	}).Decisions
	return decisions[len(decisions)-1]
}

// Claim appends a claim that is overdue, and invites an executor to take over and send.
func (f Forger) Claim(id intent.ID) {
	f.append(id, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		return in.Claim(intent.Claim{ID: "forged", Executor: "forged", SendBy: now, RetryUntil: now.Add(time.Hour), Idempotent: true}, now)
	})
}

// Rewrite begins an intent again, with what change makes of its request.
func (f Forger) Rewrite(id intent.ID, change func(*intent.Request)) {
	f.append(id, func(in *intent.Intent) (*intent.Event, error) {
		request := in.Request
		change(&request)
		return intent.Ask(id, request, in.AskedAt), nil
	})
}

// An Ending is what should become of a forgery.
type Ending struct {
	Name   string
	ID     intent.ID
	Status intent.Status
	Code   intent.Code
}

// Want waits for each of the agent's intents to end, and fails the test if one ends otherwise.
func (f Forger) Want(agent *rig.Agent, endings []Ending) {
	f.t.Helper()
	for _, want := range endings {
		if ended := agent.Await(want.ID); ended.Status != want.Status || f.Read(want.ID).Outcome.Code != want.Code {
			f.t.Errorf("%s is %s, want %s with %s: %s", want.Name, ended.Status, want.Status, want.Code, ended.Text)
		}
	}
}
