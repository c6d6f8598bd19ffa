package store_test

import (
	"math"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

func TestAViewThatMissedAPurgedEndingForgetsTheIntent(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, s := embed(t)
	active := openIntents(t, s)
	open, ended := ask(t, active, "open", `{}`), ask(t, active, "ended", `{}`)
	paused := openIntents(t, s)
	paused.Close()

	withdraw(t, active, ended)
	found, _, err := s.Candidates(ctx, 0, math.MaxUint64, time.Now().Add(time.Hour))
	must(t, err)
	remains, err := s.Oldest(ctx, found[0])
	must(t, err)
	must(t, s.Erase(ctx, remains, func(time.Duration) {}))

	must(t, paused.Resume(ctx))
	if live := paused.Select(caller.Tenant, func(*intent.Intent) bool { return true }, intent.Pending); len(live) != 1 || live[0].ID != open.ID {
		t.Errorf("the view holds %d intents, want only the open one", len(live))
	}
}
