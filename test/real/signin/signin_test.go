// Package signin_test signs real clients in at real providers.
package signin_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/test/real/gitea"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

const roles = `grant_roles: [{when: '"support" in claims.groups', roles: [Read, Ask]}, {when: '"leads" in claims.groups', roles: [Approve]}]`

// A program is a child that the test talks to line by line.
type program struct {
	t      *testing.T
	in     io.Writer
	out    *bufio.Scanner
	errors rig.Buffer
}

func start(t *testing.T, cmd *exec.Cmd) *program {
	p := &program{t: t}
	out, err := cmd.StdoutPipe()
	rig.Must(t, err)
	p.in, err = cmd.StdinPipe()
	rig.Must(t, err)
	p.out, cmd.Stderr = bufio.NewScanner(out), &p.errors
	rig.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	return p
}

func (p *program) line() string {
	p.t.Helper()
	if !p.out.Scan() {
		p.t.Fatalf("the program has ended: %s", &p.errors)
	}
	return p.out.Text()
}

func node(t *testing.T, script, programs string, args ...string) *program {
	return start(t, exec.CommandContext(t.Context(), rig.Real(t, "node-programs", "node"), append([]string{"testdata/" + script, rig.Real(t, programs)}, args...)...))
}

// A site is a gateway, and how people get through its provider's pages.
type site struct {
	*rig.Rig
	front  *rig.Front
	t      *testing.T
	signIn func(page rig.Page, user string) rig.Page
}

func newSite(t *testing.T, path string) *site {
	s := &site{Rig: rig.Prepare(t, rig.Shop), t: t}
	s.front = s.Behind(path, true)
	return s
}

func (s *site) start(issuer, settings string) *site {
	s.Issuers = "  - {issuer: " + issuer + ", " + roles + ", " + settings + "}"
	s.Node = s.Start()
	s.front.Use(s.Node)
	return s
}

func (s *site) open(page string) rig.Page {
	b := rig.NewBrowser(s.t)
	b.StopAt = rig.Callback
	return b.Open(page)
}

func (s *site) consent(page string) rig.Page { return s.signIn(s.open(page).Press("Allow"), "ada") }

func (s *site) oidcProvider(registration bool) string {
	s.signIn = func(page rig.Page, user string) rig.Page {
		return page.Press("Sign-in", "login", user, "password", "any").Press("Continue")
	}
	return node(s.t, "provider.mjs", "sign-in", s.front.URL, fmt.Sprint(registration)).line()
}

// everybodyGetsIn has both SDKs ask, and a person decide from the command line and see their clients.
func (s *site) everybodyGetsIn() {
	t := s.t
	for _, flavour := range []string{"v1", "v2"} {
		client := node(t, "client.mjs", "node-programs", flavour, s.URL+"/mcp", rig.Callback)
		fmt.Fprintln(client.in, s.consent(client.line()).URL)
		rig.Contains(t, client.line(), "send_payment")
		rig.Contains(t, client.line(), "send_payment")
	}
	session := rig.SignIn(t, s.URL+"/mcp", s.consent)
	_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "send_payment", Arguments: map[string]int{"amount_cents": 1}})
	rig.Must(t, err)

	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "NODGATE_TOKEN": "", "NODGATE_URL": s.URL} {
		t.Setenv(name, value)
	}
	rig.Contains(t, command.Login(t, func(page string) { s.signIn(s.open(page), "bob") }), "Roles: Approve")
	waiting, _ := command.Run(t, "list", "--json")
	if said, code := command.Run(t, "approve", "--yes", regexp.MustCompile(`"id": ?"(\w+)`).FindStringSubmatch(waiting)[1]); code != 0 {
		t.Fatal(said)
	}
	rig.Eventually(t, "the call runs", func() bool { return len(s.Backend.Requests()) == 1 })

	account := s.signIn(s.open(s.URL+"/inbox/account").Press("Continue with"), "ada")
	rig.Contains(t, account.Text, "Go SDK", "TypeScript SDK", "<bdi>Ask</bdi>")
	rig.Lacks(t, account.Press("Disconnect").Text, "Go SDK")
}

const broker = "sign_in: {client_id: web, client_secret: secret, cli_client_id: cli, broker: true"

func TestOIDCProviderWithoutRegistration(t *testing.T) {
	s := newSite(t, "/gate")
	s.start(s.oidcProvider(false), broker+"}").everybodyGetsIn()
}

func TestOIDCProviderWithJWTsForAResource(t *testing.T) {
	s := newSite(t, "")
	s.start(s.oidcProvider(true), "audiences: [urn:gate], scopes: [tools], "+broker+", token: access, params: {resource: urn:gate}}").everybodyGetsIn()
}

func TestOIDCProviderRegistersClientsItself(t *testing.T) {
	s := newSite(t, "")
	s.start(s.oidcProvider(true), "audiences: ['"+s.front.URL+"/mcp'], scopes: [tools], approver_clients: [web]")
	session := rig.SignIn(t, s.URL+"/mcp", func(page string) rig.Page { return s.signIn(s.open(page), "ada") })
	rig.Contains(t, rig.ToolNames(t, session), "send_payment")
}

func TestGitea(t *testing.T) {
	forge, s := gitea.Start(t), newSite(t, "")
	for user, group := range map[string]string{"ada": "support", "bob": "leads"} {
		forge.AddUser(user)
		gitea.Do[struct{}](forge, user, http.MethodPost, "/orgs", `{"username":"`+group+`"}`)
	}
	type application struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	register := func(uri string, confidential bool) application {
		return gitea.Do[application](forge, gitea.Admin, http.MethodPost, "/user/applications/oauth2",
			fmt.Sprintf(`{"name":"nodgate %[2]t","redirect_uris":[%[1]q],"confidential_client":%[2]t}`, uri, confidential))
	}
	web, cli := register(s.front.URL+"/inbox/callback", true), register("http://127.0.0.1/callback", false)
	s.signIn = func(page rig.Page, user string) rig.Page {
		if page = page.Press("Sign In", "user_name", user, "password", gitea.Password); strings.Contains(page.Text, "Authorize Application") {
			return page.Press("Authorize Application")
		}
		return page
	}
	s.start(forge.URL, fmt.Sprintf("sign_in: {client_id: %s, client_secret: %s, cli_client_id: %s, broker: true}", web.ID, web.Secret, cli.ID)).everybodyGetsIn()
}

// Codex reports to its maker, so the whole test runs where there is only loopback.
func TestCodexSignsIn(t *testing.T) {
	script, runtime := rig.Real(t, "sign-in", "node_modules/@openai/codex/bin/codex.js"), rig.Real(t, "node-programs", "node")
	if os.Getenv("ONLY_LOOPBACK") == "" {
		inside := exec.CommandContext(t.Context(), "unshare", "-rn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", os.Args[0], "-real", "-test.run=^"+t.Name()+"$", "-test.timeout=60s")
		cache, err := os.UserCacheDir()
		rig.Must(t, err)
		inside.Env = []string{"ONLY_LOOPBACK=1", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "XDG_CACHE_HOME=" + cache}
		rig.Contains(t, rig.Output(t, inside), "PASS")
		return
	}
	s, home, model := newSite(t, ""), t.TempDir(), rig.NewBackend(t)
	// Codex would be known by a document on its maker's site, which is out of reach here.
	s.start(s.oidcProvider(false), broker+", client_documents: false}")
	model.Handle(rig.Reply(http.StatusOK, `data: {"type":"response.completed","response":{"id":"1"}}`+"\n\n", "Content-Type", "text/event-stream"))
	rig.Must(t, os.WriteFile(filepath.Join(home, "config.toml"), fmt.Appendf(nil, `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
mcp_oauth_credentials_store = "file"
analytics.enabled = false
model_providers.scripted = {name = "scripted", base_url = %q, env_key = "API_KEY"}
mcp_servers.nodgate = {url = %q, required = true}
`, model.URL, s.URL+"/mcp"), 0o600))
	codex := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), runtime, append([]string{script}, args...)...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "CODEX_HOME=" + home, "API_KEY=made-up"}
		// Its launcher passes this signal on, and could not pass on a kill.
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		return cmd
	}

	var said rig.Buffer
	login, page := codex("mcp", "login", "nodgate"), regexp.MustCompile(`http\S+/oauth/authorize\S+\n`)
	login.Stdout, login.Stderr = &said, &said
	rig.Must(t, login.Start())
	t.Cleanup(func() { t.Log(&said, &s.front.Served) })
	rig.Eventually(t, "Codex names a page", func() bool { return page.MatchString(said.String()) })
	s.consent(strings.TrimSpace(page.FindString(said.String())))
	rig.Must(t, login.Wait())

	rig.Output(t, codex("exec", "--skip-git-repo-check", "Which tools are there?"))
	rig.Contains(t, model.Requests()[0].Body, "send_payment")
}
