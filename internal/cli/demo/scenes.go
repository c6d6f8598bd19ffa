package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// scenes is the story, in order. A scene says nothing that it has not checked.
var scenes = []struct {
	title string
	play  func(*story, context.Context) error
}{
	{"A read passes straight through", (*story).read},
	{"A cancellation waits for a person", (*story).cancel},
	{"A payment waits too, and whoever asked cannot approve it", (*story).pay},
	{"A decision counts once", (*story).replay},
	{"A large payment takes two people", (*story).payTogether},
	{"An order ships while its cancellation waits", (*story).shipMeanwhile},
	{"An approver lowers an amount, and the agent is told", (*story).amend},
	{"Three payments take one decision, which leaves one out", (*story).plan},
	{"Every step is in the audit log", (*story).audit},
	{"The log proves itself", (*story).verify},
}

const (
	theOrder   = `{"order_id":"A-17"}`
	thePayment = `{"beneficiary":"Supplier","amount_cents":48000,"currency":"EUR","invoice_id":"INV-7"}`
)

func (s *story) read(ctx context.Context) error {
	result, err := s.call(ctx, "get_order", theOrder)
	if err != nil {
		return err
	}
	var o order
	if result.IsError || result.Intent != nil || json.Unmarshal(result.Value, &o) != nil {
		return fmt.Errorf("the read did not pass: %s", inert.Text(result.Text))
	}
	s.trail = append(s.trail, mark{event: string(entry.Called), status: intent.Succeeded, by: agent.Subject})
	return s.claim(o.Status == "open", "nodgate", "order %s is %s, for %s", o.ID, o.Status, money(o.TotalCents, o.Currency))
}

func (s *story) cancel(ctx context.Context) error {
	in, err := s.request(ctx, "cancel_order", theOrder)
	if err != nil {
		return err
	}
	if err := s.orderIs(ctx, "A-17", "open"); err != nil {
		return err
	}
	ran, err := s.decide(ctx, in)
	if err != nil {
		return err
	}
	if !ran {
		return s.orderIs(ctx, "A-17", "open")
	}
	return s.orderIs(ctx, "A-17", "cancelled")
}

func (s *story) pay(ctx context.Context) (err error) {
	if s.payment, err = s.request(ctx, "send_payment", thePayment); err != nil {
		return err
	}
	s.say(agent.Label, "approves its own call")
	if err := s.refuse(ctx, agent, s.payment, intent.CodeNotAPerson); err != nil {
		return err
	}
	s.say(requester.Label, "approves their own agent's call, holding an approver's roles")
	if err := s.refuse(ctx, requester, s.payment, intent.CodeSelfApproval); err != nil {
		return err
	}
	if s.paid, err = s.decide(ctx, s.payment); err != nil {
		return err
	}
	if s.paid {
		s.payments = append(s.payments, 48000)
	}
	return s.paymentsAreRight(ctx)
}

func (s *story) replay(ctx context.Context) error {
	if s.paid {
		s.say(approver.Label, "sends the same approval of %s again", s.payment.ID.Short())
	} else {
		s.say(approver.Label, "sends an approval of %s, after the denial", s.payment.ID.Short())
	}
	if err := s.refuse(ctx, approver, s.payment, intent.CodeWrongStatus); err != nil {
		return err
	}
	return s.paymentsAreRight(ctx)
}

func (s *story) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Reads and refusals are written in batches, so the last of them may be a moment away.
	tail, err := s.as(auditor).AuditTail(ctx, 1000)
	entries := tail.Entries
	for err == nil && len(entries) < len(s.trail) {
		tail, err = s.as(auditor).AuditAfter(ctx, tail.Next)
		entries = append(entries, tail.Entries...)
	}
	if err != nil {
		return fmt.Errorf("the audit log has %d of %d entries: %w", len(entries), len(s.trail), err)
	}
	slices.SortStableFunc(entries, func(a, b entry.Entry) int { return a.Time.Compare(b.Time) })
	// The time is left out: it is all the last few seconds.
	rows, missing := [][]string{view.AuditHeader[1:]}, slices.Clone(s.trail)
	for _, logged := range entries {
		i := slices.Index(missing, markOf(logged))
		if i < 0 {
			return fmt.Errorf("the audit log has an entry for nothing that happened: %+v", markOf(logged))
		}
		rows, missing = append(rows, view.AuditRow(logged)[1:]), slices.Delete(missing, i, i+1)
	}
	_, err = fmt.Fprint(s.Out, view.Columns(indent, rows))
	return err
}

func (s *story) orderIs(ctx context.Context, id, status string) error {
	o, err := askShop[order](ctx, s.stack, http.MethodGet, "/orders/"+id)
	if err != nil {
		return err
	}
	return s.claim(o.Status == status, "shop", "order %s is %s", o.ID, o.Status)
}

func (s *story) paymentsAreRight(ctx context.Context) error {
	books, err := askShop[struct {
		Payments []struct {
			AmountCents int `json:"amount_cents"`
		} `json:"payments"`
	}](ctx, s.stack, http.MethodGet, "/payments")
	if err != nil {
		return err
	}
	var amounts []int
	total := 0
	for _, payment := range books.Payments {
		amounts, total = append(amounts, payment.AmountCents), total+payment.AmountCents
	}
	return s.claim(slices.Equal(amounts, s.payments), "shop", "has made %s, %s in all", english.Plural(len(amounts), "payment", ""), money(total, "EUR"))
}

func money(cents int, currency string) string {
	return fmt.Sprintf("%d.%02d %s", cents/100, cents%100, currency)
}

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
	if _, err := askShop[order](ctx, s.stack, http.MethodPost, "/orders/A-18/ship"); err != nil {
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
	return s.orderIs(ctx, "A-18", "shipped")
}

// approveAs has a sample approver say yes, which has to leave the intent with the status.
func (s *story) approveAs(ctx context.Context, who Identity, in api.Intent, status intent.Status) (api.Intent, error) {
	s.say(who.Label, "approves %s", in.ID.Short())
	s.trail = append(s.trail, mark{event: string(intent.EventDecided), status: status, intent: in.ID, by: who.Subject})
	return s.as(who).Decide(ctx, in.Handle, intent.Approve, "")
}

// verify does what nodgate audit export and verify do, and then again with one word changed.
func (s *story) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key, err := s.as(auditor).AuditKey(ctx)
	if err != nil {
		return err
	}
	keys, err := proof.ParseKeys(key)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := s.as(auditor).AuditExport(ctx, "", &file); err != nil {
		return err
	}
	edited := bytes.Replace(file.Bytes(), []byte(`"subject":"`+agent.Subject), []byte(`"subject":"nobody`), 1)
	export, err := keys.VerifyExport(&file, nil)
	if err != nil {
		return fmt.Errorf("the audit log does not verify: %w", err)
	}
	_, found := keys.VerifyExport(bytes.NewReader(edited), nil)
	if found == nil {
		return errors.New("an edited export verifies")
	}
	_, err = fmt.Fprintf(s.Out, "%sAn export verifies offline: %d entries under a signed checkpoint.\n%sA copy with one name changed does not: %v.\n",
		indent, export.Size, indent, found)
	return err
}
