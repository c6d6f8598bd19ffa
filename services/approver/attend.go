package approver

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
)

// horizon is how near a deadline is when it gets a timer. Most intents are decided before that.
const horizon = 10 * time.Second

func (a *Approver) plan(in *intent.Intent, state control.State) {
	a.sawParties(in)
	a.agenda.Set(in.Ref(), due(in, state))
}

// lookAhead plans the deadlines that have come over the horizon.
func (a *Approver) lookAhead() {
	pace.Every(a.alive, horizon/2, func(context.Context) { a.opts.Intents.Nearing(time.Now().Add(horizon), a.plan) })
}

// due returns when an intent next needs this service, or zero if that is not soon.
func due(in *intent.Intent, state control.State) time.Time {
	switch {
	case !in.Waiting():
		return time.Time{}
	case state.Voided(in) != nil || len(state.GrantsFor(in, time.Now())) > 0 || len(state.AllowancesFor(in, time.Now())) > 0:
		return time.Now()
	case time.Until(in.Deadline) > horizon:
		return time.Time{}
	}
	return in.Deadline
}

// attend does for a waiting intent what no person has to: it expires it, refuses
// it after a revocation, or applies a grant or allowance. It returns when to look again.
func (a *Approver) attend(ref intent.Ref) time.Time {
	a.attending <- struct{}{}
	defer func() { <-a.attending }()
	if a.alive.Err() != nil {
		return time.Time{}
	}
	in, err := a.opts.Intents.Change(a.alive, ref, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		if refusal := a.opts.Intents.Controls(ref.Tenant).Voided(in); refusal != nil && in.Waiting() {
			return in.Refuse(refusal, now)
		}
		if in.Overdue(now) {
			return in.Expire(now)
		}
		return nil, nil
	})
	if err == nil {
		err = a.useGrant(a.alive, in)
	}
	if err == nil {
		err = a.useAllowances(a.alive, in)
	}
	switch {
	case err == nil && in.Waiting():
		return in.Deadline
	case err == nil || intent.AsRefusal(err) != nil || a.alive.Err() != nil:
		return time.Time{}
	}
	a.opts.Log.Error("attending to an intent", "intent", ref.ID, "error", err)
	return time.Now().Add(time.Second)
}
