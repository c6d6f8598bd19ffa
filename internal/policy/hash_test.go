package policy_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listed gives every upstream the tools read and write.
func listed(p *policy.Policy) catalog.Catalog {
	tools, entries := map[string]jsontext.Value{}, catalog.Catalog{}
	for _, name := range []string{"read", "write"} {
		tools[name] = jsontext.Value(`{"name":"` + name + `","inputSchema":{"type":"object","properties":{"path":{"type":"string"}}}}`)
	}
	for _, backend := range p.Upstreams() {
		entries[backend.Name] = catalog.Entry{Listing: catalog.Listing{Identity: backend.Identity, Tools: tools}, First: tools}
	}
	return entries
}

// The values are those of the first release. If one changes, an upgrade refuses waiting calls, voids allowances or frees budgets.
func TestStoredHashesNeverChange(t *testing.T) {
	t.Parallel()
	p := must(policy.Compile(must(config.Load("testdata/hashed.yaml"))))
	p = must(p.With(listed(p)))
	got := fmt.Sprintf("policy %s\nretention %s\n", p.Version, p.Retention.Version())
	for _, tool := range p.Tools() {
		got += fmt.Sprintf("%s definition %s version %s backend %s\n", tool.Name, tool.Definition, tool.Version, tool.Call.Backend.Identity)
	}
	call := intent.Call{Caller: intent.Principal{Tenant: "acme", Subject: "Ann"}, Tool: "most", Arguments: []byte(`{"amount":1,"to":" INV-7"}`)}
	for _, charge := range must(p.Tool("most").Charges(call)) {
		got += "account " + charge.Account + "\n"
	}
	want := strings.ReplaceAll(string(must(os.ReadFile("testdata/hashed.txt"))), "\r\n", "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-released +now:\n%s", diff)
	}
}

// A field that changes what a call does has to void the decisions made before it changed. The others must not.
func TestEveryFieldIsInTheDefinitionOrLeftOutOnPurpose(t *testing.T) {
	t.Parallel()
	for section, fields := range map[reflect.Type]struct{ in, out string }{
		reflect.TypeFor[config.Tool](): {"Description Backend Operation Permit Input Unsent Result", "Unlisted Annotations ToolPolicy"},
		reflect.TypeFor[config.ToolPolicy](): {
			"Summary Preview",
			"Owner Roles Was Wait Approval Budgets Unique Reconcile Poll RateLimit AuditFields Concurrency Limits Retention Sensitive SlackChannel MattermostChannel",
		},
		reflect.TypeFor[config.Operation]():     {"Request Encoding ContentType Styles Query Headers Body Outcome", ""},
		reflect.TypeFor[config.OutcomeRule]():   {"When Is Message", ""},
		reflect.TypeFor[config.Result]():        {"Fields Schema", ""},
		reflect.TypeFor[config.Preview]():       {"Operation ToolCall BindError Fields Show IfMatch Absent Compute", "Optional"},
		reflect.TypeFor[config.ToolCall]():      {"Tool Arguments", ""},
		reflect.TypeFor[config.Backend]():       {"HTTP MCP Exposure", "Concurrency Breaker"},
		reflect.TypeFor[endpoint.HTTPBackend](): {"BaseURL Idempotent Headers IdempotencyHeader OAuth Azure AsCaller TokenHeader TLS", "Timeout RetryFor"},
		reflect.TypeFor[endpoint.OAuth]():       {"TokenURL ClientID SecretIn Scopes Params", "ClientSecret"},
		reflect.TypeFor[endpoint.Azure]():       {"Identity Scope ClientID", ""},
		reflect.TypeFor[endpoint.ClientTLS]():   {"CA Cert Key", ""},
		reflect.TypeFor[endpoint.MCPBackend]():  {"Command Env URL Headers AsCaller PerProject", "Dir Interactive Timeout Shared MaxSessions CloseIdle"},
		reflect.TypeFor[config.Exposure]():      {"Prefix", "Expose Resources Prompts"},
		reflect.TypeFor[config.ExposeRule]():    {"", "Match ErrorMeans ToolPolicy roomy"},
	} {
		for field := range section.Fields() {
			if !slices.Contains(strings.Fields(fields.in+" "+fields.out), field.Name) {
				t.Errorf("%s.%s is new. If it changes what a call does, add it to Definition or Identity, only where it is set. Then list it here.", section, field.Name)
			}
		}
	}
}
