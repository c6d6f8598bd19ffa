package blackbox_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const openAPIFile = "../../schemas/openapi.yaml"

// closeObjects makes a member that the document does not describe an error.
func closeObjects(node any) {
	if object, ok := node.(map[string]any); ok {
		for _, child := range object {
			closeObjects(child)
		}
		if object["properties"] != nil {
			object["additionalProperties"] = false
		}
	}
}

// routesInSource finds the patterns that are given to a mux, which cannot list them. The mcp service has its own under /mcp.
func routesInSource(t *testing.T) (routes []string) {
	pattern := regexp.MustCompile(`(?:Handle(?:Func)?\((?:\w+, )?|\t)"([A-Z]+ )(?:/mcp)?(/v1/[^"]*|/\w+z)"`)
	for _, dir := range []string{"../../internal", "../../services"} {
		rig.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			for _, match := range pattern.FindAllStringSubmatch(string(source), -1) {
				routes = append(routes, match[1]+match[2])
			}
			return err
		}))
	}
	return slices.Compact(slices.Sorted(slices.Values(routes)))
}

// undescribed lists the members of a type that its schema lacks, so that one which no answer here has is not missed.
func undescribed(schema *jsonschema.Schema, of reflect.Type, within ...reflect.Type) (members []string) {
	switch {
	case slices.Contains(within, of):
	case schema.Ref != nil:
		return undescribed(schema.Ref, of, within...)
	case of.Kind() == reflect.Pointer:
		return undescribed(schema, of.Elem(), within...)
	case of.Kind() == reflect.Slice && schema.Items2020 != nil:
		return undescribed(schema.Items2020, of.Elem(), within...)
	case of.Kind() == reflect.Struct && schema.Properties != nil:
		for _, field := range reflect.VisibleFields(of) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if member := schema.Properties[name]; member != nil {
				members = append(members, undescribed(member, field.Type, append(within, of)...)...)
			} else if name != "" && name != "-" {
				members = append(members, of.String()+"."+name)
			}
		}
	}
	return members
}

func TestOpenAPIDescribesTheAPI(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(openAPIFile)
	rig.Must(t, err)
	var document map[string]any
	rig.Must(t, yaml.Unmarshal(text, &document))
	closeObjects(document)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	rig.Must(t, compiler.AddResource(openAPIFile, document))

	for _, value := range []any{
		api.IntentList{},
		api.Plan{},
		api.CallRequest{},
		api.DecisionRequest{},
		api.PlanDecisionRequest{},
		api.GrantRequest{},
		api.Inventory{},
		api.HaltRequest{},
		api.Halted{},
		api.HaltList{},
		api.Revoked{},
		api.AllowanceList{},
		api.CallReport{},
		api.Overview{},
		api.StoredCalls{},
	} {
		of := reflect.TypeOf(value)
		schema, err := compiler.Compile(openAPIFile + "#/components/schemas/" + of.Name())
		rig.Must(t, err)
		rig.Equal(t, undescribed(schema, of), nil)
	}
	statuses, err := compiler.Compile(openAPIFile + "#/components/schemas/Status")
	rig.Must(t, err)
	for _, status := range intent.Statuses {
		rig.Must(t, statuses.Validate(string(status)))
	}

	r := rig.New(t, tools+`  ruled: {<<: *pay, summary: Pay, preview: {request: GET /things, show: [n]},
    approval: {roles: [Approve], max_allow: 1h, rules: [{when: "true", one_from_each: [A, B]}]}}
  counted: {<<: *pay, input: {type: object, properties: {n: {type: integer}}}, budgets: [{sum: args.n, max: 100, per: 1h}],
    approval: {any_of: [Approve], quorum: 2, amend: {fields: [n]}, escalate: [{after: 10m, any_of: [Lead]}]}}
  permit: {permit: true, roles: [], approval: {roles: [Approve], quorum: 0}}
  ungated: {<<: *pay, approval: none}
`)
	r.Backend.Handle(rig.Reply(200, `{}`), rig.Reply(500, "detail"), rig.Reply(200, `{"n":1,"status":"open"}`))
	agent, admin := requester(r), r.Person("admin", "Approve", intent.RoleAdmin, intent.RoleAudit)
	agent.Call("auto", `{}`).Want(intent.Succeeded)
	asked := agent.CallWith("auto", `{}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Pending)

	seen, id := map[string]bool{}, string(asked.ID)
	check := func(user *rig.User, request string, body any, status int) rig.Response {
		t.Helper()
		method, target, _ := strings.Cut(request, " ")
		path, _, _ := strings.Cut(strings.TrimPrefix(target, "/mcp"), "?")
		seen[method+" "+path] = true
		response := user.Do(method, strings.Replace(target, "{id}", id, 1), body)
		rig.Equal(t, response.Status, status)
		key, escape := "default", strings.NewReplacer("/", "~1").Replace
		if status == http.StatusOK {
			key = "200"
		}
		media, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		schema, err := compiler.Compile(fmt.Sprintf("%s#/paths/%s/%s/responses/%s/content/%s/schema", openAPIFile, escape(path), strings.ToLower(method), key, escape(media)))
		rig.Must(t, err)
		var value any = string(response.Body)
		if media != "text/plain" && media != api.AuditExportType {
			value, err = jsonschema.UnmarshalJSON(bytes.NewReader(response.Body))
			rig.Must(t, err)
		}
		rig.Must(t, schema.Validate(value))
		return response
	}
	decision := api.DecisionRequest{Verdict: intent.Approve, Digest: asked.Digest, Reason: "expected"}
	check(admin, "POST /v1/intents/{id}/decisions", decision, 200)
	check(admin, "POST /v1/intents/{id}/decisions", decision, 409)
	agent.Await(asked.ID).Want(intent.Unknown)
	check(admin, "GET /v1/intents/{id}", nil, 200)
	check(admin, "POST /v1/intents/{id}/resolutions", api.ResolutionRequest{Outcome: intent.Failed, Reason: "checked"}, 200)
	agent.Ask("ruled", `{}`)

	program := r.User(agent.Token)
	call := func(request, tool, arguments string) api.Intent {
		t.Helper()
		in := rig.As[api.Intent](check(program, request, api.CallRequest{Tool: tool, Arguments: []byte(arguments)}, 200))
		id = string(in.ID)
		return in
	}
	call("POST /v1/intents", "ungated", `{}`)
	rig.Equal(t, call("POST /mcp/v1/intents?wait=30s", "permit", `{}`).Status, intent.Permitted)
	check(program, "POST /v1/intents/{id}/report", api.ReportRequest{ExitCode: new(3)}, 200)
	amendment := api.DecisionRequest{Verdict: intent.Amend, Digest: call("POST /v1/intents", "counted", `{"n":9}`).Digest, Arguments: []byte(`{"n":8}`)}
	check(admin, "POST /v1/intents/{id}/decisions", amendment, 200)
	rig.Equal(t, string(rig.As[api.Intent](check(program, "GET /v1/intents/{id}?wait=0s", nil, 200)).Amends), id)
	check(program, "POST /v1/intents/{id}/withdrawal", nil, 200)
	agent.CallWith(api.ToolPlan, `{"title":"Count","steps":[{"tool":"counted","arguments":{"n":1}},{"tool":"counted","arguments":{"n":2}}]}`, mcp.Meta{api.MetaWait: "0s"})
	for _, in := range rig.As[api.IntentList](check(admin, "GET /v1/intents", nil, 200)).Intents {
		if in.Step != nil {
			id = string(in.Step.Plan)
		}
	}
	plan := rig.As[api.Plan](check(admin, "GET /v1/plans/{id}", nil, 200))
	check(admin, "POST /v1/plans/{id}/decisions", api.PlanDecisionRequest{Verdict: intent.Approve, Digest: plan.Digest, LeaveOut: []intent.ID{plan.Steps[1].ID}}, 200)

	check(admin, "POST /v1/grants", api.GrantRequest{Tool: "ruled", Arguments: []byte(`{}`), Subject: "other"}, 200)
	check(admin, "POST /v1/revocations", map[string]string{"subject": "leaver", "reason": "left"}, 200)
	halt := api.HaltRequest{Tool: "pay", Subject: "other", Reason: "incident"}
	check(admin, "POST /v1/halts", halt, 200)
	check(admin, "GET /v1/halts", nil, 200)
	id = rig.As[api.Halted](admin.Do(http.MethodPost, "/v1/halts", halt)).ID
	check(admin, "DELETE /v1/halts/{id}", nil, 200)
	allow := api.AllowRequest{Tool: "ruled", When: "false", For: "1h", Subject: "other"}
	check(admin, "POST /v1/allowances", allow, 200)
	check(admin, "GET /v1/allowances", nil, 200)
	id = rig.As[api.Allowance](admin.Do(http.MethodPost, "/v1/allowances", allow)).ID
	check(admin, "DELETE /v1/allowances/{id}", nil, 200)
	id = string(asked.ID)
	check(r.Person("other"), "GET /v1/intents", nil, 200)
	check(r.User(""), "GET /v1/intents", nil, 401)
	check(admin, "GET /v1/tools", nil, 200)
	check(admin, "GET /v1/replay/calls", nil, 200)
	check(admin, "POST /v1/tools/acceptances", api.Acceptance{Backend: "none", Tool: "none", Hash: "none"}, 404)
	check(admin, "GET /v1/audit/tail", nil, 200)
	for _, route := range []string{"entries", "export", "receipts/{id}", "evidence/{id}", "checkpoint", "key"} {
		check(admin, "GET /v1/audit/"+route, nil, 200)
	}
	check(admin, "GET /v1/reports/calls", nil, 200)
	check(admin, "GET /v1/reports/overview", nil, 200)
	check(admin, "GET /v1/reports/people", nil, 400)
	check(admin, "GET /v1/accounts", nil, 200)
	check(admin, "DELETE /v1/accounts/{backend}", nil, 404)
	check(admin, "POST /v1/accounts/{backend}/links", nil, 404)
	check(admin, "POST /v1/inbox/links", nil, 200)
	check(r.User(""), "GET /v1/logins", nil, 200)
	check(admin, "POST /v1/logins", nil, 200)
	check(admin, "DELETE /v1/logins/current", nil, 200)
	check(r.User(""), "GET /healthz", nil, 200)
	check(r.User(""), "GET /readyz", nil, 200)

	var described []string
	for path, operations := range document["paths"].(map[string]any) {
		for method := range operations.(map[string]any) {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(described)
	rig.Equal(t, described, routesInSource(t))
	rig.Equal(t, described, slices.Sorted(maps.Keys(seen)))
}
