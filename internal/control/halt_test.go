package control_test

import (
	"slices"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/control"
)

func TestAPersonsHaltIsNeverMergedIntoOneOfNodgates(t *testing.T) {
	t.Parallel()
	now := time.Now()
	inherited := func(e control.Event) control.State {
		e.Number, e.At = 1, now
		return control.State{}.Inherit(control.EveryTenant(), control.EveryTenant().Apply(&e))
	}
	asked := control.Halt{ID: "new", Reason: "an incident"}
	for cause, state := range map[string]control.State{
		"a gap":     control.State{}.Unreadable(now),
		"a restore": inherited(control.Event{Restore: &control.Restore{Taken: now}}),
		"lost keys": inherited(control.Event{Rotation: &control.Rotation{Key: "call", Forgets: true}}),
	} {
		if len(state.Halts) != 1 || slices.ContainsFunc(state.Halts, asked.Repeats) {
			t.Errorf("after %s, resuming %v would lift a person's halt of the tenant", cause, state.Halts)
		}
	}
	if !asked.Repeats(control.Halt{ID: "earlier", Reason: "another reason"}) {
		t.Error("a second halt of the tenant does not repeat the first")
	}
}
