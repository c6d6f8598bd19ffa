package executor

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// A View holds the intents that are approved, under way or in doubt, each with its latest claim.
type View = intents.View[*intent.Claim]

type item = intents.Item[*intent.Claim]

// OpenView returns one that has caught up.
func OpenView(ctx context.Context, s *intents.Store) (*View, error) {
	return intents.OpenView(ctx, s, intents.Index[*intent.Claim]{Name: "executor", Keep: func(_ context.Context, seen *item, r intents.Record) bool {
		if r.Event.Type == intent.EventClaimed {
			seen.Data = r.Event.Claim
		}
		return seen.Status != intent.Pending
	}})
}
