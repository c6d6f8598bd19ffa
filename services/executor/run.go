package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// A run is one claim on one intent, from taking it to recording its outcome.
type run struct {
	*Executor
	ref intent.Ref
	// traced is alive, within the claim's span.
	traced context.Context
	// leave gives up the run's slot at its backend, if it has one.
	leave func()

	in *intent.Intent
	// policy, tool and terms are those of the latest verify.
	policy *policy.Policy
	tool   *policy.Tool
	terms  intent.Terms
	claim  intent.Claim
	spend  *intent.Spend
	// doubt is the outcome to report unless the backend confirms the effect. It
	// is set once any attempt, under any claim, may have had one.
	doubt *intent.Outcome
}

// start claims the intent and sees it through. An error leaves it to be taken up again.
func (r *run) start(seen *item) error {
	if r.View.Item(r.ref) != seen {
		return nil // It moved on while this executor was busy, and the agenda knows.
	}
	r.claim = intent.Claim{ID: rand.Text(), Executor: r.id}
	r.claims.Store(r.claim.ID, struct{}{})
	defer r.claims.Delete(r.claim.ID)
	if claimed, err := r.take(seen); !claimed {
		return err
	}
	var span telemetry.Span
	r.traced, span = r.Tracer.Execute(r.alive, r.in)
	defer span.End()
	// A crash from here on leaves a running intent, which another claim takes over after SendBy.
	execute := r.runFirstClaim
	if len(r.in.Claims) > 1 {
		execute = r.takeOver
	}
	outcome, err := execute()
	if outcome == nil {
		span.Fail(err)
		return err
	}
	span.Outcome(*outcome)
	if err = r.record(*outcome); errors.Is(err, log.ErrRejected) {
		err = r.record(outcome.Brief()) // The status matters more than a body that cannot be stored.
	}
	return err
}

// take appends the claim. Of all executors, and a withdrawal, one wins.
func (r *run) take(seen *item) (claimed bool, err error) {
	r.in, err = r.Intents.Change(r.draining, r.ref, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		switch {
		case in.Overdue(now):
			return in.Expire(now)
		case in.Status == intent.Approved && r.Directives.Keys().VotesVoid(in):
			return in.VoidVotes(now)
		case in.Status == intent.Approved:
			if refusal := r.verify(in, now); refusal != nil {
				return in.Refuse(refusal, now)
			}
			if in.Place != nil {
				if _, err := r.turnOf(r.draining, r.Intents, in); err != nil && !errors.Is(err, errNotItsTurn) && intent.AsRefusal(err) != nil {
					return in.Refuse(intent.AsRefusal(err), now)
				} else if err != nil {
					return nil, err
				}
			}
			r.planRetries(now)
		case in.Status == intent.Running && in.Job == nil && in.Latest() <= seen.Revision:
			r.claim.Idempotent, r.claim.RetryUntil = in.Holder().Idempotent, in.Holder().RetryUntil
		case in.Status == intent.Pending && in.Latest() < seen.Revision:
			return nil, log.ErrBehind // The view will not tell of this approval again.
		default:
			return nil, nil
		}
		r.claim.SendBy = deadline(now, sendWindow)
		return in.Claim(r.claim, now)
	})
	if err != nil || !r.in.HeldBy(r.claim.ID) {
		return false, err
	}
	r.claim = r.in.Holder()
	return true, nil
}

// deadline goes by the wall clock, as other executors do. The monotonic one stands still while a machine sleeps.
func deadline(now time.Time, after time.Duration) time.Time { return now.Add(after).Round(0) }

// planRetries says how the verified call may be retried.
func (r *run) planRetries(now time.Time) {
	target := r.tool.Call.Backend
	r.claim.Idempotent, r.claim.RetryUntil = target.Idempotent, deadline(now, target.RetryFor)
}

// giveUp words the end of a run that did not succeed. Only one that is
// untouched, with a single claim and no attempt, can be called refused.
func (r *run) giveUp(last intent.Outcome, untouched bool) *intent.Outcome {
	switch {
	case !untouched && r.permit():
		last.Status = intent.Failed // Only a stored outcome gives permission, so nothing is in doubt.
	case r.doubt != nil && last.Status != intent.Unknown:
		last.Status, last.Message = intent.Unknown, r.doubt.Message+" It could not be confirmed afterwards. "+last.Message
	case last.Status == intent.Refused && !untouched:
		last.Status = intent.Failed
	}
	return &last
}

// permit reports whether the intent is a permit's.
func (r *run) permit() bool {
	tool := r.Policy.Current().Tool(r.in.Tool)
	return tool != nil && tool.Permit() && tool.Definition == r.in.Definition
}

// record appends the outcome. Until that succeeds only this process knows it,
// and a crash turns it into a retry or into unknown.
func (r *run) record(outcome intent.Outcome) error {
	return r.persist(func(ctx context.Context) error {
		_, err := r.Intents.Change(ctx, r.ref, func(in *intent.Intent) (*intent.Event, error) {
			if in.AnsweredBy(r.claim.ID) {
				return nil, nil // An earlier try was stored after all.
			}
			return in.Answer(r.claim, outcome, time.Now())
		})
		return err
	})
}

// persist outlasts an outage of the store, and tries once even after an abort.
func (r *run) persist(write func(context.Context) error) error {
	for {
		err := write(context.WithoutCancel(r.alive))
		if !errors.Is(err, log.ErrUnavailable) {
			return err
		}
		r.Log.Warn("waiting for the store", "intent", r.ref.ID, "error", err)
		if !pace.Sleep(r.alive, time.Second) {
			return err
		}
	}
}
