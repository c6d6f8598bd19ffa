package store_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
)

var (
	caller = intent.Principal{Tenant: "tenant", Subject: "requester"}
	quiet  = slog.New(slog.DiscardHandler)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a NATS server and a data directory.
type site struct {
	*store.Conn
	t   testing.TB
	dir string
}

func embedded(t testing.TB) site {
	dir := t.TempDir()
	conn, err := store.Embed(dir, quiet)
	must(t, err)
	t.Cleanup(conn.Close)
	return site{conn, t, dir}
}

// external is quick to fill, because its server does not sync.
func external(t testing.TB) site {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.ReadyForConnections(pacetest.Patience)
	conn, err := store.Dial(store.Settings{URL: s.ClientURL(), Replicas: 1, AllowUnsynced: true}, quiet)
	must(t, err)
	t.Cleanup(conn.Close)
	return site{conn, t, t.TempDir()}
}

// open stands for a new process, which knows nothing of what others have written.
func (at site) open() *state.State {
	at.t.Helper()
	s, err := state.Open(at.t.Context(), &config.Config{DataDir: at.dir}, at.Conn, state.Options{Needs: keys.Needs{Data: true}, Logger: quiet})
	must(at.t, err)
	return s
}

// limit makes a stream reject records above a size.
func (at site) limit(name string, size int32) {
	stream, err := at.JetStream.Stream(at.t.Context(), name)
	must(at.t, err)
	settings := stream.CachedInfo().Config
	settings.MaxMsgSize = size
	_, err = at.JetStream.UpdateStream(at.t.Context(), settings)
	must(at.t, err)
}

func openView(t testing.TB, s *state.State) *intents.View[struct{}] {
	t.Helper()
	view, err := intents.OpenView(t.Context(), s.Intents, intents.Index[struct{}]{
		Name: "test", Unread: true, Keep: func(context.Context, *intents.Item[struct{}], intents.Record) bool { return true },
	})
	must(t, err)
	t.Cleanup(view.Close)
	return view
}

func keyOf(name string) intent.Key { return intent.Hasher("secret").IdempotencyKey(caller, name) }

func tryAsk(ctx context.Context, s *state.State, name, arguments string) (*intent.Intent, error) {
	return s.Intents.Advance(ctx, caller.Tenant, keyOf(name), true, func(earlier *intent.Intent) (*intent.Event, error) {
		if earlier != nil && earlier.Status.Open() {
			return nil, nil
		}
		return intent.Ask(intent.NewID(keyOf(name)), intent.Request{
			Call:  intent.Call{Caller: caller, Tool: "pay", Arguments: []byte(arguments)},
			Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: time.Hour, RunWithin: time.Hour},
		}, time.Now()), nil
	})
}

// ask makes the intent with this name, or returns it if it is open.
func ask(t testing.TB, s *state.State, name string) *intent.Intent {
	t.Helper()
	in, err := tryAsk(t.Context(), s, name, `{"name":"x`+name+`x"}`)
	must(t, err)
	return in
}

func withdraw(t testing.TB, s *state.State, in *intent.Intent) *intent.Intent {
	t.Helper()
	in, err := s.Intents.Change(t.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(caller, time.Now()) })
	must(t, err)
	return in
}
