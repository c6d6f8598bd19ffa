package signin_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

func TestAClientNeedsOnlyTheURL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		path, endpoint string
		strip          bool
	}{"at the root": {"", "/mcp/", false}, "below a path": {"/tools/gate", "/mcp", false}, "below a path that the proxy strips": {"/gate", "/mcp/", true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := prepare(t, plain, brokered, c.path, c.strip).start()
			rig.Contains(t, rig.ToolNames(t, rig.SignIn(t, s.URL+c.endpoint, s.consent)), "cancel_order")
			root := strings.TrimSuffix(s.URL, c.path)
			rig.Contains(t, s.browser().Open(root+"/.well-known/oauth-protected-resource"+c.path+"/mcp").Text, `"`+s.URL+`/mcp"`)
			rig.Contains(t, s.browser().Open(root+"/.well-known/oauth-authorization-server"+c.path).Text, `"issuer":"`+s.URL+`"`)

			asked := s.Connect(s.app("Editor").connect().Access).Ask("send_payment", `{"amount_cents":1}`)
			s.idp.signsIn(claims{"sub": "bob", "roles": []string{"Approve", intent.RoleAudit, intent.RoleAdmin}})
			b := s.browser()
			page := b.Open(asked.URL).Press("Continue with")
			for _, path := range []string{"/", "/inbox/account", "/inbox/history", "/inbox/audit", "/inbox/admin", "/inbox/intents/" + string(asked.ID)} {
				shown := b.Open(s.URL + path)
				rig.Equal(t, shown.Status, http.StatusOK)
				rig.Equal(t, strings.Count(shown.Text, `="/`), strings.Count(shown.Text, `="`+c.path+`/inbox`))
			}
			rig.Contains(t, page.Press("Approve").Text, "Approved")
			rig.Contains(t, b.Open(s.URL+"/inbox/account").Press("Sign out").Text, "You are signed out")
			s.wantAudited("client_connected", "signed_in", "signed_out")

			rig.Contains(t, command.Login(t, func(page string) { s.browser().Open(page) }, "--url", s.URL+"/mcp"), "as bob", "Roles: Approve")
			said, _ := command.Run(t, "list", "--all", "--url", s.URL)
			rig.Contains(t, said, "send_payment")
		})
	}
}

func TestABrokerTokenIsOnlyEverAnAgents(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, a := s.browser(), s.app("Editor")
	given := a.redeem(b.Open(a.page()).Press("Allow").URL.Query().Get("code"))
	asked := s.Connect(s.staff("bob", "Ask").Token).Ask("send_payment", `{"amount_cents":1}`)
	holder := s.User(given.Access)
	holder.Decide(asked, intent.Approve, "").WantProblem(http.StatusUnauthorized, "invalid_token")
	for _, route := range []string{
		"POST /v1/halts", "POST /v1/revocations", "POST /v1/inbox/links", "POST /v1/allowances", "GET /v1/intents", "GET /v1/audit/tail",
		"POST /v1/intents", "POST /mcp/v1/intents", "GET /v1/accounts",
	} {
		method, path, _ := strings.Cut(route, " ")
		rig.Contains(t, holder.Do(method, path, nil).WantProblem(http.StatusUnauthorized, "invalid_token"), "only at /mcp")
	}
	// Connecting a client leaves no session in a browser that the client may be driving.
	rig.Equal(t, b.Open(s.URL+"/inbox").URL.Path, "/inbox/signin")
	rig.Equal(t, s.status(tokens{Access: given.Refresh}), http.StatusUnauthorized)

	own := s.Connect(given.Access).Ask("send_payment", `{"amount_cents":2}`)
	caller := s.staff("bob", "Approve").Intent(own.ID).Caller
	rig.Equal(t, []string{caller.Subject, caller.Name, string(caller.Kind), caller.Client[:4]}, []string{"ada", "Ada", "agent", "mcp-"})
	s.staff("ada", "Approve").Decide(own, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)

	s.inbox(b)
	kept := s.auditLog() + s.Logs()
	s.Stop()
	blocks, _ := filepath.Glob(filepath.Join(s.Dir, "data", "jetstream", "*", "streams", "*", "msgs", "*.blk"))
	for _, block := range blocks {
		data, err := os.ReadFile(block)
		rig.Must(t, err)
		kept += string(data)
	}
	rig.Contains(t, kept, "CHANNELS.grant.", "CHANNELS.session.")
	rig.Lacks(t, kept, `"Ada"`, "ada@example", "Editor", "opaque-", "refresh-")
}

func TestNobodyIsMadeADeputy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, other := s.app("<b>Editor</b>"), s.app("Other")

	t.Log("Consent is asked for each time, before the provider hears of it, on a page that cannot be framed.")
	b := s.browser()
	page := b.Open(a.page("redirect_uri", "https://app.example/back", "prompt", "none"))
	rig.Contains(t, page.Text, "&lt;b&gt;Editor", "<bdi>app.example</bdi>")
	rig.Contains(t, page.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	rig.Equal(t, s.idp.lastAsked("state"), "")
	answer := b.Open(a.page()).Press("Allow").URL.Query()
	rig.Equal(t, []string{answer.Get("state"), answer.Get("iss")}, []string{"s &t", s.URL})
	rig.Equal(t, b.Open(other.page()).Press("Cancel").URL.Query().Get("error"), "access_denied")

	t.Log("Another page cannot send the form, and one person's consent does not count in another's browser.")
	rig.Equal(t, b.Send(http.MethodPost, page.URL.String(), url.Values{"issuer": {s.idp.URL}}).Status, http.StatusForbidden)
	first := s.browser()
	first.StopAt = s.idp.URL
	rig.Contains(t, s.browser().Open(first.Open(a.page()).Press("Allow").URL.String()).Text, "did not begin in this browser")

	t.Log("The provider's answer works once.")
	first.StopAt = s.URL + "/inbox/callback"
	back := first.Open(a.page()).Press("Allow").URL.String()
	first.StopAt = rig.Callback
	rig.Equal(t, first.Open(back).URL.Query().Has("code"), true)
	rig.Equal(t, first.Open(back).Status, http.StatusBadRequest)

	t.Log("A bad request is sent nowhere.")
	for _, change := range [][]string{
		{"redirect_uri", "https://app.example/back/"},
		{"redirect_uri", "https://app.example:8443/back"},
		{"redirect_uri", "http://localhost:1/callback"},
		{"redirect_uri", rig.Callback + "?x"},
		{"redirect_uri", ""},
		{"client_id", "web"},
		{"client_id", a.id + "A"},
		{"code_challenge", ""},
		{"code_challenge_method", "plain"},
		{"response_type", "token"},
		{"resource", "https://other.example/mcp"},
		{"state", strings.Repeat("x", 3000)},
	} {
		if refused := b.Open(a.page(change...)); refused.Status != http.StatusBadRequest || refused.URL.Path != "/oauth/authorize" {
			t.Errorf("%.40q: got HTTP %d at %s", change, refused.Status, refused.URL)
		}
	}
	for _, uri := range []string{"http://app.example/", "javascript:alert(1)", "data://x", "https://a@b.example/", "https://app.example/#x", "/back", "https://\u0430pp.example/"} {
		rig.Contains(t, string(s.register(`{"redirect_uris":["`+uri+`"]}`).Body), "invalid_redirect_uri")
	}
	rig.Contains(t, string(s.register(`{"client_name":"`+strings.Repeat("x", 20_000)+`"}`).Body), "16 KiB")

	t.Log("A code is for one client, verifier and redirect URI, and using it twice ends what it gave.")
	code := a.code()
	rig.Equal(t, a.redeem(code, "client_id", other.id).Error, "invalid_grant")
	rig.Equal(t, a.redeem(code, "code_verifier", other.verifier).Error, "invalid_grant")
	rig.Equal(t, a.redeem(code, "redirect_uri", "https://app.example/back").Error, "invalid_grant")
	rig.Equal(t, a.redeem(code, "resource", "https://other.example/mcp").Error, "invalid_target")
	given := a.redeem(code)
	rig.Equal(t, other.refresh(given).Error, "invalid_grant")

	t.Log("The client's token never reaches a backend.")
	s.Connect(given.Access).Call("get_order", `{"order_id":"1"}`)
	rig.Equal(t, s.Backend.Requests()[0].Header.Get("Authorization"), "")
	rig.Equal(t, a.redeem(code).Error, "invalid_grant")
	a.wantEnded(given)
}

func TestAGrantHoldsAcrossReplicasUntilItIsEnded(t *testing.T) {
	t.Parallel()
	s := prepare(t, plain, brokered, "", false)
	s.StartNATS()
	a := s.start().app("Editor")
	given := a.connect()
	s.Restart()
	s.Use(s.Node, s.Start())
	rig.Equal(t, s.status(given), http.StatusOK)

	t.Log("Refreshes that race spend each of the provider's refresh tokens once.")
	var racing sync.WaitGroup
	results := make([]tokens, 6)
	for i := range results {
		racing.Go(func() { results[i] = a.refresh(given) })
	}
	racing.Wait()
	for _, result := range results {
		rig.Equal(t, s.status(result), http.StatusOK)
	}

	t.Log("Roles follow the provider, whose outage ends nothing.")
	s.idp.change(func() { s.idp.failure = "temporarily_unavailable" })
	rig.Equal(t, a.refresh(results[0]).Error, "temporarily_unavailable")
	s.idp.change(func() { s.idp.failure, s.idp.person = "", claims{"sub": "ada", "roles": []string{"Read"}} })
	latest := a.refresh(results[0])
	s.Connect(latest.Access).Call("get_order", `{"order_id":"1"}`)
	rig.Equal(t, len(s.Backend.Requests()), 1)
	rig.Lacks(t, string(s.User(latest.Access).Do(http.MethodPost, "/mcp", []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)).Body), "send_payment")

	t.Log("An old refresh token ends the grant.")
	rig.Equal(t, a.refresh(given).Error, "invalid_grant")
	a.wantEnded(latest)

	t.Log("So does its person, and nobody else.")
	given, kept := a.connect(), s.app("Kept")
	b := s.browser()
	account := s.inbox(b)
	keptTokens := kept.connect()
	s.idp.signsIn(claims{"sub": "bob"})
	rig.Lacks(t, s.inbox(s.browser()).Text, "Editor")
	s.idp.signsIn(ada)
	account = account.Press("Disconnect")
	rig.Contains(t, account.Text, "Kept", "can no longer call")
	rig.Lacks(t, account.Text, "Editor")
	a.wantEnded(given)
	rig.Equal(t, s.status(keptTokens), http.StatusOK)
	s.wantAudited("client_disconnected")

	t.Log("So do the client, the provider, and a provider that answers for somebody else.")
	given = a.connect()
	rig.Equal(t, a.post("/oauth/revoke", "token", given.Refresh).Error, "")
	a.wantEnded(given)
	for _, turn := range []func(){func() { s.idp.failure = "invalid_grant" }, func() { s.idp.person = claims{"sub": "bob"} }} {
		given = a.connect()
		s.idp.change(turn)
		rig.Equal(t, a.refresh(given).Error, "invalid_grant")
		s.idp.change(func() { s.idp.failure, s.idp.person = "", ada })
		a.wantEnded(given)
	}

	t.Log("So does a revocation, after which the person can connect again at once.")
	rig.As[api.Revoked](s.staff("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", claims{"subject": "ada", "reason": "lost laptop"}))
	kept.wantEnded(keptTokens)
	rig.Equal(t, s.status(a.connect()), http.StatusOK)
}

func TestADisconnectionEndsTheClientsStream(t *testing.T) {
	t.Parallel()
	a := newSite(t).app("Editor")
	given := a.connect()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+"/mcp", nil)
	rig.Must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + given.Access}, "Accept": {"text/event-stream"}}
	stream, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer stream.Body.Close()
	rig.Equal(t, stream.StatusCode, http.StatusOK)
	rig.Equal(t, a.post("/oauth/revoke", "token", given.Refresh).Error, "")
	_, err = io.ReadAll(stream.Body)
	rig.Must(t, err)
}

func TestAPersonHasALimitedNumberOfGrants(t *testing.T) {
	t.Parallel()
	a := newSite(t).app("Editor")
	oldest, next := a.connect(), a.connect()
	for range 31 {
		a.connect()
	}
	a.wantEnded(oldest)
	rig.Equal(t, a.status(next), http.StatusOK)
}

func TestTokensFollowTheKeys(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rotate := func(args ...string) {
		if said, code := command.Run(t, append([]string{"keys", "rotate", "-c", s.ConfigFile()}, args...)...); code != 0 {
			t.Fatal(said)
		}
	}
	a := s.app("Editor")
	before := a.connect()
	rotate("decision")
	rotate("data")
	rig.Equal(t, s.status(before), http.StatusOK)
	after := a.refresh(before)
	rig.Equal(t, s.status(after), http.StatusOK)
	rotate("decision", "--compromised")
	a.wantEnded(after)
	rig.Equal(t, s.status(before), http.StatusUnauthorized)
	rig.Equal(t, s.status(a.connect()), http.StatusOK)
}

func TestARestoreBringsBackNoClient(t *testing.T) {
	t.Parallel()
	s, file := newSite(t), filepath.Join(t.TempDir(), "backup")
	run := func(name string) {
		if said, code := command.Run(t, name, file, "-c", s.ConfigFile()); code != 0 {
			t.Fatal(said)
		}
	}
	a := s.app("Editor")
	before := a.connect()
	run("backup")
	s.Stop()
	rig.Must(t, os.RemoveAll(filepath.Join(s.Dir, "data", "jetstream")))
	run("restore")
	s.start()
	rig.Equal(t, a.refresh(before).Error, "invalid_grant")
	rig.Equal(t, s.status(a.connect()), http.StatusOK)
}

func TestASessionRenews(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// Within the leeway, this is accepted and stale at once.
	expired := time.Now().Add(-time.Second).Unix()
	s.idp.signsIn(claims{"sub": "ada", "roles": []string{"Before"}, "exp": expired})
	b := s.browser()
	rig.Contains(t, s.inbox(b).Text, "Before")
	s.idp.signsIn(claims{"sub": "ada", "roles": []string{"After"}, "exp": expired})
	rig.Contains(t, b.Open(s.URL+"/inbox/account").Text, "After")
	s.idp.change(func() { s.idp.failure = "invalid_grant" })
	rig.Equal(t, b.Open(s.URL+"/inbox/account").URL.Path, "/inbox/signin")
}

func TestAForeignOriginIsRefusedOnEveryMethod(t *testing.T) {
	t.Parallel()
	s := prepare(t, plain, brokered, "/gate", false).start()
	from := func(origin string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Origin", origin) }
	}
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "POST", "DELETE", "PUT"} {
		for _, origin := range []string{"https://other.example", "null", "http://127.0.0.1:1"} {
			rig.Equal(t, s.staff("ada").Do(method, "/mcp", nil, from(origin)).Status, http.StatusForbidden)
			rig.Equal(t, s.User("").Do(method, "/mcp/", nil, from(origin)).Status, http.StatusForbidden)
		}
	}
	s.staff("ada").Do("GET", "/v1/intents", nil, from("https://other.example")).WantProblem(http.StatusForbidden, "wrong_origin")
	rig.Equal(t, s.staff("ada").Do("GET", "/v1/intents", nil, from(strings.TrimSuffix(s.URL, "/gate"))).Status, http.StatusOK)
}

func TestTheProvidersTokenBehindAGrant(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.idp.change(func() { s.idp.lifetime, s.idp.terse = 30, true })
	a := s.app("Editor")
	given := a.refresh(a.connect())
	current := func() string {
		token, err := s.Gateway.Broker().ProviderToken(t.Context(), given.Access)
		rig.Must(t, err)
		rig.Contains(t, token, "opaque-")
		return token
	}
	aboutToExpire := current()
	s.idp.change(func() { s.idp.lifetime = 3600 })
	renewed := current()
	rig.Equal(t, []bool{renewed == aboutToExpire, renewed == current()}, []bool{false, true})
	a.post("/oauth/revoke", "token", given.Access)
	_, err := s.Gateway.Broker().ProviderToken(t.Context(), given.Access)
	rig.Equal(t, errors.Is(err, signin.ErrSignedOut), true)
}
