package executor

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/executor/backend"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 15 * time.Second
)

// A run is one claim on one intent, from taking it to recording its outcome.
type run struct {
	*Executor
	ref intent.Ref
	// lane is nil if the tool has left the configuration.
	lane *lane

	in    *intent.Intent
	tool  *policy.Tool
	claim intent.Claim
	spend *intent.Spend
	// doubt is the outcome to report unless the backend confirms the effect. It
	// is set once any attempt, under any claim, may have had one.
	doubt *intent.Outcome
}

// start claims the intent and sees it through. An error leaves it to be taken up again.
func (r *run) start(seen *intent.Intent) error {
	if r.lane != nil {
		leave, err := r.lane.enter(r.draining)
		if err != nil {
			return err
		}
		defer leave()
	}
	if now := r.Intents.Peek(r.ref); now == nil || len(now.History) != len(seen.History) {
		return nil // It moved on while this executor was busy, and the agenda knows.
	}
	r.claim = intent.Claim{ID: rand.Text(), Executor: r.id}
	defer r.claims.add(r.claim.ID)()
	if claimed, err := r.take(seen); !claimed {
		return err
	}
	// A crash from here on leaves a running intent, which another claim takes over after SendBy.
	outcome, err := r.execute()
	if outcome == nil {
		return err
	}
	if err = r.record(*outcome); err != nil && outcome.Status == intent.Succeeded {
		// The status matters more than a body that cannot be stored.
		outcome.Result = intent.Result{Dropped: true}
		err = r.record(*outcome)
	}
	return err
}

// take appends the claim. Of all executors, and a withdrawal, one wins.
func (r *run) take(seen *intent.Intent) (claimed bool, err error) {
	r.in, err = r.Intents.Change(r.draining, r.ref, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		switch {
		case in.Overdue(now):
			return in.Expire(now)
		case in.Status == intent.Approved:
			if refusal := r.verify(in, now); refusal != nil {
				return in.Refuse(refusal, now)
			}
			target := r.tool.Target.HTTP
			r.claim.Idempotent, r.claim.RetryUntil = target.Idempotent, now.Add(target.RetryFor)
		case in.Status == intent.Running && len(in.History) == len(seen.History):
			r.tool = nil
			r.claim.Idempotent, r.claim.RetryUntil = in.Holder().Idempotent, in.Holder().RetryUntil
		default:
			return nil, nil
		}
		r.claim.SendBy = now.Add(sendWindow)
		return in.Claim(r.claim, now)
	})
	if err != nil || !r.in.HeldBy(r.claim.ID) {
		return false, err
	}
	r.claim = r.in.Holder()
	return true, nil
}

// verify checks the signatures and today's policy, for a claim made at the given time.
func (r *run) verify(in *intent.Intent, at time.Time) *intent.Refusal {
	tool, terms, err := r.Policy.Review(&in.Request, in.Repeat.Recent(in.AskedAt))
	if err == nil {
		err = in.Authorize(terms, r.DecisionKey, at)
	}
	r.tool = tool
	return intent.AsRefusal(err)
}

// execute spends the decisions and makes the attempts. It returns no outcome
// where the intent is better left to another claim.
func (r *run) execute() (*intent.Outcome, error) {
	authority, err := r.Intents.Authority(r.alive, r.ref.ID)
	if err != nil {
		return nil, err
	}
	var refusal *intent.Refusal
	if len(r.in.Claims) > 1 && authority.Spent == nil {
		// The log cannot vouch for a running intent, nor for how it may be retried.
		if refusal = r.verify(r.in, time.Now()); refusal == nil {
			target := r.tool.Target.HTTP
			r.claim.Idempotent, r.claim.RetryUntil = target.Idempotent, time.Now().Add(target.RetryFor)
		}
	}
	if !authority.Backs(r.in) {
		refusal = intent.Refuse(intent.CodeBadDecision, "A decision on this call is not among the stored ones.")
	}

	// The point of no return. Whoever finds this spend must assume that the
	// request was sent. A claim that refuses spends too, so that no other can send.
	spend := r.claim.Spend(time.Now())
	spend.Void = refusal != nil
	err = r.persist(func(ctx context.Context) (err error) {
		r.spend, err = r.Intents.Spend(ctx, authority, spend)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case r.spend.Claim == r.claim.ID:
	case r.spend.Void:
		refusal = intent.Refuse(intent.CodeNotSent, "An executor refused the call, and stopped before it could say why.")
	default:
		r.doubt = &intent.Outcome{
			Status: intent.Unknown, Code: intent.CodeExecutorLost,
			Message: "An executor stopped after it may have sent the request.",
		}
		if !r.spend.Resumable(r.in, time.Now()) {
			return r.doubt, nil
		}
		if refusal == nil {
			refusal = r.verify(r.in, r.spend.At)
		}
	}
	if refusal != nil {
		return r.giveUp(refusal.Outcome(), len(r.in.Claims) == 1), nil
	}
	return r.attempt()
}

// attempt sends the request, and again for as long as that is both safe and useful.
func (r *run) attempt() (*intent.Outcome, error) {
	last := intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The executor was held up until it was too late to make the call."}
	for tries, backoff := 0, firstBackoff; ; tries, backoff = tries+1, min(2*backoff, maxBackoff) {
		if tries > 0 || time.Until(r.claim.SendBy) < sendWindow/2 {
			if held, err := r.renew(); !held {
				return nil, err
			}
			if refusal := r.verify(r.in, r.spend.At); refusal != nil {
				return r.giveUp(refusal.Outcome(), tries == 0 && len(r.in.Claims) == 1), nil
			}
			// A pause or an outage can outlast the backend's memory of the idempotency key.
			if time.Now().After(r.spend.RetryUntil) {
				return r.giveUp(last, false), nil
			}
		}
		answer := r.lane.Send(r.alive, backend.Call{Call: r.in.Call, Spec: r.tool, Intent: r.in.ID, SendBy: r.claim.SendBy})
		if last = answer.Outcome; answer.Status == intent.Succeeded {
			return &answer.Outcome, nil
		}
		retry := answer.Transient || answer.Busy && r.doubt != nil
		if answer.Status == intent.Unknown {
			r.doubt, retry = &answer.Outcome, retry && r.spend.Idempotent
		}
		pause := max(answer.RetryAfter, backoff/2+mathrand.N(backoff/2))
		if !retry || time.Now().Add(pause).After(r.spend.RetryUntil) {
			return r.giveUp(last, false), nil
		}
		select {
		case <-time.After(pause):
		case <-r.draining.Done():
			if r.spend.Idempotent {
				return nil, nil
			}
			return r.giveUp(last, false), nil
		}
	}
}

// renew proves that no other claim has taken over, and buys time for one attempt.
func (r *run) renew() (held bool, err error) {
	err = r.persist(func(ctx context.Context) error {
		in, err := r.Intents.Change(ctx, r.ref, func(in *intent.Intent) (*intent.Event, error) {
			if held = in.HeldBy(r.claim.ID); !held {
				return nil, nil
			}
			now := time.Now()
			r.claim.SendBy = now.Add(sendWindow)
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

// giveUp words the end of a run that did not succeed. Only one that is
// untouched, with a single claim and no attempt, can be called refused.
func (r *run) giveUp(last intent.Outcome, untouched bool) *intent.Outcome {
	switch {
	case r.doubt != nil && last.Status != intent.Unknown:
		last.Status, last.Message = intent.Unknown, r.doubt.Message+" It could not be confirmed afterwards. "+last.Message
	case last.Status == intent.Refused && !untouched:
		last.Status = intent.Failed
	}
	return &last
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
		if !errors.Is(err, store.ErrUnavailable) {
			return err
		}
		r.Log.Warn("waiting for the store", "intent", r.ref.ID, "error", err)
		select {
		case <-time.After(time.Second):
		case <-r.alive.Done():
			return err
		}
	}
}
