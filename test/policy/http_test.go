package policy_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func post(u *rig.User, tool, arguments string, header ...string) rig.Response {
	return u.Do(http.MethodPost, "/v1/intents", api.CallRequest{Tool: tool, Arguments: jsontext.Value(arguments)}, func(r *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			r.Header.Set(pair[0], pair[1])
		}
	})
}

func TestAProgramWithoutMCPAsksWaitsAndReports(t *testing.T) {
	t.Parallel()
	r := rig.New(t, permits)
	program, approver := r.User(r.Agent("ci").Token), r.Person("approver", "Approve")
	path := func(in api.Intent, rest string) string { return "/v1/intents/" + string(in.ID) + rest }
	asked := rig.As[api.Intent](post(program, "deploy", `{"n":1}`))
	program.Do(http.MethodPost, path(asked, "/report"), api.ReportRequest{ExitCode: new(0)}).WantProblem(http.StatusConflict, intent.CodeWrongStatus)
	r.Person("other").Do(http.MethodGet, path(asked, "?wait=1s"), nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)

	approver.Approve(asked.Handle)
	rig.Equal(t, rig.As[api.Intent](approver.Do(http.MethodGet, path(asked, "?wait=1m"), nil)).Status, intent.Permitted)
	repeat := rig.As[api.Intent](post(program, "deploy", `{"n":1}`))
	rig.Equal(t, repeat.Repeat.ID, asked.ID)

	rig.As[api.Intent](program.Do(http.MethodPost, path(asked, "/report"), api.ReportRequest{ExitCode: new(3)}))
	program.Do(http.MethodPost, path(asked, "/report"), api.ReportRequest{ExitCode: new(0)}).WantProblem(http.StatusConflict, intent.CodeWrongStatus)
	rig.Equal(t, approver.Intent(asked.ID).Report.ExitCode, 3)
	rig.Equal(t, slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.ExitCode != nil && *e.ExitCode == 3 && e.Status == intent.Permitted }), true)
	approver.Do(http.MethodPost, path(repeat, "/withdrawal"), nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)
	rig.Equal(t, rig.As[api.Intent](program.Do(http.MethodPost, path(repeat, "/withdrawal"), nil)).Status, intent.Withdrawn)

	keyed := rig.As[api.Intent](post(program, "deploy", `{"n":2}`, "Idempotency-Key", "k"))
	rig.Equal(t, rig.As[api.Intent](post(program, "deploy", `{"n":2}`, "Idempotency-Key", "k")).ID, keyed.ID)
	post(program, "deploy", `{"n":3}`, "Idempotency-Key", "k").WantProblem(http.StatusConflict, intent.CodeKeyReused)
	post(program, "nothing", `{}`).WantProblem(http.StatusNotFound, intent.CodeUnknownTool)
}

func TestIdenticalCallsFromTwoProjectsAreTwoIntents(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `
backends: {shop: {http: {base_url: "{{backend}}"}}}
tools:
  deploy: {backend: shop, request: POST /deployments, input: {type: object}, roles: [], wait: 0s, approval: {roles: [Approve]}}
`)
	program := r.User(r.Agent("developer").Token)
	in := func(project string) api.Intent {
		return rig.As[api.Intent](post(program, "deploy", `{}`, api.HeaderProject, url.PathEscape(project), api.HeaderAgent, "codex"))
	}
	first := in("/src/é")
	rig.Equal(t, []bool{in("/src/é").ID == first.ID, in("/src/other").ID == first.ID}, []bool{true, false})
	seen := r.Person("approver", "Approve").Intent(first.ID).Caller
	rig.Equal(t, seen.Agent+" "+seen.Project, "codex /src/é")
	post(program, "deploy", `{}`, api.HeaderProject, "a%0Ab").WantProblem(http.StatusBadRequest, intent.CodeInvalid)
}

func TestAnUngatedToolAnswersOverHTTPAndAnotherServicePassesItOn(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, planned)
	r.StartNATS()
	agents, people := r.Start(gateway.MCP, gateway.Executor), r.Start(gateway.Approver)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"a":1}`))
	token := agents.Agent("ci").Token
	answer := rig.As[api.Intent](post(agents.User(token), "look", `{}`))
	rig.Equal(t, string(answer.ID)+string(answer.Status)+string(answer.Outcome.Result.JSON), `succeeded{"a":1}`)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, people.URL+"/v1/intents?wait=1s", http.NoBody)
	rig.Must(t, err)
	response, err := http.DefaultTransport.RoundTrip(request)
	rig.Must(t, err)
	defer response.Body.Close()
	rig.Equal(t, response.Status+" "+response.Header.Get("Location"), "307 Temporary Redirect /mcp/v1/intents?wait=1s")
}
