package canary_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const hashed = `
backends: {shop: {http: {base_url: "{{backend}}"}}}
tools:
  read: {backend: shop, request: GET /, input: &input {type: object, properties: {text: {type: string}}}, roles: [], approval: none}
  audited: {backend: shop, request: GET /, input: *input, roles: [], approval: none, audit_fields: [text]}
  write:
    backend: shop
    request: POST /
    summary: Write {args.text}
    preview: {request: GET /}
    input: *input
    roles: []
    wait: 0s
    unique: {key: args.text, for: 1h}
    budgets: [{max: 10, per: 1h}]
    approval: {roles: [Approve], max_allow: 1h}
`

// token matches what could be a hash, in hexadecimal, base32 or base64.
var token = regexp.MustCompile(`[A-Za-z0-9+/]{12,}`)

// searchTerms matches the checksums of the entries that stand beside them in the clear. Timing decides how they are grouped.
var searchTerms = regexp.MustCompile(`"terms":"[^"]*"`)

// An unsalted hash, however it is made, is the same in two gateways that are told the same, and differs in one that is not.
func TestNothingThatIsStoredLetsAGuessBeTestedWithoutAKey(t *testing.T) {
	t.Parallel()
	shared := rig.Prepare(t, hashed)
	control := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	storedFor := func(text string) map[string]bool {
		r := rig.Prepare(t, hashed)
		r.Provider, r.Backend = shared.Provider, shared.Backend
		r.StartNATS()
		r.Node = r.Start()
		r.Backend.Handle(rig.Reply(http.StatusOK, `{"state":"`+text+`"}`))
		agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
		args := func(use string) string { return `{"text":"` + text + use + `"}` }
		agent.Call("read", args(""))
		agent.Call("audited", `{"text":"`+control(text)+`"}`)
		for verdict, meta := range map[intent.Verdict]mcp.Meta{intent.Approve: nil, intent.Deny: {"nodgate/idempotency_key": text}} {
			asked := agent.CallWith("write", args(string(verdict)), meta).Want(intent.Pending)
			rig.As[api.Intent](approver.Decide(asked.Handle, verdict, text))
			agent.Await(asked.ID)
		}
		rig.As[struct{}](approver.Do(http.MethodPost, "/v1/grants", api.GrantRequest{Tool: "write", Subject: "requester", Arguments: jsontext.Value(args("granted")), Reason: text}))
		granted := agent.Await(agent.Call("write", args("granted")).ID).Want(intent.Succeeded)
		rig.As[struct{}](approver.Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "write", Subject: "requester", When: `args.text == "` + text + `"`, For: "1h"}))
		rig.As[api.Halted](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "read", Reason: text}))
		r.Audit()
		r.Stop()
		stored, tokens := raw(t, r), map[string]bool{}
		for _, found := range token.FindAllString(searchTerms.ReplaceAllString(stored, ""), -1) {
			tokens[found] = true
		}

		// A salt that is stored beside its hash hides nothing, so each word is tried as one.
		definition := regexp.MustCompile(`"definition":"(\w+)"`).FindStringSubmatch(stored)[1]
		call := intent.Call{
			Caller: intent.Principal{Tenant: rig.Tenant, Subject: "requester"}, Tool: "write", Definition: definition,
			Arguments: jsontext.Value(args("granted")), Preview: jsontext.Value(`{"state":"` + text + `"}`),
		}
		for _, salt := range slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`[\w-]{8,}`).FindAllString(stored, -1)))) {
			opening := (&intent.Request{Call: call, Salt: salt}).Opening()
			if tokens[call.Fingerprint(salt)] || tokens[opening.Salt] {
				t.Errorf("with the stored salt %s, a guess at intent %s can be tested", salt, granted.ID)
			}
		}
		return tokens
	}
	// What only timing stored can look like such a hash once, but not time after time.
	first := storedFor("alpha")
	for round := 0; round < 4 && len(first) > 1; round++ {
		same, other := storedFor("alpha"), storedFor("omega")
		maps.DeleteFunc(first, func(found string, _ bool) bool { return !same[found] || other[found] })
	}
	rig.Equal(t, slices.Sorted(maps.Keys(first)), []string{control("alpha")})
}
