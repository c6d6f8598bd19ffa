package intents

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/intent"
)

// Plan returns the plan with an ID, as its steps are now, or intent.ErrNotFound.
func (s *Store) Plan(ctx context.Context, ref intent.Ref) (intent.Plan, error) {
	return intent.LoadPlan(ref.ID, func(id intent.ID) (*intent.Intent, error) { return s.Get(ctx, intent.Ref{Tenant: ref.Tenant, ID: id}) })
}

// stepWriters is how many of a plan's steps are changed at once, so that they share a sync.
const stepWriters = 32

// ChangeSteps applies step to each of some steps of a plan. It tries them all, and returns the first error.
func (s *Store) ChangeSteps(ctx context.Context, steps intent.Plan, step Step) error {
	var group errgroup.Group
	group.SetLimit(stepWriters)
	for _, in := range steps {
		group.Go(func() error {
			_, err := s.Change(ctx, in.Ref(), step)
			return err
		})
	}
	return group.Wait()
}

// Settle returns a plan after ending the waiting steps of one that has stopped. Executors would end only those that are approved.
func (s *Store) Settle(ctx context.Context, ref intent.Ref) (intent.Plan, error) {
	plan, err := s.Plan(ctx, ref)
	if err != nil || plan.Stopper() == nil || !slices.ContainsFunc(plan, (*intent.Intent).Waiting) {
		return plan, err
	}
	why := intent.StoppedBy(plan.Stopper())
	if err := s.ChangeSteps(ctx, plan, func(in *intent.Intent) (*intent.Event, error) {
		if !in.Waiting() {
			return nil, nil
		}
		return in.Refuse(why, time.Now())
	}); err != nil {
		return nil, err
	}
	return s.Plan(ctx, ref)
}
