package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// verify checks the signatures, today's policy and the directives known so far, for a claim made at the given time.
func (r *run) verify(in *intent.Intent, at time.Time) *intent.Refusal {
	var err error
	history := r.Directives.Keys()
	if r.policy = r.Policy.Current(); history.Stray(in) {
		return control.ErrStray
	}
	if r.tool, r.terms, err = r.policy.Review(in, time.Now()); err == nil {
		err = in.Authorize(r.terms, history.VoteKeys(in), at)
		r.terms = r.terms.After(at.Sub(in.AskedAt))
	}
	if err != nil {
		return intent.AsRefusal(err)
	}
	controls := r.Directives.Known(r.ref.Tenant)
	return cmp.Or(r.tool.Withheld(controls.Accepted), controls.Check(in, r.tool.Names...))
}

var errDraining = errors.New("the executor is shutting down")

// recheck asks the outside world whether what was approved still holds, and waits out a backend that cannot
// say just now. It returns the preview's ETag, where that is to be sent on. Any error is a Refusal, or errDraining.
func (r *run) recheck() (ifMatch string, err error) {
	for tries := 0; ; tries++ {
		// Each try begins again, so that no answer is older than the pause.
		var last backend.Answer
		ifMatch, refusal := r.recheckOnce(func(op *policy.Operation, scope expr.Scope) backend.Answer {
			last = r.look(r.traced, backend.Call{Operation: op, Caller: r.in.Caller, Account: r.in.Account, Scope: scope})
			return last
		})
		if refusal == nil {
			return ifMatch, nil
		}
		pause := max(last.RetryAfter, retryPause.After(tries))
		next := time.Now().Add(pause)
		if !last.Transient || next.After(r.claim.RetryUntil) || r.spend == nil && next.After(r.in.Deadline) {
			return "", refusal
		}
		if !r.standAside(pause) {
			return "", errDraining
		}
	}
}

// A lookup sends a request that changes nothing.
type lookup func(*policy.Operation, expr.Scope) backend.Answer

func (r *run) recheckOnce(look lookup) (ifMatch string, refusal *intent.Refusal) {
	if refusal := r.confirmRoles(look); refusal != nil {
		return "", refusal
	}
	preview := r.tool.Preview
	if preview == nil {
		return "", nil
	}
	scope := policy.Scope(r.in.Call, "")
	answer := look(preview.Operation, scope)
	sight, err := preview.Read(scope, answer.Outcome)
	switch {
	case err != nil:
		return "", intent.AsRefusal(err)
	case !bytes.Equal(sight.Bound, r.in.Preview):
		return "", intent.Refuse(intent.CodePreviewChanged, "What the call would act on has changed since it was asked for. It was %s and is now %s.",
			intent.Excerpt(r.in.Preview), intent.Excerpt(sight.Bound))
	case !preview.IfMatch:
		return "", nil
	case sight.Absent:
		return backend.NoMatch, nil
	case answer.ETag == "":
		return "", intent.Refuse(intent.CodeNoPreview, "The tool sends If-Match, but its preview came without an ETag.")
	}
	return answer.ETag, nil
}

// confirmRoles makes up for tokens that outlive the roles in them.
func (r *run) confirmRoles(look lookup) *intent.Refusal {
	directory := r.policy.Directory
	if directory == nil {
		return nil
	}
	confirmed := func(p intent.Principal, roles []string) bool {
		scope := directory.Scope(p, roles)
		return directory.Confirms(scope, look(directory.Operation, scope).Outcome)
	}
	if !confirmed(r.in.Caller, r.tool.Spec.Roles) {
		return intent.Refuse(intent.CodeDirectory, "The directory did not confirm that the caller still holds the tool's roles.")
	}
	for _, d := range r.in.Decisions {
		if !confirmed(d.By, r.terms.RolesOf(d.By)) {
			return intent.Refuse(intent.CodeDirectory, "The directory did not confirm that a person who approved this call still holds their roles.")
		}
	}
	return nil
}

// reserve takes the call's share of its budgets. An error that is no Refusal leaves that open.
func (r *run) reserve() error {
	charges, err := r.tool.Charges(r.in.Call)
	if len(charges) == 0 {
		return err
	}
	return r.persist(func(ctx context.Context) error { return r.Budgets.Reserve(ctx, r.ref, charges) })
}

// finalCheck sees every halt and revocation that has been acknowledged. One
// that it misses came after the claim, and so lists this call as under way.
func (r *run) finalCheck() error {
	return r.persist(func(ctx context.Context) error {
		controls, err := r.Directives.Current(ctx, r.ref.Tenant, r.in.Latest())
		if refusal := controls.Check(r.in, r.Policy.Current().Names(r.in.Tool)...); err == nil && refusal != nil {
			return refusal
		}
		if err == nil && r.Directives.Keys().VotesVoid(r.in) {
			return intent.Refuse(intent.CodeBadDecision, "The key that signed this call's approval has been replaced as compromised.")
		}
		return err
	})
}
