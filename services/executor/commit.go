package executor

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/decisions"
)

// Each function here returns no outcome where the intent is better left to another claim.

// runFirstClaim runs an approved intent, which was verified as it was claimed.
func (r *run) runFirstClaim() (*intent.Outcome, error) {
	authority, err := r.Decisions.LikelyAuthority(r.alive, r.in)
	if err != nil {
		return nil, err
	}
	return r.commit(authority, nil)
}

// takeOver runs an intent whose last claim has lapsed. Only DECISIONS can tell how far that one got.
func (r *run) takeOver() (*intent.Outcome, error) {
	authority, err := r.Decisions.Authority(r.alive, r.in)
	switch {
	case err != nil:
		return nil, err
	case authority.Spent != nil:
		return r.inherit(authority.Spent, r.unbacked(authority))
	case authority.Lost(r.in, r.Directives.Keys().VoteKeys(r.in)):
		return new(recordLost), nil
	}
	// Nothing was sent. The log cannot vouch for a running intent, nor for how it may be retried.
	refusal := r.verify(r.in, time.Now())
	if refusal == nil {
		r.planRetries(time.Now())
	}
	return r.commit(authority, refusal)
}

var recordLost = intent.Outcome{
	Status: intent.Unknown, Code: intent.CodeExecutorLost,
	Message: "An executor stopped, and the record of whether it had sent the request may have expired since.",
}

// commit spends the authority, and sends the request unless there is a refusal by then.
func (r *run) commit(authority decisions.Authority, refusal *intent.Refusal) (*intent.Outcome, error) {
	if unbacked := r.unbacked(authority); unbacked != nil {
		refusal = unbacked
	}
	var ifMatch string
	var err error
	if refusal == nil && authority.Spent == nil {
		if err = r.checkLineage(); err == nil {
			ifMatch, err = r.recheck()
		}
		if err == nil {
			// A crash after this leaves a reservation, which counts until the intent ends without effect.
			err = r.reserve()
		}
		if refusal = intent.AsRefusal(err); refusal == nil && err != nil {
			return nil, err
		}
	}

	// The point of no return. Whoever finds this spend must assume that the
	// request was sent. A claim that refuses spends too, so that no other can send.
	spend := r.claim.Spend(time.Now())
	spend.IfMatch, spend.Void = ifMatch, refusal != nil
	err = r.persist(func(ctx context.Context) (err error) {
		r.spend, err = r.Decisions.Spend(ctx, authority, spend)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case r.spend.Claim != r.claim.ID:
		return r.inherit(r.spend, refusal)
	case r.in.MayHaveOutlivedSpend(time.Now()):
		return new(recordLost), nil
	case refusal != nil:
		return r.refuse(refusal), nil
	}
	return r.attempt()
}

// inherit goes on from another claim's spend. It sends again only to a backend that can take that.
func (r *run) inherit(spend *intent.Spend, refusal *intent.Refusal) (*intent.Outcome, error) {
	switch {
	case r.in.MayHaveOutlivedSpend(spend.At):
		return new(recordLost), nil
	case spend.Void:
		return r.refuse(intent.Refuse(intent.CodeNotSent, "An executor refused the call, and stopped before it could say why.")), nil
	}
	r.spend, r.doubt = spend, &intent.Outcome{
		Status: intent.Unknown, Code: intent.CodeExecutorLost,
		Message: "An executor stopped after it may have sent the request.",
	}
	if !spend.Resumable(r.in, time.Now()) {
		return r.giveUp(*r.doubt, false), nil
	}
	if refusal == nil {
		refusal = r.verify(r.in, spend.At)
	}
	if refusal != nil {
		return r.refuse(refusal), nil
	}
	return r.attempt()
}

// unbacked refuses an intent that shows a decision which DECISIONS lacks.
func (r *run) unbacked(authority decisions.Authority) *intent.Refusal {
	if authority.Backs(r.in) {
		return nil
	}
	return intent.Refuse(intent.CodeBadDecision, "A decision on this call is not among the stored ones.")
}

// refuse ends a run that has made no attempt.
func (r *run) refuse(refusal *intent.Refusal) *intent.Outcome {
	return r.giveUp(refusal.Outcome(), len(r.in.Claims) == 1)
}
