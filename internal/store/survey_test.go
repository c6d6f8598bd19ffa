package store_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

func TestAViewFromASurveyMeetsEveryCallerAndReadsLittleElse(t *testing.T) {
	t.Parallel()
	const count, callers = 60, 6
	for size, mostRead := range map[int64]int{1 << 20: callers + 1, 1 << 10: count / 2} {
		ctx, at := t.Context(), external(t)
		s := at.open()
		notebook := notes.Open(notes.Options{Intents: s.Intents.Log, Meta: s.Intents.Meta, Logger: quiet})
		all := make([]*intent.Intent, count)
		for i := range all {
			by, key := caller, keyOf(fmt.Sprint(i))
			by.Name = fmt.Sprint("Caller ", i*callers/count)
			in, err := s.Intents.Advance(ctx, by.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
				return intent.Ask(intent.NewID(key), intent.Request{
					Call:  intent.Call{Caller: by, Tool: "pay", Arguments: []byte(`{}`)},
					Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: time.Hour, RunWithin: time.Hour},
				}, time.Now()), nil
			})
			if must(t, err); i != 1 {
				in = withdraw(t, s, in)
			}
			if all[i] = in; i > 2 {
				notebook.MarkRead(in.ID)
			}
		}
		notebook.Close(ctx)

		survey := intents.NewSurvey(s.Keys.Chain)
		for stored, err := range log.All(ctx, s.Intents.Log, log.Everything, 1) {
			must(t, err)
			r := s.Intents.Parse(stored)
			if r.Event != nil {
				r, err = s.Intents.Open(ctx, r)
				must(t, err)
			}
			survey.See(ctx, stored, r.Event)
		}
		mark, err := survey.Bookmark(size)
		must(t, err)
		_, err = s.Intents.Meta.Append(ctx, mark)
		must(t, err)

		var mu sync.Mutex
		read, met := 0, map[string]bool{}
		view, err := intents.OpenView(ctx, at.open().Intents, intents.Index[struct{}]{
			Name: "new", Unread: true, Keep: func(ctx context.Context, _ *intents.Item[struct{}], r intents.Record) bool {
				mu.Lock()
				defer mu.Unlock()
				if r, err := s.Intents.Open(ctx, r); err == nil && r.Event.Request != nil {
					read, met[r.Event.Request.Caller.Name] = read+1, true
				}
				return true
			},
		})
		must(t, err)
		t.Cleanup(view.Close)
		if len(met) != callers || read > mostRead {
			t.Errorf("with %d bytes, the view met %d callers in %d intents", size, len(met), read)
		}
		for i, in := range all {
			unread, err := view.Unread(ctx, in.ID, 0)
			if held := view.Item(in.Ref()) != nil; err != nil || held != (i == 1) || unread != (i == 0 || i == 2) {
				t.Errorf("with %d bytes, intent %d is held: %t, and unread: %t, %v", size, i, held, unread, err)
			}
		}
	}
}
