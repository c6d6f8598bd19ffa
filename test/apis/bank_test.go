package apis_test

import (
	"crypto/tls"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestBankWire(t *testing.T) {
	t.Parallel()
	r, ca := prepare(t, "bank"), newAuthority(t)
	write(t, r.Dir, "bank-ca.pem", ca.pem)
	ca.issueClient(r.Dir)
	r.start(map[string]string{"BANK_URL": ca.front(r.Backend, tls.VersionTLS13)})
	agent, first, second := r.agent("Payments.Send"), r.person("first", "Payments.Approve"), r.person("second", "Payments.Approve")
	wire := func(invoice, creditor string) string {
		return `{"invoice_id":"` + invoice + `","creditor":"` + creditor + `","iban":"DE00123456781234567890","amount_cents":12000,"justification":"Due today."}`
	}

	r.Backend.Handle(rig.Reply(201, `{"id":"w1","state":"rejected","reason_code":"AC04"}`))
	run(agent, "send_wire", wire("INV-1", "Supplier"), first, second).Want(intent.Failed, "AC04")

	// The bank books the second try, and its answer is lost.
	r.Backend.Handle(rig.Drop, ok(`{"wires":[]}`))
	pending := ask(agent, "send_wire", wire("INV-1", "Supplier Ltd")).Want(intent.Pending, "Wire 120.00 EUR to Supplier Ltd", "Due today.")
	rig.Equal(t, first.Approve(pending.Handle).Status, intent.Pending)
	second.Approve(pending.Handle)
	agent.Await(pending.ID).Want(intent.Unknown)
	ask(agent, "send_wire", wire("inv-1", "The supplier")).WantRefusal(intent.CodeDuplicate)

	id := string(pending.ID)
	r.Backend.Handle(ok(`{"wires":[]}`), ok(`{"wires":[{"reference":"`+id+`","state":"booked","balance":5}]}`))
	rig.Lacks(t, settled(agent, pending.ID).Want(intent.Succeeded).Text, "balance")
	ask(agent, "send_wire", wire("INV-1", "The supplier")).WantRefusal(intent.CodeDuplicate)
	rig.Equal(t, r.Backend.WantEffects(2)[1].Body, `{"reference":"`+id+`","debtor_account":"operating","creditor":{"name":"Supplier Ltd","iban":"DE00123456781234567890"},`+
		`"amount":{"minor_units":12000,"currency":"EUR"},"remittance":"INV-1"}`)
	requests := r.Backend.Requests()
	rig.Equal(t, requests[len(requests)-1].URI, "/wires?reference="+id)
}
