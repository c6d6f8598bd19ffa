package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/intent"
)

func payment(cents int, invoice string) string {
	return fmt.Sprintf(`{"beneficiary":"Printer","amount_cents":%d,"currency":"EUR","invoice_id":%q}`, cents, invoice)
}

// ran notes a payment that the second approver has let through.
func (s *story) ran(id intent.ID, cents int) {
	s.payments, s.trail = append(s.payments, cents), append(s.trail,
		mark{event: string(intent.EventDecided), status: intent.Approved, intent: id, by: approver2.Subject},
		mark{event: string(intent.EventClaimed), status: intent.Running, intent: id},
		mark{event: string(intent.EventAnswered), status: intent.Succeeded, intent: id})
}

func (s *story) asked(id intent.ID) {
	s.trail = append(s.trail, mark{event: string(intent.EventRequested), status: intent.Pending, intent: id, by: agent.Subject})
}

func (s *story) amend(ctx context.Context) error {
	const asked, paid = 90000, 60000
	in, err := s.request(ctx, "send_payment", payment(asked, "INV-9"))
	if err != nil {
		return err
	}
	s.say(approver2.Label, "amends %s to %s", in.ID.Short(), money(paid, "EUR"))
	amended, err := client.Post[api.Intent](ctx, s.as(approver2), "/v1/intents/"+string(in.ID)+"/decisions",
		api.DecisionRequest{Verdict: intent.Amend, Digest: in.Digest, Arguments: jsontext.Value(payment(paid, "INV-9"))})
	if err != nil {
		return err
	}
	s.trail = append(s.trail, mark{event: string(intent.EventDecided), status: intent.Amended, intent: in.ID, by: approver2.Subject})
	s.asked(amended.Successor)
	s.ran(amended.Successor, paid)

	result, err := s.agent.Await(ctx, in.ID, patience)
	if err != nil {
		return err
	}
	told, _, _ := strings.Cut(result.Text, ". ")
	err = s.claim(result.Status() == intent.Succeeded && result.Intent.ID == amended.Successor, "nodgate", "ran %s in its place, and told the agent: %s.", amended.Successor.Short(), told)
	if err != nil {
		return err
	}
	return s.paymentsAreRight(ctx)
}

func (s *story) plan(ctx context.Context) error {
	amounts := []int{70000, 80000, 95000}
	plan, err := s.requestPlan(ctx, amounts)
	if err != nil {
		return err
	}
	left := plan.Steps[1].ID
	s.say(approver2.Label, "approves the plan without step 2")
	if _, err := client.Post[api.Plan](ctx, s.as(approver2), "/v1/plans/"+string(plan.ID)+"/decisions",
		api.PlanDecisionRequest{Verdict: intent.Approve, Digest: plan.Digest, LeaveOut: []intent.ID{left}}); err != nil {
		return err
	}
	s.trail = append(s.trail, mark{event: string(intent.EventDecided), status: intent.Denied, intent: left, by: approver2.Subject})
	s.ran(plan.Steps[0].ID, amounts[0])
	s.ran(plan.Steps[2].ID, amounts[2])

	result, err := s.agent.Await(ctx, plan.ID, patience)
	if err != nil {
		return err
	}
	if err := s.claim(!result.IsError && strings.Contains(result.Text, "succeeded: 1, 3."), "nodgate", "ran steps 1 and 3, in order, and told the agent which"); err != nil {
		return err
	}
	return s.paymentsAreRight(ctx)
}

// requestPlan asks for a payment of each amount, and returns the plan as the approver sees it.
func (s *story) requestPlan(ctx context.Context, amounts []int) (plan api.Plan, err error) {
	var steps []string
	for i, cents := range amounts {
		steps = append(steps, `{"tool":"send_payment","arguments":`+payment(cents, fmt.Sprint("INV-", 10+i))+`}`)
	}
	s.say(agent.Label, "%s, with %d payments", api.ToolPlan, len(steps))
	arguments := jsontext.Value(`{"title":"Pay the printer","steps":[` + strings.Join(steps, ",") + `]}`)
	if _, err := s.agent.Call(ctx, client.Call{Tool: api.ToolPlan, Arguments: arguments, Wait: new(time.Duration(0))}); err != nil {
		return plan, err
	}
	waiting, err := s.as(approver2).Intents(ctx, client.Filter{Status: intent.Pending}, 1)
	if err != nil {
		return plan, err
	} else if len(waiting.Intents) == 0 || waiting.Intents[0].Step == nil {
		return plan, errors.New("no plan waits")
	}
	if plan, err = client.Get[api.Plan](ctx, s.as(approver2), "/v1/plans/"+string(waiting.Intents[0].Step.Plan), nil); err != nil {
		return plan, err
	} else if len(plan.Steps) != len(steps) || len(plan.Totals) != 1 {
		return plan, fmt.Errorf("the plan has %d steps and %d totals", len(plan.Steps), len(plan.Totals))
	}
	s.say("nodgate", "not run yet: plan %s waits for approval, with a total of %s in %s", plan.ID.Short(), plan.Totals[0].Amount, plan.Totals[0].Sum)
	for i, step := range plan.Steps {
		s.asked(step.ID)
		s.say("", "step %d: %s", i+1, step.Summary)
	}
	return plan, nil
}
