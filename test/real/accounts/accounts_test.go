package accounts_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/real/gitea"
	"github.com/nodgate/nodgate/test/rig"
)

var link = regexp.MustCompile(`http\S+`)

// connectPage returns what a person sees after pressing Connect on the page that their agent was told of.
func connectPage(r *rig.Rig, person string, refused rig.Result) rig.Page {
	b := rig.NewBrowser(r.T)
	b.Open(rig.As[api.InboxLink](r.Person(person).Do(http.MethodPost, "/v1/inbox/links", nil)).URL).Press("Open the inbox")
	return b.Open(link.FindString(refused.WantRefusal(intent.CodeNoAccount).Text)).Press("Connect")
}

func TestEachMergeAtGiteaIsItsAskers(t *testing.T) {
	t.Parallel()
	forge, r := gitea.Start(t), rig.Prepare(t, "")
	front := r.Behind("", true)
	app := gitea.Do[struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}](forge, gitea.Admin, http.MethodPost, "/user/applications/oauth2", `{"name":"nodgate","confidential_client":true,"redirect_uris":["`+front.URL+`/inbox/backends/gitea/callback"]}`)
	r.YAML += fmt.Sprintf(`
backends:
  gitea:
    http:
      base_url: %s/api/v1
      as_caller: {by: connect, issuer: %[1]s, client_id: %s, client_secret: %s, scopes: [openid, profile, "write:repository"]}
tools:
  merge:
    backend: gitea
    request: POST /repos/root/app/pulls/{number}/merge
    input: {type: object, required: [number, Do], properties: {number: {type: integer}, Do: {type: string}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
    preview: {request: "GET /repos/root/app/pulls/{number}", fields: [title, head.sha]}
    outcome: [{when: status == 200, is: succeeded}, {when: status == 405, is: retry}]
`, forge.URL, app.ID, app.Secret)
	r.Node = r.Start()
	front.Use(r.Node)

	gitea.Do[struct{}](forge, gitea.Admin, http.MethodPost, "/user/repos", `{"name":"app","private":true,"auto_init":true,"default_branch":"main"}`)
	people, agents, asked := []string{"ada", "bob"}, map[string]*rig.Agent{}, map[string]api.Handle{}
	for i, person := range people {
		forge.AddUser(person)
		gitea.Do[struct{}](forge, gitea.Admin, http.MethodPut, "/repos/root/app/collaborators/"+person, `{"permission":"write"}`)
		gitea.Do[struct{}](forge, gitea.Admin, http.MethodPost, "/repos/root/app/contents/"+person, `{"content":"eA==","new_branch":"`+person+`"}`)
		gitea.Do[struct{}](forge, gitea.Admin, http.MethodPost, "/repos/root/app/pulls", `{"title":"A change","base":"main","head":"`+person+`"}`)
		agents[person] = r.Agent(person)
		call := fmt.Sprintf(`{"number":%d,"Do":"merge"}`, i+1)
		page := connectPage(r, person, agents[person].Call("merge", call)).Press("Sign In", "user_name", person, "password", gitea.Password).Press("Authorize")
		rig.Contains(t, page.Text, "Connected as <bdi>"+person)
		asked[person] = agents[person].Ask("merge", call)
	}
	for i, person := range people {
		rig.Equal(t, r.Person("lead", "Approve").Approve(asked[person]).Account.String(), person+" at gitea")
		agents[person].Await(asked[person].ID).Want(intent.Succeeded)
		pull := gitea.Do[struct {
			MergedBy struct{ Login string } `json:"merged_by"`
		}](forge, gitea.Admin, http.MethodGet, fmt.Sprint("/repos/root/app/pulls/", i+1), "")
		rig.Equal(t, pull.MergedBy.Login, person)
	}
}

func TestAnUpstreamBehindOIDCProviderNeedsOnlyItsURL(t *testing.T) {
	t.Parallel()
	provider := exec.CommandContext(t.Context(), rig.Real(t, "node-programs", "node"), "testdata/provider.mjs", rig.Real(t, "sign-in"))
	out, err := provider.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, provider.Start())
	t.Cleanup(func() { _ = provider.Wait() }) // The test's context has killed it.
	issuer := bufio.NewScanner(out)
	issuer.Scan()

	var last, ended sync.Map
	address := standin.Upstream(t, issuer.Text(), func(header http.Header, resource string) string {
		token, claims := strings.TrimPrefix(header.Get("Authorization"), "Bearer "), jwt.MapClaims{}
		_, _, err := jwt.NewParser().ParseUnverified(token, claims)
		if _, gone := ended.Load(token); gone || err != nil || claims["aud"] != resource || claims["scope"] != "notes" {
			return ""
		}
		last.Store("token", token)
		return fmt.Sprint(claims["sub"])
	}, "notes")
	r := rig.New(t, `backends: {notes: {mcp: {url: "`+address+`", as_caller: {by: connect}}, expose: [{match: whoami, roles: [], approval: none}]}}`)
	for _, person := range []string{"ada", "bob"} {
		agent := r.Agent(person)
		page := connectPage(r, person, agent.Call("connect_notes", `{}`)).Press("Sign-in", "login", person, "password", "any").Press("Continue")
		rig.Contains(t, page.Text, "Connected as <bdi>"+person)
		for range 3 { // Each round takes the refresh token that the last one gave.
			agent.Call("whoami", `{}`).WantText("ran as " + person)
			token, _ := last.Load("token")
			ended.Store(token, true)
		}
		rig.As[api.AccountList](r.Person(person).Do(http.MethodDelete, "/v1/accounts/notes", nil))
	}
	rig.Lacks(t, r.Logs(), "has not revoked", "refreshing a caller", "did not list")
}
