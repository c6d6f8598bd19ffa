package accounts_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

func TestEveryWayInRunsAsItsCaller(t *testing.T) {
	s := start(t, connecting)
	ada, bob, lead := s.Agent("ada"), s.Agent("bob"), s.Person("lead", "Approve")
	plan := `{"title":"Both","steps":[{"tool":"merge","arguments":{"n":7}},{"tool":"merge","arguments":{"n":8}}]}`
	post := func(tool string) rig.Response {
		return s.User(bob.Token).Do(http.MethodPost, "/v1/intents", map[string]any{"tool": tool, "arguments": struct{}{}})
	}
	s.connect("ada", "ada-forge")
	for _, refused := range []rig.Result{
		bob.Call("whoami", `{}`), bob.Call("close", `{}`), bob.Call(api.ToolPlan, plan), bob.CallWith("merge", `{}`, mcp.Meta{api.MetaDryRun: true}),
	} {
		refused.WantRefusal(intent.CodeNoAccount, s.accounts("bob")[0].URL)
	}
	rig.Contains(t, post("merge").WantProblem(http.StatusForbidden, intent.CodeNoAccount), "nodgate accounts connect forge")
	s.Connect(s.Token("ci", nil, identitytest.Claims{"idtyp": "app"})).Call("whoami", `{}`).WantRefusal(intent.CodeNeedsUser)

	s.connect("bob", "bob-forge")
	s.wantAudited("account_connected", "bob", "")
	ada.Call("whoami", `{}`).WantText("ada-forge")
	rig.Contains(t, string(post("whoami").Body), "bob-forge")
	bob.CallWith("merge", `{}`, mcp.Meta{api.MetaDryRun: true}).WantText("Runs as: bob-forge at forge", `{"as":"bob-forge"}`)
	asked := rig.As[api.Intent](post("merge"))
	rig.Equal(t, lead.Intent(asked.ID).Account.Name, "bob-forge")
	shown, _ := command.Run(t, "show", string(asked.ID), "--url", s.URL, "--token", lead.Token)
	rig.Contains(t, shown, "bob-forge at forge")
	rig.Contains(t, s.browser("bob").Open(s.URL+"/inbox/intents/"+string(asked.ID)).Text, "Runs as <bdi>bob-forge at forge")
	s.approved(bob, asked.Handle).Want(intent.Succeeded, "bob-forge")

	first := ada.Ask("merge", `{"n":1}`)
	rig.As[api.Intent](lead.Do(http.MethodPost, "/v1/intents/"+string(first.ID)+"/decisions", api.DecisionRequest{Verdict: intent.Amend, Digest: first.Digest, Arguments: []byte(`{"n":2}`)}))
	ada.Await(first.ID).Want(intent.Succeeded, "changed your call", "ada-forge")

	ada.CallWith(api.ToolPlan, plan, mcp.Meta{api.MetaWait: "0s"})
	for _, step := range lead.Intents("status=pending") {
		rig.Contains(t, s.browser("ada").Open(s.URL+"/inbox/plans/"+string(step.Step.Plan)).Text, `<p class="meta">Runs as <bdi>ada-forge`)
	}
	rig.Equal(t, len(lead.Intents("status=pending")), 2)

	grant := func(tool string) rig.Response {
		return lead.Do(http.MethodPost, "/v1/grants", api.GrantRequest{Tool: tool, Subject: "ada", Arguments: []byte(`{}`)})
	}
	rig.Contains(t, grant("merge").WantProblem(http.StatusForbidden, intent.CodeNoAccount), "cannot be approved in advance")
	rig.As[api.Granted](grant("close"))
	ada.Await(ada.Call("close", `{}`).ID).Want(intent.Succeeded, "ada-forge")
	rig.Lacks(t, s.Logs(), "access-", "refresh-")
}

func TestTheWrongAccount(t *testing.T) {
	s := start(t, connecting)
	ada := s.Agent("ada")
	adasLink := link.FindString(ada.Call("whoami", `{}`).Text)
	rig.Contains(t, rig.NewBrowser(t).Open(adasLink).Text, "Sign in")
	rig.Contains(t, s.browser("bob").Open(adasLink).Text, "made for somebody else")

	// Ada begins, and sends Bob the provider's page, or the address that it would send her back to.
	s.idp.With(func(state *standin.State) { state.User = "bob-forge" })
	adas := s.browser("ada")
	adas.StopAt = s.idp.URL
	providersPage := adas.Open(adasLink).Press("Connect").URL.String()
	rig.Contains(t, s.browser("bob").Open(providersPage).Text, "you did not begin this connection")

	stopping := rig.NewBrowser(t)
	stopping.StopAt = "http://localhost"
	back := stopping.Open(providersPage).URL
	mixedUp := strings.Replace(back.String(), url.QueryEscape(s.idp.URL), "https://other.example", 1)
	rig.Contains(t, adas.Open(mixedUp).Text, "another server")
	rig.Contains(t, adas.Open(back.String()).Text, "used already")
	rig.Equal(t, []api.AccountStatus{s.accounts("ada")[0].Status, s.accounts("bob")[0].Status}, []api.AccountStatus{api.NotConnected, api.NotConnected})

	s.connect("ada", "ada-forge")
	same, previewed, plain := ada.Ask("merge", `{"n":1}`), ada.Ask("merge", `{"n":2}`), ada.Ask("close", `{}`)
	s.connect("ada", "ada-forge")
	s.approved(ada, same).Want(intent.Succeeded, "ada-forge")
	rig.Equal(t, s.idp.Read().Revocations, 0)
	s.connect("ada", "root")
	rig.Equal(t, s.idp.Read().Revocations, 1)
	s.approved(ada, previewed).Want(intent.Refused, "another account")
	s.approved(ada, plain).Want(intent.Failed, "another account")
}

func TestAccountsEnd(t *testing.T) {
	s := start(t, connecting)
	ada, once := s.Agent("ada"), mcp.Meta{api.MetaIdempotencyKey: "once"}
	s.connect("ada", "ada-forge")
	s.approved(ada, ada.CallWith("close", `{}`, once).Handle).Want(intent.Succeeded)

	s.idp.EndAccess()
	ada.Call("whoami", `{}`).WantText("ada-forge")
	waiting := ada.Ask("merge", `{}`)
	s.idp.EndGrants()
	s.approved(ada, waiting).Want(intent.Refused, "has lapsed", s.accounts("ada")[0].URL)
	rig.Equal(t, s.accounts("ada")[0].Status, api.Lapsed)
	ada.CallWith("close", `{}`, once).Want(intent.Succeeded)

	s.connect("ada", "ada-forge")
	s.User(ada.Token).Do(http.MethodDelete, "/v1/accounts/forge", nil).WantProblem(http.StatusForbidden, intent.CodeWrongClient)
	rig.Contains(t, s.browser("ada").Open(s.URL+api.AccountsPath).Press("Remove").Press("Remove it").Text, "Not connected")
	ada.Call("whoami", `{}`).WantRefusal(intent.CodeNoAccount)
	s.wantAudited("account_removed", "ada", "")
	rig.Equal(t, s.idp.Read().Revocations, 1)

	s.connect("bob", "bob-forge")
	rig.As[api.Revoked](s.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", map[string]string{"subject": "bob", "reason": "left"}))
	s.wantAudited("account_removed", "bob", intent.CodeRevoked)
	rig.Eventually(t, "the provider is told", func() bool { return s.idp.Read().Revocations == 2 })
}

func TestExecutorsRefreshOnce(t *testing.T) {
	s := prepare(t, connecting)
	front := s.Behind("", true)
	s.StartNATS()
	s.Node = s.Start()
	front.Use(s.Node)
	s.Start(gateway.Executor)
	s.Start(gateway.Executor)
	s.connect("ada", "ada-forge")
	s.idp.With(func(state *standin.State) { state.Delay = 200 * time.Millisecond })
	s.idp.EndAccess()
	ada, said := s.Agent("ada"), make([]string, 20)
	var calls sync.WaitGroup
	for i := range said {
		calls.Go(func() {
			result, _ := ada.Try(t.Context(), "whoami", `{}`, nil)
			said[i] = result.Text
		})
	}
	calls.Wait()
	for _, text := range said {
		rig.Contains(t, text, "ada-forge")
	}
	rig.Equal(t, s.idp.Read().Refreshes, 1)
}

func TestARefreshOutlastsItsCallAndAShutdown(t *testing.T) {
	s := prepare(t, connecting)
	s.YAML = strings.Replace(s.YAML, "as_caller:", "timeout: 1s, as_caller:", 1)
	s.Node = s.Start()
	s.connect("ada", "ada-forge")
	s.idp.With(func(state *standin.State) { state.Delay = 3 * time.Second })
	s.idp.EndAccess()
	s.Agent("ada").Call("whoami", `{}`).WantText("Try again later")
	s.Restart()
	s.Agent("ada").Call("whoami", `{}`).WantText("ada-forge")
	rig.Equal(t, s.idp.Read().Refreshes, 1)
}

func TestTheCommandLineConnectsAndRemoves(t *testing.T) {
	s := start(t, connecting)
	gate := []string{"--url", s.URL, "--token", s.Person("ada").Token}
	run := func(args ...string) string {
		said, _ := command.Run(t, append(args, gate...)...)
		return said
	}
	s.idp.With(func(state *standin.State) { state.User = "ada-forge" })
	var out rig.Buffer
	ended := make(chan int, 1)
	go func() {
		ended <- cli.Main(t.Context(), append([]string{"accounts", "connect", "forge"}, gate...), strings.NewReader(""), &out, &out)
	}()
	rig.Eventually(t, "it names a page", func() bool { return link.MatchString(out.String()) || len(ended) > 0 })
	rig.NewBrowser(t).Open(link.FindString(out.String())).Press("Open the inbox").Press("Connect")
	rig.Equal(t, <-ended, 0)
	rig.Contains(t, out.String(), "now run as ada-forge")
	rig.Contains(t, run("accounts"), "forge    connected  ada-forge")
	rig.Contains(t, run("accounts", "connect", "other"), "nodgate accounts lists")
	rig.Contains(t, run("accounts", "remove", "forge"), "Removed")
	rig.Contains(t, run("accounts", "remove", "forge"), "no account")
}

func TestAnUpstreamNeedsOnlyItsURL(t *testing.T) {
	s := prepare(t, connecting)
	address := standin.Upstream(t, s.idp.URL, func(header http.Header, _ string) string { return s.idp.Who(header) })
	s.YAML = `backends:
  notes:
    mcp: {url: "` + address + `", as_caller: {by: connect}}
    expose: [{match: write, roles: [], wait: 0s, approval: {roles: [Approve]}, preview: {tool: whoami}}, {match: "*", roles: [], approval: none}]
    resources: [{match: "*", roles: []}]`
	s.Node = s.Start()
	client := func(person, revision string, opts *mcp.ClientOptions) *mcp.ClientSession {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, opts).Connect(t.Context(), &mcp.StreamableClientTransport{
			Endpoint: s.URL + "/mcp", HTTPClient: &http.Client{Transport: s.User(s.Token(person, nil, nil))},
		}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
		rig.Must(t, err)
		t.Cleanup(func() { _ = session.Close() })
		return session
	}
	opensPages := &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}}
	_, err := client("ada", "2025-11-25", &mcp.ClientOptions{Capabilities: opensPages}).CallTool(t.Context(), &mcp.CallToolParams{Name: "connect_notes"})
	fault, _ := errors.AsType[*jsonrpc.Error](err)
	rig.Equal(t, fault.Code, mcp.CodeURLElicitationRequired)
	rig.Contains(t, string(fault.Data), s.accounts("ada")[0].URL)

	changed, pages, called := make(chan struct{}, 9), make(chan string, 1), make(chan *mcp.CallToolResult, 1)
	session := client("ada", "", &mcp.ClientOptions{
		Capabilities: opensPages, ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			pages <- r.Params.URL
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	})
	rig.Contains(t, rig.ToolNames(t, session), "connect_notes")
	go func() {
		result, _ := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "connect_notes"})
		called <- result
	}()
	rig.Eventually(t, "the client is sent to a page", func() bool { return len(pages) > 0 })
	rig.Equal(t, <-pages, s.accounts("ada")[0].URL)
	s.connect("ada", "ada")
	rig.Contains(t, (<-called).Content[0].(*mcp.TextContent).Text, "run as ada at notes")
	rig.Eventually(t, "the client is told of its tools", func() bool { return len(changed) > 0 })

	ada, bob := s.Agent("ada"), s.Agent("bob")
	rig.Lacks(t, rig.ToolNames(t, bob.ClientSession)+bob.InitializeResult().Instructions, "whoami", "only_ada", "notes of ada")
	bob.Call("whoami", `{"wrong":1}`).WantRefusal(intent.CodeNoAccount)
	s.connect("bob", "bob")
	bob = s.Agent("bob")
	rig.Lacks(t, rig.ToolNames(t, bob.ClientSession)+bob.InitializeResult().Instructions, "connect_notes", "only_ada", "search", "notes of ada")
	rig.Contains(t, rig.ToolNames(t, ada.ClientSession)+ada.InitializeResult().Instructions, "only_ada", "search", "notes of ada")
	rig.Lacks(t, rig.ToolNames(t, ada.ClientSession), "only_bob")
	bob.Call("only_ada", `{}`).WantRefusal(intent.CodeUnknownTool)

	asked := bob.Ask("write", `{}`)
	s.idp.EndAccess()
	s.approved(bob, asked).Want(intent.Succeeded, "write ran as bob")
	ada.Call("whoami", `{}`).WantText("ran as ada")
	read, err := bob.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "notes:///diary"})
	rig.Must(t, err)
	rig.Equal(t, read.Contents[0].Text, "the diary of bob")
	s.Restart()
	s.idp.EndAccess()
	s.Agent("bob").Call("whoami", `{}`).WantText("ran as bob")
}

func TestJobsAndLookUpsRunAsTheCaller(t *testing.T) {
	s := prepare(t, connecting)
	s.YAML = `backends: {forge: {http: {base_url: "{{backend}}", as_caller: ` + strings.ReplaceAll(connecting, "{{idp}}", s.idp.URL) + `}}}
tools:
  build: {backend: forge, request: POST /builds, input: &none {type: object}, roles: [], wait: 0s, approval: {roles: [Approve]},
    poll: {request: GET /builds/1, every: 1s, succeeded: body.done}}
  close: {backend: forge, request: POST /close, input: *none, roles: [], wait: 0s, approval: {roles: [Approve]},
    reconcile: {request: GET /closed, succeeded: body.done}}`
	s.Node = s.Start()
	s.connect("ada", "ada-forge")
	ada := s.Agent("ada")
	for tool, status := range map[string]int{"build": http.StatusAccepted, "close": http.StatusBadGateway} {
		s.Backend.Handle(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				rig.Reply(http.StatusOK, `{"done":true}`)(w, r)
			} else {
				rig.Reply(status, `{}`)(w, r)
			}
		})
		asked := ada.Ask(tool, `{}`)
		s.approved(ada, asked)
		rig.Eventually(t, tool+" has succeeded", func() bool { return s.Person("ada").Intent(asked.ID).Status == intent.Succeeded })
	}
	rig.Equal(t, len(s.Backend.Requests()), 4)
	for _, request := range s.Backend.Requests() {
		rig.Equal(t, s.idp.Who(request.Header), "ada-forge")
	}
}
