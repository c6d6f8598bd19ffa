package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
)

func (h handlers) plan(r *http.Request, viewer intent.Principal) (api.Plan, error) {
	return h.onPlan(r, viewer, func(id intent.ID) (intent.Plan, error) { return h.approver.Plan(r.Context(), viewer, id) })
}

func (h handlers) decidePlan(r *http.Request, by intent.Principal, body api.PlanDecisionRequest) (api.Plan, error) {
	return h.onPlan(r, by, func(id intent.ID) (intent.Plan, error) {
		vote := approver.Vote{By: by, Channel: channel, Intent: id, Digest: body.Digest, Verdict: body.Verdict, Reason: body.Reason, StepUp: stepUp(r), Regardless: true}
		return h.approver.DecidePlan(r.Context(), vote, body.LeaveOut)
	})
}

func (h handlers) onPlan(r *http.Request, viewer intent.Principal, handle func(intent.ID) (intent.Plan, error)) (api.Plan, error) {
	id, ok := intent.ParseID(r.PathValue("id"))
	if !ok {
		return api.Plan{}, intent.ErrNotFound
	}
	plan, err := handle(id)
	if err != nil {
		return api.Plan{}, err
	}
	shown := api.NewPlan(plan, h.approver.Totals(plan), viewer, h.publicURL)
	h.warn(r, viewer, plan, shown.Steps)
	return shown, nil
}
