package approver

import (
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

// due returns when an intent next needs this service, or zero.
func due(in *intent.Intent, state control.State) time.Time {
	switch {
	case !in.Waiting():
		return time.Time{}
	case state.Voided(in) != nil || mayBeGranted(in, state) || mayBeAllowed(in, state):
		return time.Now()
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
