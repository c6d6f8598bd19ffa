package store_test

import (
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func TestAViewThatMissedAPurgedEndingForgetsTheIntent(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), slog.New(slog.DiscardHandler)
	conn, err := store.Embed(t.TempDir(), log)
	must(t, err)
	defer conn.Close()
	s, err := store.Open(ctx, conn, log)
	must(t, err)
	active, err := s.OpenIntents(ctx)
	must(t, err)
	defer active.Close()
	caller := intent.Principal{Tenant: "tenant", Subject: "requester"}
	ask := func(name string) *intent.Intent {
		key := intent.Hasher("secret").IdempotencyKey(caller, name)
		in, err := active.Advance(ctx, caller.Tenant, key, func(*intent.Intent) (*intent.Event, error) {
			return intent.Ask(intent.NewID(key), intent.Request{
				Call: intent.Call{Caller: caller, Tool: "pay", Arguments: []byte(`{}`)}, Terms: intent.Terms{Quorum: 1, DecideWithin: time.Hour},
			}, time.Now()), nil
		})
		must(t, err)
		return in
	}
	open, ended := ask("open"), ask("ended")
	paused, err := s.OpenIntents(ctx)
	must(t, err)
	paused.Close()

	_, err = active.Change(ctx, ended.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(caller, time.Now()) })
	must(t, err)
	found, _, err := s.Candidates(ctx, 0, math.MaxUint64, time.Now().Add(time.Hour))
	must(t, err)
	remains, err := s.Oldest(ctx, found[0])
	must(t, err)
	must(t, s.Erase(ctx, remains, func(time.Duration) {}))

	must(t, paused.Resume(ctx))
	if live, _ := paused.Live(); len(live) != 1 || live[0].ID != open.ID {
		t.Errorf("the view holds %d intents, want only the open one", len(live))
	}
}
