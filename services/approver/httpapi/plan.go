package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
)

func (h handlers) plan(r *http.Request, viewer intent.Principal, id intent.ID) (intent.Plan, error) {
	return h.approver.Plan(r.Context(), viewer, id)
}

func (h handlers) decidePlan(r *http.Request, by intent.Principal, id intent.ID) (intent.Plan, error) {
	body, err := web.Body[api.PlanDecisionRequest](r)
	if err != nil {
		return nil, err
	}
	vote := approver.Vote{By: by, Channel: channel, Intent: id, Digest: body.Digest, Verdict: body.Verdict, Reason: body.Reason, StepUp: stepUp(r), Regardless: true}
	return h.approver.DecidePlan(r.Context(), vote, body.LeaveOut)
}

// onPlan serves a route that names a plan and answers with it.
func (h handlers) onPlan(handle func(*http.Request, intent.Principal, intent.ID) (intent.Plan, error)) func(*http.Request, intent.Principal) (api.Plan, error) {
	return func(r *http.Request, viewer intent.Principal) (api.Plan, error) {
		id, ok := intent.ParseID(r.PathValue("id"))
		if !ok {
			return api.Plan{}, intent.ErrNotFound
		}
		plan, err := handle(r, viewer, id)
		if err != nil {
			return api.Plan{}, err
		}
		shown := api.NewPlan(plan, h.approver.Totals(plan), viewer, h.publicURL)
		h.warn(r, viewer, plan, shown.Steps)
		return shown, nil
	}
}
