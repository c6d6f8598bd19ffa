package intent_test

import (
	"errors"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
)

func TestAPlanThatHasLostAStepDoesNotWaitForIt(t *testing.T) {
	place := &intent.Place{Plan: "first", Count: 2, Next: "second"}
	load := func(first intent.Intent) (intent.Plan, error) {
		first.ID, first.Place = "first", place
		return intent.LoadPlan("first", func(id intent.ID) (*intent.Intent, error) {
			if id != first.ID {
				return nil, intent.ErrNotFound
			}
			return &first, nil
		})
	}
	if plan, err := load(intent.Intent{Status: intent.Pending}); err != nil || plan.Status() != intent.Pending {
		t.Errorf("a plan that is being stored gave %v", err)
	}
	for _, first := range []intent.Intent{
		{Status: intent.Succeeded, Claims: []intent.Claim{{}}},
		{Status: intent.Denied, Decisions: []intent.Decision{{Plan: "list", LeaveOut: true}}},
	} {
		if _, err := load(first); !errors.Is(err, intent.ErrNotFound) {
			t.Errorf("a plan whose only step left is %s gave %v", first.Status, err)
		}
	}
}
