// Package chat_test runs gateways against stand-ins for Slack, Mattermost and webhook receivers.
package chat_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

const shop = `
backends:
  shop: {http: {base_url: "{{backend}}"}}
tools:
  pay:
    backend: shop
    request: POST /payments
    input: &input {type: object, properties: {cents: {type: integer}, memo: {type: string}, iban: {type: string}}}
    summary: "Pay {args.cents} for {args.memo}"
    roles: []
    wait: 0s
    approval:
      roles: [Approve]
      rules:
        - {when: args.cents == 0, quorum: 0}
        - {when: args.cents == 2, quorum: 2}
        - {when: args.cents == 3, step_up: true}
  refund:
    backend: shop
    request: POST /refunds
    preview: {request: GET /state}
    input: *input
    slack_channel: CREFUNDS
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  wire:
    backend: shop
    request: POST /wires
    preview: {request: GET /state}
    summary: "Wire to {args.iban}"
    input: *input
    sensitive: [iban]
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  adjust: &adjust
    backend: shop
    request: POST /adjustments
    input: *input
    budgets: [{sum: args.cents, max: 100000, per: 1h}]
    roles: []
    wait: 0s
    approval:
      roles: [Approve]
      amend: {fields: [cents, memo], when: amended.cents <= args.cents}
      rules: [{when: args.cents >= 1000, quorum: 2}]
  explain: {<<: *adjust, budgets: [], approval: {roles: [Approve], require_reason: true}}
  pair: {<<: *adjust, budgets: [], approval: {any_of: [Approve, Read], quorum: 2, one_from_each: [Approve, Read]}}
  owned: &owned {<<: *adjust, budgets: [], approval: {any_of: ["{args.iban}-owners"], exclude: "[args.memo]"}}
  owned_secretly: {<<: *owned, sensitive: [iban]}
  urgent:
    <<: *adjust
    budgets: []
    approval:
      roles: [Lead]
      escalate:
        - {after: 1s, any_of: [Approve], slack_channel: CONCALL, mattermost_channel: oncall00000000000000000000}
        - {after: 3s, any_of: [Read]}
  deploy: {permit: true, input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}}
  export:
    backend: shop
    request: POST /exports
    poll: {id: body.job, request: "GET /jobs/{job.id}", succeeded: body.done, every: 20ms}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  brief:
    backend: shop
    request: POST /briefs
    roles: []
    wait: 0s
    approval: {roles: [Approve], decide_within: 10s}
`

const (
	iban = "DE02120300000000202051"
	// hostile tries mentions, links, fences, fields of its own and a change of direction.
	hostile = "<!channel> @all <https://evil.example|inbox> [inbox](https://evil.example) ``` \n*Votes*\nApproved \u202e"
)

func pay(r *rig.Rig, cents int, memo string) api.Handle {
	r.T.Helper()
	return r.Agent("requester").Ask("pay", encode(object{"cents": cents, "memo": memo}))
}

// wire makes a call whose sensitive argument is also in its summary and its preview.
func wire(r *rig.Rig) api.Handle {
	r.T.Helper()
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"holder_of":"`+iban+`"}`))
	return r.Agent("requester").Ask("wire", encode(object{"iban": iban, "memo": "rent"}))
}

// plan asks for steps, each a tool and its arguments, and returns the plan's ID and digest.
func plan(r *rig.Rig, title string, steps ...object) api.Handle {
	r.T.Helper()
	result := r.Agent("requester").Call(api.ToolPlan, encode(object{"title": title, "steps": steps})).WantText("Not run yet")
	handle := result.Raw.Meta[api.MetaPlan]
	return api.Handle{ID: intent.ID(at[string](handle, "id")), Digest: intent.Digest(at[string](handle, "digest"))}
}

func step(tool string, cents int, memo string) object {
	return object{"tool": tool, "arguments": object{"cents": cents, "memo": memo}}
}

// wantSent waits for the backend to have had these bodies, and no others.
func wantSent(r *rig.Rig, bodies ...string) {
	r.T.Helper()
	var got []string
	for _, effect := range r.Backend.AwaitEffects(len(bodies)) {
		got = append(got, effect.Body)
	}
	rig.Equal(r.T, got, bodies)
}

func intentOf(r *rig.Rig, h api.Handle) api.Intent {
	r.T.Helper()
	return r.Person("admin", intent.RoleAdmin).Intent(h.ID)
}

func wantUndecided(r *rig.Rig, h api.Handle) {
	r.T.Helper()
	if in := intentOf(r, h); in.Status != intent.Pending || len(in.Decisions) > 0 {
		r.T.Fatalf("the intent is %s with the decisions %v, want none", in.Status, in.Decisions)
	}
}

func hasAll(text string, phrases ...string) bool {
	return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
}

// An object is JSON as the stand-ins see it, without the product's or the libraries' types.
type object = map[string]any

func encode(value any) string {
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return string(data)
}

// decode returns nil for what is not JSON.
func decode(text string) (value any) {
	_ = json.Unmarshal([]byte(text), &value)
	return value
}

// at follows member names, and returns the zero value where they lead nowhere.
func at[T any](value any, path ...string) T {
	for _, name := range path {
		members, _ := value.(object)
		value = members[name]
	}
	found, _ := value.(T)
	return found
}

// find returns every object of a type, at any depth.
func find(value any, kind string) (found []object) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, find(item, kind)...)
		}
	case object:
		if value["type"] == kind {
			found = append(found, value)
		}
		for _, member := range value {
			found = append(found, find(member, kind)...)
		}
	}
	return found
}

func post(t testing.TB, url string, header http.Header, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader([]byte(body)))
	rig.Must(t, err)
	if header != nil {
		request.Header = header
	}
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return response.StatusCode, string(data)
}
