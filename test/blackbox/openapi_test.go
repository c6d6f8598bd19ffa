package blackbox_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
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

// routesInSource finds the patterns that are given to a mux, which cannot list them.
func routesInSource(t *testing.T) (routes []string) {
	pattern := regexp.MustCompile(`Handle(?:Func)?\((?:\w+, )?"([A-Z]+ /(?:v1/|\w+z")[^",]*)`)
	for _, dir := range []string{"../../internal", "../../services"} {
		rig.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			for _, match := range pattern.FindAllStringSubmatch(string(source), -1) {
				routes = append(routes, strings.TrimSuffix(match[1], `"`))
			}
			return err
		}))
	}
	return slices.Sorted(slices.Values(routes))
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

	r := rig.New(t, tools+`  ruled: {<<: *pay, summary: Pay, preview: {request: GET /things, show: [n]},
    approval: {roles: [Approve], max_allow: 1h, rules: [{when: "true", one_from_each: [A, B]}]}}
`)
	r.Backend.Handle(rig.Reply(200, `{}`), rig.Reply(500, "detail"), rig.Reply(200, `{"n":1,"status":"open"}`))
	agent, admin := requester(r), r.Person("admin", "Approve", intent.RoleAdmin, intent.RoleAudit)
	agent.Call("auto", `{}`).Want(intent.Succeeded)
	asked := agent.CallWith("auto", `{}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Pending)

	seen, id := map[string]bool{}, string(asked.ID)
	check := func(user *rig.User, route string, body any, status int) {
		t.Helper()
		seen[route] = true
		method, path, _ := strings.Cut(route, " ")
		response := user.Do(method, strings.Replace(path, "{id}", id, 1), body)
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
	}
	decision := api.DecisionRequest{Verdict: intent.Approve, Digest: asked.Digest, Reason: "expected"}
	check(admin, "POST /v1/intents/{id}/decisions", decision, 200)
	check(admin, "POST /v1/intents/{id}/decisions", decision, 409)
	agent.Await(asked.ID).Want(intent.Unknown)
	check(admin, "GET /v1/intents/{id}", nil, 200)
	check(admin, "POST /v1/intents/{id}/resolutions", api.ResolutionRequest{Outcome: intent.Failed, Reason: "checked"}, 200)
	agent.Ask("ruled", `{}`)
	check(admin, "GET /v1/intents", nil, 200)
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
