package store_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

var caller = intent.Principal{Tenant: "tenant", Subject: "requester"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func embed(t testing.TB) (*store.Conn, *store.Store) {
	t.Helper()
	conn, err := store.Embed(t.TempDir(), slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn, reopen(t, conn)
}

// reopen returns a store that knows nothing of what others on the connection have written.
func reopen(t testing.TB, conn *store.Conn) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), conn, slog.New(slog.DiscardHandler))
	must(t, err)
	return s
}

func openIntents(t testing.TB, s *store.Store) *store.Intents {
	t.Helper()
	x, err := s.OpenIntents(t.Context())
	must(t, err)
	t.Cleanup(x.Close)
	return x
}

// ask makes the intent with this name, or returns it. It may be called from any goroutine.
func ask(t *testing.T, x *store.Intents, name, arguments string) *intent.Intent {
	key := intent.Hasher("secret").IdempotencyKey(caller, name)
	in, err := x.Advance(t.Context(), caller.Tenant, key, func(earlier *intent.Intent) (*intent.Event, error) {
		if earlier != nil {
			return nil, nil
		}
		return intent.Ask(intent.NewID(key), intent.Request{
			Call: intent.Call{Caller: caller, Tool: "pay", Arguments: []byte(arguments)}, Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: time.Hour, RunWithin: time.Hour},
		}, time.Now()), nil
	})
	if err != nil {
		t.Error(err)
	}
	return in
}

func withdraw(t *testing.T, x *store.Intents, in *intent.Intent) *intent.Intent {
	t.Helper()
	in, err := x.Change(t.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(caller, time.Now()) })
	must(t, err)
	return in
}
