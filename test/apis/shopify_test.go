package apis_test

import (
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestShopifyCancellation(t *testing.T) {
	t.Parallel()
	order := func(cancelledAt string) http.HandlerFunc {
		return ok(`{"data":{"order":{"name":"#1001","cancelledAt":` + cancelledAt + `,"displayFulfillmentStatus":"UNFULFILLED",
			"totalPriceSet":{"shopMoney":{"amount":"120.0","currencyCode":"EUR"}}}},"extensions":{"cost":{"actualQueryCost":1}}}`)
	}
	cancellation := func(job, errors string) http.HandlerFunc {
		return ok(`{"data":{"orderCancel":{"job":` + job + `,"orderCancelUserErrors":` + errors + `}}}`)
	}
	open, throttled := order("null"), ok(`{"errors":[{"message":"Throttled","extensions":{"code":"THROTTLED"}}]}`)
	r := prepare(t, "shopify")
	write(t, r.Dir, "shopify.key", "shpss_1")
	r.start(map[string]string{"SHOPIFY_URL": r.Backend.URL, "SHOPIFY_CLIENT_ID": "app"})
	agent, approver := r.agent("Orders.Cancel"), r.person("approver", "Orders.Approve")
	cancel := func(id string, answers ...http.HandlerFunc) rig.Result {
		r.Backend.Handle(answers...)
		return run(agent, "cancel_order", `{"order_id":"`+id+`"}`, approver)
	}

	token := rig.Reply(http.StatusOK, `{"access_token":"shpat_1","scope":"write_orders","expires_in":86399}`, "Content-Type", "application/json")
	r.Backend.Handle(token, ok(`{"data":{"order":null}}`))
	ask(agent, "cancel_order", `{"order_id":"1"}`).WantRefusal(intent.CodeNoPreview, "no such order")
	asked := r.Backend.Requests()[0]
	rig.Equal(t, asked.URI+" "+asked.Body, "/admin/oauth/access_token client_id=app&client_secret=shpss_1&grant_type=client_credentials")
	r.Backend.Handle(throttled)
	ask(agent, "cancel_order", `{"order_id":"1"}`).WantRefusal(intent.CodeNoPreview, "throttling")

	done := cancel("2", open, open, throttled, open, cancellation(`{"id":"gid://shopify/Job/1","done":true}`, `[]`)).Want(intent.Succeeded, "Job/1")
	rig.Equal(t, approver.Intent(done.ID).Summary, "Cancel and refund order #1001, 120.0 EUR")
	sent := r.Backend.WantEffects(2)
	var body struct {
		Query     string            `json:"query"`
		Variables map[string]string `json:"variables"`
	}
	rig.Must(t, json.Unmarshal([]byte(sent[1].Body), &body))
	rig.Contains(t, body.Query, "mutation Cancel($id: ID!, $note: String) {")
	rig.Equal(t, body.Variables, map[string]string{"id": "gid://shopify/Order/2", "note": "nodgate intent " + string(done.ID)})
	rig.Equal(t, sent[1].URI+" "+sent[1].Header.Get("X-Shopify-Access-Token"), "/admin/api/2026-07/graphql.json shpat_1")

	cancel("3", open, open, cancellation(`null`, `[{"code":"INVALID"}]`)).Want(intent.Failed, "refused to cancel the order: INVALID.")
	cancel("4", open, open, ok(`{"data":{"orderCancel":null},"errors":[{"extensions":{"code":"ACCESS_DENIED"}}]}`)).Want(intent.Failed, "may not")
	cancel("41", open, open, ok(`{"data":null,"errors":[{"extensions":{"code":"ACCESS_DENIED"}}]}`)).Want(intent.Failed, "may not")

	queued := cancellation(`{"id":"gid://shopify/Job/2","done":false}`, `[]`)
	cancel("5", open, open, queued, throttled, order(`"2027-01-02T10:00:00Z"`)).Want(intent.Succeeded, "2027-01-02")

	cancel("6", open, open, ok(`{"errors":[{"extensions":{"code":"INTERNAL_SERVER_ERROR"}}]}`), open).Want(intent.Unknown)
	r.Backend.WantEffects(7)
}
