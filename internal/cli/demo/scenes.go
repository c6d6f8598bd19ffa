package demo

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

// scenes is the story, in order. A scene says nothing that it has not checked.
var scenes = []struct {
	title string
	play  func(*story, context.Context)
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

const theOrder = `{"order_id":"A-17"}`

func payment(beneficiary string, cents int, invoice string) string {
	return fmt.Sprintf(`{"beneficiary":%q,"amount_cents":%d,"currency":"EUR","invoice_id":%q}`, beneficiary, cents, invoice)
}

func (s *story) read(ctx context.Context) {
	result := s.call(ctx, "get_order", theOrder)
	var o order
	insist(!result.IsError && result.Intent == nil && json.Unmarshal(result.Value, &o) == nil, "the read did not pass: %s", result.Text)
	s.trail = append(s.trail, mark{event: string(entry.Called), status: intent.Succeeded, by: agent.Subject})
	s.claim(o.Status == "open", "nodgate", "order %s is %s, for %s", o.ID, o.Status, money(o.TotalCents, o.Currency))
}

func (s *story) cancel(ctx context.Context) {
	in := s.request(ctx, "cancel_order", theOrder)
	s.orderIs(ctx, "A-17", "open")
	if s.decide(ctx, in) {
		s.orderIs(ctx, "A-17", "cancelled")
	} else {
		s.orderIs(ctx, "A-17", "open")
	}
}

func (s *story) pay(ctx context.Context) {
	const cents = 48000
	s.payment = s.request(ctx, "send_payment", payment("Supplier", cents, "INV-7"))
	s.say(agent.Label, "approves its own call")
	s.refuse(ctx, agent, s.payment, intent.CodeNotAPerson)
	s.say(requester.Label, "approves their own agent's call, holding an approver's roles")
	s.refuse(ctx, requester, s.payment, intent.CodeSelfApproval)
	if s.decide(ctx, s.payment) {
		s.paid = append(s.paid, cents)
	}
	s.paymentsAreRight(ctx)
}

func (s *story) replay(ctx context.Context) {
	if len(s.paid) > 0 {
		s.say(approver.Label, "sends the same approval of %s again", s.payment.ID.Short())
	} else {
		s.say(approver.Label, "sends an approval of %s, after the denial", s.payment.ID.Short())
	}
	s.refuse(ctx, approver, s.payment, intent.CodeWrongStatus)
	s.paymentsAreRight(ctx)
}

func (s *story) payTogether(ctx context.Context) {
	const cents = 250000
	in := s.request(ctx, "send_payment", payment("Carrier", cents, "INV-8"))
	in = s.approveAs(ctx, approver2, in, intent.Pending)
	s.claim(in.Status == intent.Pending, "nodgate", "still waits: %d of %d approvals, under the rule %q", len(in.Decisions), in.Approval.Quorum, in.Approval.Rule)
	if s.decide(ctx, in) {
		s.paid = append(s.paid, cents)
	}
	s.paymentsAreRight(ctx)
}

func (s *story) shipMeanwhile(ctx context.Context) {
	in := s.request(ctx, "cancel_order", `{"order_id":"A-18"}`)
	must(askShop[order](ctx, s.stack, http.MethodPost, "/orders/A-18/ship"))
	s.say("warehouse", "ships order A-18")
	s.approveAs(ctx, approver2, in, intent.Approved)
	result := must(s.agent.Await(ctx, in.ID, patience))
	s.claim(result.Status() == intent.Refused, "nodgate", "%s", result.Text)
	s.expectRun(in.ID, intent.Refused, intent.CodePreviewChanged)
	s.orderIs(ctx, "A-18", "shipped")
}

func (s *story) amend(ctx context.Context) {
	const asked, paid = 90000, 60000
	in := s.request(ctx, "send_payment", payment("Printer", asked, "INV-9"))
	s.say(approver2.Label, "amends %s to %s", in.ID.Short(), money(paid, "EUR"))
	changed := must(s.as(approver2).Cast(ctx, api.Matter{Intent: in}, client.Vote{Verdict: intent.Amend, Arguments: jsontext.Value(payment("Printer", paid, "INV-9"))}))
	s.expect(intent.EventDecided, intent.Amended, in.ID, approver2)
	s.expect(intent.EventRequested, intent.Pending, changed.ID, agent)
	s.expectPayment(changed.ID, paid)

	result := must(s.agent.Await(ctx, in.ID, patience))
	told, _, _ := strings.Cut(result.Text, ". ")
	s.claim(result.Status() == intent.Succeeded && result.Intent.ID == changed.ID, "nodgate", "ran %s in its place, and told the agent: %s.", changed.ID.Short(), told)
	s.paymentsAreRight(ctx)
}

func (s *story) plan(ctx context.Context) {
	amounts := []int{70000, 80000, 95000}
	plan := s.requestPlan(ctx, amounts)
	s.say(approver2.Label, "approves the plan without step 2")
	must(s.as(approver2).Cast(ctx, plan.Matter(), client.Vote{Verdict: intent.Approve, LeaveOut: []intent.ID{plan.Steps[1].ID}}))
	s.expectPayment(plan.Steps[0].ID, amounts[0])
	s.expect(intent.EventDecided, intent.Denied, plan.Steps[1].ID, approver2)
	s.expectPayment(plan.Steps[2].ID, amounts[2])

	result := must(s.agent.Await(ctx, plan.ID, patience))
	s.claim(!result.IsError && strings.Contains(result.Text, "succeeded: 1, 3."), "nodgate", "ran steps 1 and 3, in order, and told the agent which")
	s.paymentsAreRight(ctx)
}

// requestPlan asks for a payment of each amount, and returns the plan as the approver sees it.
func (s *story) requestPlan(ctx context.Context, amounts []int) *api.Plan {
	var steps []string
	for i, cents := range amounts {
		steps = append(steps, `{"tool":"send_payment","arguments":`+payment("Printer", cents, fmt.Sprint("INV-", 10+i))+`}`)
	}
	s.say(agent.Label, "%s, with %d payments", api.ToolPlan, len(steps))
	arguments := jsontext.Value(`{"title":"Pay the printer","steps":[` + strings.Join(steps, ",") + `]}`)
	must(s.agent.Call(ctx, client.Call{Tool: api.ToolPlan, Arguments: arguments, Wait: new(time.Duration(0))}))
	waiting := must(s.as(approver2).Matters(ctx, client.Filter{Status: intent.Pending}, 1)).Matters
	insist(len(waiting) == 1 && waiting[0].Plan != nil, "no plan waits")
	plan := waiting[0].Plan
	insist(len(plan.Steps) == len(steps) && len(plan.Totals) == 1, "the plan has %d steps and %d totals", len(plan.Steps), len(plan.Totals))
	s.say("nodgate", "not run yet: plan %s waits for approval, with a total of %s in %s", plan.ID.Short(), plan.Totals[0].Amount, plan.Totals[0].Sum)
	for i, step := range plan.Steps {
		s.expect(intent.EventRequested, intent.Pending, step.ID, agent)
		s.say("", "step %d: %s", i+1, step.Summary)
	}
	return plan
}

func (s *story) audit(ctx context.Context) {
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
		check(fmt.Errorf("the audit log has %d of %d entries: %w", len(entries), len(s.trail), err))
	}
	slices.SortStableFunc(entries, func(a, b entry.Entry) int { return a.Time.Compare(b.Time) })
	// The time is left out: it is all the last few seconds.
	rows, missing := [][]string{view.AuditHeader[1:]}, slices.Clone(s.trail)
	for _, logged := range entries {
		i := slices.Index(missing, markOf(logged))
		insist(i >= 0, "the audit log has an entry for nothing that happened: %+v", markOf(logged))
		rows, missing = append(rows, view.AuditRow(logged)[1:]), slices.Delete(missing, i, i+1)
	}
	must(fmt.Fprint(s.Out, view.Columns(indent, rows)))
}

// verify does what nodgate audit export and verify do, and then again with one word changed.
func (s *story) verify(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	keys := must(proof.ParseKeys(must(s.as(auditor).AuditKey(ctx))))
	var file bytes.Buffer
	check(s.as(auditor).AuditExport(ctx, "", &file))
	edited := bytes.Replace(file.Bytes(), []byte(`"subject":"`+agent.Subject), []byte(`"subject":"nobody`), 1)
	export, err := keys.VerifyExport(&file, nil)
	insist(err == nil, "the audit log does not verify: %v", err)
	_, err = keys.VerifyExport(bytes.NewReader(edited), nil)
	insist(err != nil, "an edited export verifies")
	must(fmt.Fprintf(s.Out, "%sAn export verifies offline: %d entries under a signed checkpoint.\n%sA copy with one name changed does not: %v.\n",
		indent, export.Size, indent, err))
}

func (s *story) orderIs(ctx context.Context, id, status string) {
	o := must(askShop[order](ctx, s.stack, http.MethodGet, "/orders/"+id))
	s.claim(o.Status == status, "shop", "order %s is %s", o.ID, o.Status)
}

func (s *story) paymentsAreRight(ctx context.Context) {
	books := must(askShop[struct {
		Payments []struct {
			AmountCents int `json:"amount_cents"`
		} `json:"payments"`
	}](ctx, s.stack, http.MethodGet, "/payments"))
	var amounts []int
	total := 0
	for _, payment := range books.Payments {
		amounts, total = append(amounts, payment.AmountCents), total+payment.AmountCents
	}
	s.claim(slices.Equal(amounts, s.paid), "shop", "has made %s, %s in all", english.Plural(len(amounts), "payment", ""), money(total, "EUR"))
}

func money(cents int, currency string) string {
	return fmt.Sprintf("%d.%02d %s", cents/100, cents%100, currency)
}
