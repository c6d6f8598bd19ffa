package demo

import (
	"context"
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

func (s *story) payTogether(ctx context.Context) error {
	in, err := s.request(ctx, "send_payment", `{"beneficiary":"Carrier","amount_cents":250000,"currency":"EUR","invoice_id":"INV-8"}`)
	if err != nil {
		return err
	}
	if in, err = s.approveAs(ctx, approver2, in, intent.Pending); err != nil {
		return err
	}
	err = s.claim(in.Status == intent.Pending, "nodgate", "still waits: %d of %d approvals, under the rule %q", len(in.Decisions), in.Approval.Quorum, in.Approval.Rule)
	if err != nil {
		return err
	}
	ran, err := s.decide(ctx, in)
	if err != nil {
		return err
	}
	if ran {
		s.payments = append(s.payments, 250000)
	}
	return s.paymentsAreRight(ctx)
}

func (s *story) shipMeanwhile(ctx context.Context) error {
	in, err := s.request(ctx, "cancel_order", `{"order_id":"A-18"}`)
	if err != nil {
		return err
	}
	if _, err := atShop[order](ctx, s.stack, http.MethodPost, "/orders/A-18/ship"); err != nil {
		return err
	}
	s.say("warehouse", "ships order A-18")
	if _, err := s.approveAs(ctx, approver2, in, intent.Approved); err != nil {
		return err
	}
	result, err := s.agent.Await(ctx, in.ID, patience)
	if err != nil {
		return err
	}
	if err := s.claim(result.Status() == intent.Refused, "nodgate", "%s", result.Text); err != nil {
		return err
	}
	s.trail = append(s.trail,
		mark{event: string(intent.EventClaimed), status: intent.Running, intent: in.ID},
		mark{event: string(intent.EventAnswered), status: intent.Refused, intent: in.ID, code: intent.CodePreviewChanged})
	o, err := askShop[order](ctx, s.stack, "/orders/A-18")
	if err != nil {
		return err
	}
	return s.claim(o.Status == "shipped", "shop", "order %s is %s", o.ID, o.Status)
}

// approveAs has a sample approver say yes, which has to leave the intent with the status.
func (s *story) approveAs(ctx context.Context, who Identity, in api.Intent, status intent.Status) (api.Intent, error) {
	s.say(who.Label, "approves %s", in.ID.Short())
	s.trail = append(s.trail, mark{event: string(intent.EventDecided), status: status, intent: in.ID, by: who.Subject})
	return s.as(who).Decide(ctx, in.Handle, intent.Approve, "")
}
