package approver

import (
	"cmp"
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
)

// horizon is how near a deadline is when it gets a timer. Most intents are decided before that.
const horizon = 10 * time.Second

func (a *Approver) plan(seen *item) {
	var at time.Time
	switch {
	case seen.Doubtful() && seen.Status().Open():
		at = time.Now()
	case seen.Status() == intent.Pending || seen.Status() == intent.Approved:
		at = a.due(outline(seen))
	}
	a.agenda.Set(seen.Ref(), at)
}

// lookAhead plans the deadlines that have come over the horizon, and everything once the decision key has been replaced.
func (a *Approver) lookAhead() {
	key, looked := a.opts.Directives.Keys().Decision(), time.Now()
	pace.Every(a.alive, time.Second, func(context.Context) {
		current := a.opts.Directives.Keys().Decision()
		replaced := !current.Equal(key)
		if !replaced && time.Since(looked) < horizon/2 {
			return
		}
		key, looked = current, time.Now()
		for seen := range a.opts.View.All() {
			if waits := seen.Status() == intent.Pending || seen.Status() == intent.Approved; waits && (replaced || nextChange(seen).Sub(looked) < horizon) {
				a.agenda.Advance(seen.Ref(), a.due(outline(seen)))
			}
		}
	})
}

// due returns when a waiting intent next needs this service, or zero if that is not soon.
func (a *Approver) due(in *intent.Intent) time.Time {
	now, state, history := time.Now(), a.opts.Directives.Known(in.Caller.Tenant), a.opts.Directives.Keys()
	switch {
	case state.Voided(in) != nil, history.Stray(in), history.VotesVoid(in), len(state.GrantsFor(in, now)) > 0, len(state.AllowancesFor(in, now)) > 0:
		return now
	case cmp.Or(in.NextEscalation(), in.Deadline).Sub(now) > horizon:
		return time.Time{}
	}
	return cmp.Or(in.NextEscalation(), in.Deadline)
}

// upkeep is the step that a waiting intent has to take whatever people say, if there is one.
func (a *Approver) upkeep(in *intent.Intent) (*intent.Event, error) {
	now, history := time.Now(), a.opts.Directives.Keys()
	switch refusal := a.opts.Directives.Known(in.Caller.Tenant).Voided(in); {
	case !in.Waiting():
	case history.Stray(in):
		return control.RefuseStray(in, now)
	case history.VotesVoid(in):
		return in.VoidVotes(now)
	case refusal != nil:
		return in.Refuse(refusal, now)
	case in.Overdue(now):
		return in.Expire(now)
	case !in.NextEscalation().IsZero() && !now.Before(in.NextEscalation()):
		return in.Escalate(now)
	}
	return nil, nil
}

// attend does for a waiting intent what no person has to: its upkeep, and applying a grant or allowance. It returns when to look again.
func (a *Approver) attend(ref intent.Ref) time.Time {
	a.attending <- struct{}{}
	defer func() { <-a.attending }()
	if a.alive.Err() != nil {
		return time.Time{}
	}
	in, err := a.opts.Intents.Change(a.alive, ref, a.upkeep)
	// A step of a plan takes no standing vote: somebody has to see the steps together.
	// Nor does an amended call, since that vote was for the agent's calls and not for what an approver writes.
	if err == nil && in.Place == nil && in.Amends == nil {
		if err = a.useGrant(a.alive, in); err == nil {
			err = a.useAllowances(a.alive, in)
		}
	}
	switch {
	case err == nil && in.Waiting():
		return cmp.Or(in.NextEscalation(), in.Deadline)
	case err == nil || intent.AsRefusal(err) != nil || a.alive.Err() != nil:
		return time.Time{}
	}
	a.opts.Log.Error("attending to an intent", "intent", ref.ID, "error", err)
	return time.Now().Add(time.Second)
}

// attendSoon has a standing vote that was just given tried on the pending intents. The view plans those that it has yet to come to.
func (a *Approver) attendSoon(tenant string, mayFit func(*intent.Intent, time.Time) bool) {
	now := time.Now()
	for in := range a.outlines(tenant, intent.Pending) {
		if mayFit(in, now) {
			a.agenda.Advance(in.Ref(), now)
		}
	}
}

// endVoided ends the intents that a directive has just voided, and returns those that have started.
// Executors would refuse them in any case. Ending them now tells the agent, and spares approvers.
func (a *Approver) endVoided(ctx context.Context, tenant string) (running []api.UnderWay, err error) {
	err = a.opts.View.CatchUp(ctx)
	state := a.opts.Directives.Known(tenant)
	for in := range a.outlines(tenant, intent.Pending, intent.Approved, intent.Running) {
		if state.Voided(in) == nil {
			continue
		}
		if a.attend(in.Ref()); in.Status == intent.Running {
			running = append(running, api.NewUnderWay(in))
		}
	}
	return running, err
}
