package api

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// ToolPlan asks for several calls under one decision.
	ToolPlan = "plan_intents"
	// MetaPlan is the key of a PlanHandle in a result's _meta.
	MetaPlan = "nodgate/plan"
)

// A PlanHandle is what it takes to wait for a plan, or to decide on it.
type PlanHandle struct {
	ID     intent.ID     `json:"id"`
	Status intent.Status `json:"status"`
	// Digest is that of the steps that have not been left out.
	Digest    intent.Digest `json:"digest"`
	ExpiresAt time.Time     `json:"expires_at"`
	URL       string        `json:"url"`
}

// NewPlanHandle describes a plan.
func NewPlanHandle(plan intent.Plan, publicURL string) PlanHandle {
	first := plan[0]
	return PlanHandle{
		ID: plan.ID(), Status: plan.Status(), Digest: plan.Digest(), ExpiresAt: first.AskedAt.Add(first.Terms.DecideWithin).UTC(),
		URL: publicURL + "/inbox/plans/" + string(plan.ID()),
	}
}

// A Plan is calls that are decided together, and run in order.
type Plan struct {
	PlanHandle

	// Title is the agent's own words.
	Title  string   `json:"title"`
	Steps  []Intent `json:"steps"`
	Totals []Total  `json:"totals"`
}

// A PlanStep is an intent's place in a plan.
type PlanStep struct {
	Plan    intent.ID `json:"plan"`
	Number  int       `json:"number"`
	Of      int       `json:"of"`
	LeftOut bool      `json:"left_out,omitzero"`
}

// A Total is an amount over the steps that a plan has kept.
type Total struct {
	// Of is a tool or a named budget, and Sum the expression. For is the value of the budget's by, where that is an expression.
	Of  string `json:"of"`
	Sum string `json:"sum"`
	For string `json:"for,omitempty"`
	// Amount is in plain decimal.
	Amount string `json:"amount"`
	Steps  int    `json:"steps"`
}

// NewPlan shows a plan to somebody who may see it.
func NewPlan(plan intent.Plan, totals []Total, viewer intent.Principal, publicURL string) Plan {
	shown := Plan{PlanHandle: NewPlanHandle(plan, publicURL), Title: plan[0].Place.Title, Totals: totals}
	for _, step := range plan {
		shown.Steps = append(shown.Steps, NewIntent(step, viewer, publicURL))
	}
	return shown
}

// Groups returns the steps in order, with neighbours together that have one tool and one rule.
func (p Plan) Groups() (groups [][]Intent) {
	for i, step := range p.Steps {
		if i == 0 || step.Tool != p.Steps[i-1].Tool || step.Approval.Rule != p.Steps[i-1].Approval.Rule {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], step)
	}
	return groups
}

// A PlanDecisionRequest is one verdict on all the steps of a plan.
type PlanDecisionRequest struct {
	Verdict intent.Verdict `json:"verdict"`
	// Digest is the plan's as it was shown.
	Digest intent.Digest `json:"digest"`
	Reason string        `json:"reason,omitempty"`
	// LeaveOut names steps that an approval takes out of the plan.
	LeaveOut []intent.ID `json:"leave_out,omitempty"`
}
