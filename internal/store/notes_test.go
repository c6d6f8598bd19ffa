package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

func TestNothingTooLargeHoldsNotesUp(t *testing.T) {
	t.Parallel()
	const count = 300
	at := external(t)
	s := at.open()
	at.limit(store.Intents, 4<<10)
	notebook := notes.Open(notes.Options{Intents: s.Intents.Log, Meta: s.Intents.Meta, Logger: quiet})
	defer notebook.Close(t.Context())
	huge := strings.Repeat("a", int(at.MaxPayload()))
	notebook.KeepPolicy(intent.PolicyVersion(huge), huge)
	for n := range count {
		notebook.Note(entry.Activity{Action: entry.Called, Call: fmt.Sprint(n)})
	}
	must(t, notebook.Flush(t.Context()))
	stored := 0
	for record, err := range log.All(t.Context(), s.Intents.Log, notes.Filter, 1) {
		must(t, err)
		activities, _ := notes.Activities(&record)
		for _, activity := range activities {
			if activity.Call != fmt.Sprint(stored) {
				t.Fatalf("note %d is %+v", stored, activity)
			}
			stored++
		}
	}
	if stored != count {
		t.Errorf("%d of %d notes are stored", stored, count)
	}
}
