package mcp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxStepResults bounds the results that are given with a plan. The others can be had one by one.
const maxStepResults = 32 << 10

// reportPlan says exactly which steps ran.
func (s *Server) reportPlan(plan intent.Plan, joined bool) (*toolResult, error) {
	type row struct {
		Step    int            `json:"step"`
		ID      intent.ID      `json:"id"`
		Tool    string         `json:"tool"`
		Status  intent.Status  `json:"status"`
		LeftOut bool           `json:"left_out,omitzero"`
		Message string         `json:"message,omitempty"`
		Result  jsontext.Value `json:"result,omitzero"`
	}
	var rows []row
	var ran []string
	room := maxStepResults
	for i, step := range plan {
		r := row{Step: i + 1, ID: step.ID, Tool: step.Tool, Status: step.Status, LeftOut: step.LeftOut()}
		if o := step.Outcome; o != nil {
			if r.Message, r.Result = o.Message, o.Result.JSON; o.Result.Text != "" {
				r.Result, _ = json.Marshal(o.Result.Text) // It was stored as JSON.
			}
			if room -= len(r.Result); room < 0 || o.Result.Binary != nil {
				r.Result, r.Message = nil, strings.TrimSpace(r.Message+" Its result is left out for its size.")
			}
		}
		if step.Status == intent.Succeeded {
			ran = append(ran, strconv.Itoa(i+1))
		}
		rows = append(rows, r)
	}
	steps, err := json.Marshal(map[string][]row{"steps": rows})
	handle := api.NewPlanHandle(plan, s.PublicURL)
	text := planStanding(plan, handle) + "\nSteps that have succeeded: " + cmp.Or(strings.Join(ran, ", "), "none") + "."
	if left := len(plan) - len(plan.Kept()); left > 0 {
		text += fmt.Sprintf(" An approver left out %d, which did not run. Do not ask for those again in other words.", left)
	}
	if joined {
		text += "\n(This is an identical, earlier plan.)"
	}
	result := &toolResult{Content: slices.Concat(say(text), say(string(steps))), IsError: handle.Status != intent.Succeeded}
	if !result.IsError {
		result.StructuredContent = steps
	}
	return withMeta(result, api.MetaPlan, handle), err
}

func planStanding(plan intent.Plan, handle api.PlanHandle) string {
	await := fmt.Sprintf(`To wait for the outcome, call %s with {"id": %q}.`, api.ToolAwait, handle.ID)
	switch stopper := plan.Stopper(); {
	case handle.Status == intent.Pending:
		return fmt.Sprintf("Not run yet: this plan is waiting for approval until %s. %s", handle.ExpiresAt.Format(time.RFC3339), await)
	case handle.Status.Open():
		return "Not finished yet: this plan is approved and under way. " + await
	case stopper == nil && handle.Status == intent.Succeeded:
		return "The plan has run to its end."
	case stopper == nil:
		return "Denied: every step was left out."
	case slices.ContainsFunc(plan[stopper.Place.Index+1:], func(step *intent.Intent) bool { return step.Status.MayHaveHadEffect() }):
		return fmt.Sprintf("Outcome unknown from step %d on: those steps may have had an effect. Do not send them again.", stopper.Place.Index+1)
	case stopper.Status.Resolvable():
		return fmt.Sprintf("Stopped at step %d, which may have had an effect: its status is %s. Do not send it again. No later step ran.", stopper.Place.Index+1, stopper.Status)
	default:
		return fmt.Sprintf("Stopped at step %d, which had no effect: its status is %s. %s No later step ran.", stopper.Place.Index+1, stopper.Status, stopper.Outcome.Message)
	}
}
