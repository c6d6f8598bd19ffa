package executor

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// A View holds the intents that are approved, under way or in doubt.
type View = intents.View[progress]

type item = intents.Item[progress]

// progress is an intent's latest claim, until the backend has made a job of the call.
type progress struct {
	claim *intent.Claim
	job   bool
	// step is set for one of a plan.
	step bool
}

// OpenView returns one that has caught up.
func OpenView(ctx context.Context, s *intents.Store) (*View, error) {
	return intents.OpenView(ctx, s, intents.Index[progress]{Name: "executor", Keep: func(_ context.Context, seen *item, r intents.Record) bool {
		seen.Data.step = r.Event.About.Plan != ""
		if kind := r.Event.Type; kind == intent.EventClaimed || kind == intent.EventAccepted {
			seen.Data.claim, seen.Data.job = r.Event.Claim, kind == intent.EventAccepted
		}
		return seen.Status() != intent.Pending
	}})
}
