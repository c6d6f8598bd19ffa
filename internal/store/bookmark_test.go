package store_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

// A bookmark holds 2,000 intents. With more, it stops short and the log supplies the rest.
func TestViewFromABookmarkMissesNothing(t *testing.T) {
	t.Parallel()
	const count = 2100
	ctx := t.Context()
	_, s := embed(t)
	before := openIntents(t, s)
	notes := s.OpenNotebook()
	all, read := make([]*intent.Intent, count), map[intent.ID]bool{}
	for i := range all {
		all[i] = ask(t, before, fmt.Sprint(i), `{}`)
		if i%25 == 0 {
			all[i] = withdraw(t, before, all[i])
		}
		if i%50 == 0 {
			before.MarkRead(ctx, all[i], notes)
			read[all[i].ID] = true
		}
	}
	notes.Close()
	must(t, before.SaveBookmark(ctx))
	all[1], all[count-1] = withdraw(t, before, all[1]), withdraw(t, before, all[count-1])

	after := openIntents(t, s)
	watched := map[intent.ID]bool{}
	after.Watch(func(in *intent.Intent, _ control.State) { watched[in.ID] = true })
	var listed []intent.ID
	for q := (store.Query{Viewer: caller, Status: intent.Pending, Limit: 300}); ; {
		page, err := after.List(ctx, q)
		must(t, err)
		for _, in := range page.Intents {
			listed = append(listed, in.ID)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			break
		}
	}
	var open []intent.ID
	for _, in := range slices.Backward(all) {
		if in.Status.Open() {
			open = append(open, in.ID)
		}
	}
	if !slices.Equal(listed, open) {
		t.Errorf("the list has %d intents, and is not the %d open ones, newest first", len(listed), len(open))
	}
	for i, in := range all {
		if watched[in.ID] != in.Status.Open() {
			t.Errorf("intent %d is %s, and watched: %t", i, in.Status, watched[in.ID])
		}
		if in.Status.Final() {
			unread, err := after.Unread(ctx, in, time.Now())
			if must(t, err); unread == read[in.ID] {
				t.Errorf("the outcome of intent %d is unread: %t", i, unread)
			}
		}
	}
}
