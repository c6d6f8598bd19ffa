package fuzz_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// paid takes a call all the way, and returns when that is in the audit log.
func paid(r *rig.Rig) intent.ID {
	agent := r.Agent("requester", "Ask")
	h := agent.Ask("send_payment", `{"amount_cents":1}`)
	r.Person("approver", "Approve").Approve(h)
	agent.Await(h.ID).Want(intent.Succeeded)
	r.Audit()
	return h.ID
}

// answered fails the test if the gateway blames itself for a request, or drops it.
func answered(t *testing.T, method, target, body string, header http.Header) {
	request, err := http.NewRequestWithContext(t.Context(), method, target, strings.NewReader(body))
	rig.Must(t, err)
	request.Header = header
	response, err := http.DefaultTransport.RoundTrip(request)
	rig.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusInternalServerError {
		t.Errorf("%s got %d: %s", target, response.StatusCode, answer)
	}
}

func FuzzCursorsAndFilters(f *testing.F) {
	r := rig.New(f, rig.Shop)
	id := paid(r)
	header := http.Header{"Authorization": {"Bearer " + r.Person("auditor", intent.RoleAudit, "Approve").Token}}
	for _, seed := range []string{"l1", "f0", "f18446744073709551615", "1-0", "1-99", "0-0", "24h", "2026-03-01", "succeeded", string(id), id.Short(), "a.>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, prefix := range []string{
			"intents?cursor=", "intents?status=", "intents?limit=", "intents/", "audit/receipts/",
			"audit/entries?cursor=", "audit/entries?from=", "audit/entries?intent=", "audit/entries?principal=", "audit/export?origin=",
		} {
			answered(t, http.MethodGet, r.URL+"/v1/"+prefix+url.QueryEscape(text), "", header)
		}
	})
}

// The callbacks are signed, so that they get as far as the parsers. Both chat servers are the rig's backend.
func FuzzChatCallbacks(f *testing.F) {
	const secret = "signing-secret"
	r := rig.New(f, rig.Shop+`
slack: {bot_token: token, signing_secret: `+secret+`, api_url: "{{backend}}", team: T1, channel: C1, tenant: `+rig.Tenant+`, approvers: {U1: {subject: approver, roles: [Approve]}}}
mattermost: {url: "{{backend}}", bot_token: token, channel: abcdefghijklmnopqrstuvwxyz, tenant: `+rig.Tenant+`}
`)
	const who, ticket = `"team":{"id":"T1"},"user":{"id":"U1"}`, "k3x7q2mak3x7q2mak3x7q2mak3x7q2ma sha256:00"
	f.Add(`{"type":"block_actions",` + who + `,"channel":{"id":"C1"},"actions":[{"block_id":"b","action_id":"approve","value":"` + ticket + `"}]}`)
	f.Add(`{"type":"block_actions",` + who + `,"channel":{"id":"C1"},"actions":[{"block_id":"b","action_id":"deny","value":"k"}]}`)
	f.Add(`{"type":"block_actions",` + who + `,"actions":[null],"message":{"blocks":[null]}}`)
	f.Add(`{"type":"view_submission",` + who + `,"view":{"callback_id":"deny","private_metadata":"C1 ` + ticket + `","state":{"values":{}}}}`)
	f.Add(`{"user_id":"u","state":"{}","context":{"id":"a","verdict":"approve","proof":"00"},"submission":{"reason":"no"}}`)
	f.Fuzz(func(t *testing.T, payload string) {
		body, now, mac := "payload="+url.QueryEscape(payload), fmt.Sprint(time.Now().Unix()), hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte("v0:" + now + ":" + body))
		answered(t, http.MethodPost, r.URL+"/slack/interactions", body, http.Header{
			"Content-Type": {"application/x-www-form-urlencoded"}, "X-Slack-Request-Timestamp": {now}, "X-Slack-Signature": {"v0=" + hex.EncodeToString(mac.Sum(nil))},
		})
		for _, route := range []string{"actions", "dialogs"} {
			answered(t, http.MethodPost, r.URL+"/mattermost/"+route, payload, http.Header{"Content-Type": {"application/json"}})
		}
	})
}

// Every process folds every event, so one that made the fold panic would stop them all, at every start.
func FuzzStoredEvents(f *testing.F) {
	r := rig.Prepare(f, rig.Shop)
	r.StartNATS()
	r.Node = r.Start()
	paid(r)
	nc, err := nats.Connect(r.NATSURL)
	rig.Must(f, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	rig.Must(f, err)
	stream, err := js.Stream(f.Context(), "INTENTS")
	rig.Must(f, err)
	var stored [][]byte
	for next := uint64(1); len(stored) < 4; {
		msg, err := stream.GetMsg(f.Context(), next, jetstream.WithGetMsgSubject("nodgate.intent.>"))
		rig.Must(f, err)
		f.Add(uint8(len(stored)), msg.Data)
		stored, next = append(stored, msg.Data), msg.Sequence+1
	}
	for _, kind := range []string{"requested", "decided", "claimed", "answered", "answered_late", "resolved", "reconciled", "refused"} {
		f.Add(uint8(3), []byte(`{"type":"`+kind+`"}`))
	}
	f.Fuzz(func(t *testing.T, place uint8, record []byte) {
		var in *intent.Intent
		for i, data := range slices.Insert(slices.Clone(stored), int(place)%(len(stored)+1), record) {
			event := &intent.Event{Seq: uint64(i + 1)}
			if json.Unmarshal(data, event, jsonv1.FormatDurationAsNano(true)) != nil {
				continue
			}
			// An entry that could not be written would stop the audit log.
			if _, err := json.Marshal(entry.FromEvent(event)); err != nil {
				t.Fatalf("its audit entry cannot be written: %v", err)
			}
			next, err := intent.Start(event)
			if err != nil && in != nil {
				next, err = in.Apply(event)
			}
			if err != nil {
				continue
			}
			if in != nil && len(next.History) > 1 && in.Status.Final() && next.Status != in.Status {
				t.Fatalf("a %s intent became %s", in.Status, next.Status)
			}
			in = next
			api.NewIntent(in, in.Caller, "")
			in.Ending()
		}
	})
}

// A receipt that verifies says what was sealed.
func FuzzReceipt(f *testing.F) {
	r := rig.New(f, rig.Shop)
	auditor := r.Person("auditor", intent.RoleAudit)
	f.Add(auditor.Do(http.MethodGet, "/v1/audit/evidence/"+string(paid(r)), nil).Body)
	keys, err := proof.ParseKeys(string(auditor.Do(http.MethodGet, "/v1/audit/key", nil).Body))
	rig.Must(f, err)
	f.Fuzz(func(t *testing.T, file []byte) {
		receipt, err := proof.ParseReceipt(file)
		if err != nil {
			return
		}
		if entries, err := keys.VerifyReceipt(receipt); err == nil && (len(entries) != 4 || entries[3].Status != intent.Succeeded) {
			t.Errorf("a changed receipt verifies: %+v", entries)
		}
	})
}
