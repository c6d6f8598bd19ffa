package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor/backend"
)

var retryPause = pace.Backoff{First: 200 * time.Millisecond, Longest: 15 * time.Second}

// attempt sends the request, and again for as long as that is both safe and useful.
func (r *run) attempt() (*intent.Outcome, error) {
	last := intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The executor was held up until it was too late to make the call."}
	for tries := 0; ; tries++ {
		var refusal *intent.Refusal
		if tries > 0 && r.doubt == nil {
			// Nothing has happened yet, so the world should still look as it did.
			_, err := r.recheck()
			if errors.Is(err, errDraining) {
				return r.interrupted(last), nil
			}
			refusal = intent.AsRefusal(err)
		}
		if refusal == nil && (tries > 0 || time.Until(r.claim.SendBy) < sendWindow/2) {
			if held, err := r.renew(); !held {
				return nil, err
			}
			// A pause or an outage can outlast the backend's memory of the idempotency key.
			if refusal = r.verify(r.in, r.spend.At); refusal == nil && time.Now().After(r.spend.RetryUntil) {
				return r.giveUp(last, false), nil
			}
		}
		if refusal == nil {
			err := r.finalCheck()
			if refusal = intent.AsRefusal(err); refusal == nil && err != nil {
				return nil, err
			}
		}
		if refusal != nil {
			return r.giveUp(refusal.Outcome(), tries == 0 && len(r.in.Claims) == 1), nil
		}

		answer := r.lanes.send(r.traced, backend.Call{
			Operation: r.tool.Call, Scope: r.tool.RequestScope(r.in),
			Caller: r.in.Caller, Account: r.in.Account, Intent: r.in.ID, IfMatch: r.spend.IfMatch, SendBy: r.claim.SendBy,
		})
		if last = answer.Outcome; slices.Contains([]intent.Status{intent.Succeeded, intent.Permitted, intent.Running}, answer.Status) {
			return &last, nil
		}
		retry := answer.Transient || answer.Busy && r.doubt != nil
		if answer.Status == intent.Unknown {
			r.doubt, retry = &answer.Outcome, retry && r.spend.Idempotent
		}
		pause := max(answer.RetryAfter, retryPause.After(tries))
		if !retry || time.Now().Add(pause).After(r.spend.RetryUntil) {
			return r.giveUp(last, false), nil
		}
		if !r.standAside(pause) {
			return r.interrupted(last), nil
		}
	}
}

// interrupted ends a run that a shutdown finds between attempts. Another claim can go on only with an idempotent backend.
func (r *run) interrupted(last intent.Outcome) *intent.Outcome {
	if r.spend.Idempotent {
		return nil
	}
	return r.giveUp(last, false)
}

// enter waits for a slot. It fails only once the executor is draining.
func (r *run) enter(tool *policy.Tool, caller intent.Principal) error {
	leave, err := r.lanes.enter(r.draining, tool, caller)
	if err == nil {
		r.leave = leave
	}
	return err
}

// standAside lets others have the run's slot for a pause, and then waits for one again. It returns false once the executor is draining.
func (r *run) standAside(pause time.Duration) bool {
	r.leave()
	return pace.Sleep(r.draining, pause) && r.enter(r.tool, r.in.Caller) == nil
}

// renew proves that no other claim has taken over, and buys time for one attempt.
func (r *run) renew() (held bool, err error) {
	err = r.persist(func(ctx context.Context) error {
		in, err := r.Intents.Change(ctx, r.ref, func(in *intent.Intent) (*intent.Event, error) {
			if held = in.HeldBy(r.claim.ID); !held {
				return nil, nil
			}
			now := time.Now()
			r.claim.SendBy = deadline(now, sendWindow)
			return in.Claim(r.claim, now)
		})
		if err == nil {
			r.in = in
		}
		return err
	})
	if err == nil && !held && r.doubt == nil {
		// The claim that took over cannot know that nothing was sent, but this one does.
		err = r.record(intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The executor was interrupted, and the call had no effect."})
	}
	return held && err == nil, err
}
