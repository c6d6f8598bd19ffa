package signin_test

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

// None of these offers registration, or says that it has PKCE. Each has the traps that its documentation describes.
var (
	offline = []string{"openid", "profile", "email", "offline_access"}
	asks    = []string{"Ask"}

	entra = dialect{claims{"scopes_supported": offline, "cloud_instance_name": "microsoftonline.com"}, func(asked url.Values) (access, id claims) {
		backdated := time.Now().Add(-5 * time.Minute).Unix()
		id = claims{"sub": "pairwise-" + asked.Get("client_id"), "tid": rig.Tenant, "uti": "x", "iat": backdated, "nbf": backdated, "roles": asks}
		if strings.Contains(asked.Get("scope"), "profile") {
			id["oid"] = "ada-id"
		}
		// Without a scope of another API, the access token is Microsoft Graph's.
		return claims{"iss": "https://sts.windows.net/" + rig.Tenant + "/", "aud": "00000003-0000-0000-c000-000000000000"}, id
	}}
	okta = dialect{claims{"scopes_supported": offline}, func(asked url.Values) (access, id claims) {
		return claims{"aud": "api://default", "sub": "ada@example.com", "uid": "ada-id", "cid": asked.Get("client_id"), "groups": asks},
			claims{"sub": "ada-id", "idp": "00o1", "jti": "ID.1", "preferred_username": "ada@example.com"}
	}}
	auth0 = dialect{claims{"scopes_supported": offline}, func(asked url.Values) (access, id claims) {
		if audience := asked.Get("audience"); audience != "" {
			access = claims{"aud": []string{audience, "https://example.auth0.com/userinfo"}, "sub": "ada-id", "azp": asked.Get("client_id"), "permissions": asks}
		}
		return access, claims{"sub": "ada-id"}
	}}
	keycloak = dialect{claims{"scopes_supported": offline}, func(asked url.Values) (access, id claims) {
		return claims{"aud": []string{"nodgate", "account"}, "sub": "ada-id", "azp": asked.Get("client_id"), "realm_access": claims{"roles": asks}},
			claims{"sub": "ada-id", "azp": asked.Get("client_id")}
	}}
)

const clients = "client_id: web, cli_client_id: cli, broker: true"

func TestTheRecipes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		dialect
		settings, prompt string
	}{
		"Entra ID": {entra, "tenants: [" + rig.Tenant + "], sign_in: {" + clients + "}", "login"},
		"Okta":     {okta, "audiences: [api://default], roles_claim: groups, sign_in: {" + clients + "}", "login consent"},
		"Auth0":    {auth0, "audiences: [https://gate.example], roles_claim: permissions, sign_in: {" + clients + ", params: {audience: https://gate.example}}", "login consent"},
		"Keycloak": {keycloak, "audiences: [nodgate], roles_claim: realm_access.roles, sign_in: {" + clients + "}", "login consent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := prepare(t, c.dialect, c.settings, "", false).start()
			s.idp.signsIn(claims{"name": "Ada"})
			rig.Contains(t, rig.ToolNames(t, rig.SignIn(t, s.URL+"/mcp", s.consent)), "send_payment")
			a := s.app("Editor")
			s.Connect(a.refresh(a.connect()).Access).Ask("send_payment", `{"amount_cents":1}`)
			rig.Contains(t, s.inbox(s.browser()).Text, "ada-id", "<bdi>Ask</bdi>", "Editor")

			// A device endpoint can be blocked, or drop max_age, so --fresh goes by the browser too.
			said := command.Login(t, func(page string) { s.browser().Open(page) }, "--fresh", "--url", s.URL)
			rig.Contains(t, said, "as ada-id", "Roles: Ask")
			rig.Equal(t, []string{s.idp.lastAsked("prompt"), s.idp.lastAsked("max_age")}, []string{c.prompt, "0"})
			said, _ = command.Run(t, "list", "--url", s.URL)
			rig.Contains(t, said, "send_payment")
		})
	}
}

func TestEntrasTokens(t *testing.T) {
	t.Parallel()
	s := prepare(t, entra, "tenants: ["+rig.Tenant+`], grant_roles: [{when: '"ops" in claims.groups', roles: [Approve]}], sign_in: {`+clients+"}", "", false).start()
	s.idp.signsIn(claims{"_claim_names": claims{"groups": "src1"}})
	rig.Contains(t, s.inbox(s.browser()).Text, "group overage")
	rig.Equal(t, s.idp.lastAsked("prompt"), "")

	idToken := func(oid string, issued time.Time, more claims) *rig.User {
		dated := issued.Add(-5 * time.Minute).Unix()
		all := claims{"iss": s.idp.URL, "aud": "cli", "azp": nil, "scp": nil, "oid": oid, "tid": rig.Tenant, "uti": "x", "iat": dated, "nbf": dated}
		maps.Copy(all, more)
		return s.User(s.idp.signer.Token(all))
	}
	status := func(u *rig.User) int { return u.Do(http.MethodPost, "/v1/inbox/links", nil).Status }
	rig.Equal(t, status(idToken("ada", time.Now(), nil)), http.StatusOK)
	// Any app of the directory can get a token for this audience, and an inbox's ID token is no bearer token.
	rig.Equal(t, status(idToken("app", time.Now(), claims{"azp": "other"})), http.StatusUnauthorized)
	rig.Equal(t, status(idToken("ada", time.Now(), claims{"scp": "access"})), http.StatusUnauthorized)
	rig.Equal(t, status(idToken("ada", time.Now(), claims{"aud": "web"})), http.StatusUnauthorized)

	admin := idToken("admin", time.Now(), claims{"roles": intent.RoleAdmin})
	at := rig.As[api.Revoked](admin.Do(http.MethodPost, "/v1/revocations", claims{"subject": "ada", "reason": "lost laptop"})).At
	rig.Equal(t, status(idToken("ada", at, nil)), http.StatusUnauthorized)
	// Nothing in a token says how far it was dated back, so one that may be from before the revocation is refused.
	rig.Equal(t, status(idToken("ada", at.Add(5*time.Minute-time.Second), nil)), http.StatusUnauthorized)
	rig.Equal(t, status(idToken("ada", at.Add(5*time.Minute+time.Second), nil)), http.StatusOK)

	t.Log("A sign-in that began after a revocation counts at once, and one that began before it does not.")
	s.idp.signsIn(claims{"name": "Ada"})
	a, early := s.app("Editor"), s.browser()
	early.StopAt = s.URL + "/inbox/callback"
	callback := early.Open(a.page()).Press("Allow").URL.String()
	rig.As[api.Revoked](admin.Do(http.MethodPost, "/v1/revocations", claims{"subject": "ada-id", "reason": "lost laptop"}))
	early.StopAt = rig.Callback
	code := early.Open(callback).URL.Query().Get("code")
	rig.Equal(t, code != "", true)
	rig.Equal(t, a.redeem(code).Error, "invalid_grant")
	rig.Equal(t, s.status(a.connect()), http.StatusOK)
	rig.Contains(t, s.inbox(s.browser()).Text, "ada-id", "Sign out")
}

func TestInitWritesAProviderWithTheBroker(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "nodgate.yaml")
	said, _ := command.Run(t, "init", filepath.Dir(file), "--issuer", "https://id.example.com/realms/a", "--client-id", "0123")
	rig.Contains(t, said, "/inbox/callback")
	cfg, err := config.Load(file)
	rig.Must(t, errors.Join(err, gateway.Check(cfg, nil)))
	rig.Equal(t, len(cfg.Issuers), 1)
	rig.Equal(t, cfg.Issuers[0].Brokers(), true)
	rig.Equal(t, cfg.Issuers[0].ApproverClients, []string{"0123"})
}
