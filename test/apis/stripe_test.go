package apis_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// stripeMock starts Stripe's own mock, which refuses what its OpenAPI specification does not allow.
func stripeMock(t *testing.T) http.HandlerFunc {
	path := rig.Installed(t, "stripe-mock", "stripe-mock")
	cmd := exec.CommandContext(t.Context(), path, "-http-addr", "127.0.0.1:0", "-https-addr", "127.0.0.1:0", "-strict-version-check")
	output, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address, found := strings.CutPrefix(lines.Text(), "Listening for HTTP at address: "); found {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address}).ServeHTTP
		}
	}
	t.Fatal("stripe-mock did not start")
	return nil
}

// partlyCaptured changes the mock's one charge, which is for 1.00 USD and has not been captured.
func partlyCaptured(mock http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		mock(answer, r)
		rig.Reply(answer.Code, regexp.MustCompile(`"amount_captured": ?0`).ReplaceAllString(answer.Body.String(), `"amount_captured":80`))(w, r)
	}
}

func startStripe(t *testing.T) (recipe, *rig.Agent, *rig.User) {
	r := prepare(t, "stripe")
	write(t, r.Dir, "stripe.key", "sk_test_123\n")
	r.start(map[string]string{"STRIPE_URL": r.Backend.URL})
	return r, r.agent("Refunds.Request"), r.person("approver", "Refunds.Approve")
}

func TestStripeRefundAgainstStripeMock(t *testing.T) {
	t.Parallel()
	mock := stripeMock(t)
	r, agent, approver := startStripe(t)

	r.Backend.Handle(mock)
	ask(agent, "refund_charge", `{"charge":"ch_1","amount":1}`).WantRefusal(intent.CodeRule, "more than is left")
	mock = partlyCaptured(mock)
	r.Backend.Handle(mock)
	ask(agent, "refund_charge", `{"charge":"ch_1","amount":81}`).WantRefusal(intent.CodeRule, "more than is left")
	pending := ask(agent, "refund_charge", `{"charge":"ch_1","amount":60,"reason":"duplicate"}`).Want(intent.Pending, "Refund 0.60 USD of 0.80 USD captured")
	rig.Lacks(t, pending.Text, "billing")

	// The second look at the charge passes, and the first answer to the refund is lost.
	r.Backend.Handle(mock, rig.Drop, mock)
	approver.Approve(pending.Handle)
	done := agent.Await(pending.ID).Want(intent.Succeeded, `{"amount":60,"currency":"usd","id":"re_`)
	rig.Lacks(t, done.Text, "destination_details")
	for _, sent := range r.Backend.WantEffects(2) {
		rig.Equal(t, sent.Body, "amount=60&charge=ch_1&metadata%5Bnodgate_intent%5D="+string(pending.ID)+"&metadata%5Brequested_by%5D=requester&reason=duplicate")
		rig.Equal(t, sent.Header.Get("Idempotency-Key"), string(pending.ID))
	}

	// A key that the mock refuses shows that it does check, and that the file is read again.
	write(t, r.Dir, "stripe.key", "revoked")
	ask(agent, "refund_charge", `{"charge":"ch_2","amount":1}`).WantRefusal(intent.CodeNoPreview, "401")
}

// stripe-mock keeps no state and has one charge, so budgets and failures take a stand-in.
func TestStripeBudgetsAndFailures(t *testing.T) {
	t.Parallel()
	r, agent, approver := startStripe(t)
	refunds := rig.NewBackend(t)
	proxy, _ := url.Parse(refunds.URL)
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		if currency, found := strings.CutPrefix(request.URL.Path, "/v1/charges/ch_"); found {
			_, _ = fmt.Fprintf(w, `{"amount":500000,"amount_captured":500000,"amount_refunded":0,"currency":%q,"status":"succeeded"}`, currency)
			return
		}
		httputil.NewSingleHostReverseProxy(proxy).ServeHTTP(w, request)
	})
	refund := func(arguments string, answers ...http.HandlerFunc) rig.Result {
		refunds.Handle(answers...)
		return run(agent, "refund_charge", arguments, approver)
	}
	made := ok(`{"object":"refund","id":"re_1","status":"pending","amount":1,"currency":"usd"}`)

	refund(`{"charge":"ch_usd","amount":90000}`, rig.Reply(400, `{"error":{"code":"charge_disputed","message":"private"}}`)).Want(intent.Failed, "refund: charge_disputed.")
	refund(`{"charge":"ch_usd","amount":90001}`, rig.Reply(400, `{}`, "Stripe-Should-Retry", "true"), made).Want(intent.Succeeded, "pending")
	ask(agent, "refund_charge", `{"charge":"ch_usd","amount":10000}`).WantRefusal(intent.CodeOverBudget)
	refund(`{"charge":"ch_eur","amount":90000}`, made).Want(intent.Succeeded)
	ask(agent, "refund_charge", `{"charge":"ch_jpy","amount":1}`).WantRefusal(intent.CodeRule)

	broken := refund(`{"charge":"ch_gbp","amount":5}`, rig.Reply(500, `{}`, "Stripe-Should-Retry", "false")).Want(intent.Unknown)
	refunds.Handle(ok(`{"data":[{"status":"succeeded","metadata":{}},{"status":"succeeded","metadata":{"nodgate_intent":"` + string(broken.ID) + `"}}]}`))
	settled(agent, broken.ID).Want(intent.Succeeded)
	refunds.WantEffects(5)
}
