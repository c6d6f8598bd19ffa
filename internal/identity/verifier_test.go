package identity_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
)

type claims = identitytest.Claims

const (
	tenantA = "aaaaaaaa-1111-2222-3333-444444444444"
	tenantB = "bbbbbbbb-1111-2222-3333-444444444444"
	tenantC = "cccccccc-1111-2222-3333-444444444444"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newVerifier(issuers ...endpoint.Issuer) *identity.Verifier {
	return must(identity.NewVerifier(issuers, slog.New(slog.DiscardHandler)))
}

// run keeps v running for the rest of the test, and returns once it has tried its issuers.
func run(t *testing.T, v *identity.Verifier) *identity.Verifier {
	stopped := make(chan struct{})
	go func() { v.Run(t.Context()); close(stopped) }()
	t.Cleanup(func() { <-stopped })
	<-v.Tried()
	return v
}

// wantOutcome checks for "ok", or for a failure's code followed by its claim.
func wantOutcome(t *testing.T, v *identity.Verifier, token, want string) {
	t.Helper()
	got := "ok"
	_, err := v.Verify(t.Context(), token)
	if err != nil {
		refusal, ok := errors.AsType[*identity.Error](err)
		if !ok {
			t.Fatalf("got %T, want *identity.Error", err)
		}
		got = strings.TrimSpace(string(refusal.Code) + " " + refusal.Claim)
		if strings.Contains(err.Error(), "MARKER") {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
	if got != want {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestWhichTokensAreAccepted(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	cfg := p.Issuer()
	cfg.Tenants = []string{tenantA}
	v := run(t, newVerifier(cfg))
	in := func(d time.Duration) int64 { return time.Now().Add(d).Unix() }
	with := func(name string, value any) string {
		c := claims{"tid": tenantA}
		c[name] = value
		return p.Token(c)
	}
	good := with("name", "Requester")
	other := with("name", "MARKER")
	signed := func(method jwt.SigningMethod, key any) string {
		return must(jwt.NewWithClaims(method, jwt.MapClaims{"iss": p.URL}).SignedString(key))
	}
	critical := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"iss": p.URL})
	critical.Header["crit"] = []string{"MARKER"}

	for _, tc := range []struct{ name, token, want string }{
		{"good", good, "ok"},
		{"one of several audiences", with("aud", []string{"other", identitytest.Audience}), "ok"},
		{"issuer's clock slightly ahead", with("nbf", in(10*time.Second)), "ok"},
		{"tenant in upper case", with("tid", strings.ToUpper(tenantA)), "ok"},
		{"just under the size limit", with("padding", strings.Repeat("x", 47<<10)), "ok"},
		{"over the size limit", with("padding", strings.Repeat("x", 48<<10)), "invalid_token"},
		{"empty", "", "invalid_token"},
		{"not a JWT", "MARKER", "invalid_token"},
		{"another token's signature", other[:strings.LastIndex(other, ".")] + good[strings.LastIndex(good, "."):], "invalid_token"},
		{"unsigned", signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "invalid_token alg"},
		{"symmetric", signed(jwt.SigningMethodHS256, []byte(p.JWK().N)), "invalid_token alg"},
		{"critical extension", must(critical.SigningString()) + ".AAAA", "invalid_token crit"},
		{"other issuer", with("iss", p.URL+"/MARKER"), "invalid_token iss"},
		{"no issuer", with("iss", nil), "invalid_token iss"},
		{"other audience", with("aud", "MARKER"), "invalid_token aud"},
		{"no audience", with("aud", nil), "invalid_token aud"},
		{"expired", with("exp", in(-time.Minute)), "invalid_token exp"},
		{"no expiry", with("exp", nil), "invalid_token exp"},
		{"expiry is text", with("exp", "MARKER"), "invalid_token exp"},
		{"not valid yet", with("nbf", in(time.Hour)), "invalid_token nbf"},
		{"start is text", with("nbf", "MARKER"), "invalid_token nbf"},
		{"other tenant", with("tid", "MARKER"), "invalid_token tid"},
		{"no tenant", with("tid", nil), "invalid_token tid"},
		{"no subject", with("sub", nil), "invalid_token sub"},
	} {
		t.Run(tc.name, func(t *testing.T) { wantOutcome(t, v, tc.token, tc.want) })
	}
}

func TestPrincipal(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	issued := time.Now().Truncate(time.Second)
	for name, tc := range map[string]struct {
		tenants, approvers []string
		claims             claims
		want               intent.Principal
	}{
		"Entra v2": {
			[]string{strings.ToUpper(tenantA)},
			[]string{strings.ToUpper(tenantC)},
			claims{"tid": tenantA, "oid": "object", "azp": tenantC, "name": "Approver", "preferred_username": "approver@example.com"},
			intent.Principal{Tenant: tenantA, Subject: "object", Name: "Approver", OtherNames: []string{"approver@example.com"}, Client: tenantC, ApproverClient: true},
		},
		"Entra v1": {
			[]string{tenantA},
			[]string{"inbox"},
			claims{"tid": strings.ToUpper(tenantA), "oid": "object", "azp": nil, "appid": "INBOX", "upn": "approver@example.com"},
			intent.Principal{Tenant: tenantA, Subject: "object", Name: "approver@example.com", Client: "INBOX"},
		},
		"an issuer without tenants cannot claim one": {
			nil, nil,
			claims{"tid": tenantA, "azp": nil, "client_id": "cli", "email": "requester@example.com"},
			intent.Principal{Tenant: p.URL, Subject: "requester", Name: "requester@example.com", Email: "requester@example.com", Client: "cli"},
		},
		"no client is never an approver client": {
			nil, []string{""}, claims{"azp": nil}, intent.Principal{Tenant: p.URL, Subject: "requester"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := p.Issuer()
			cfg.Tenants, cfg.ApproverClients = tc.tenants, tc.approvers
			tc.claims["iat"], tc.want.IssuedAt, tc.want.Kind = issued.Unix(), issued, intent.Person
			got, err := run(t, newVerifier(cfg)).Verify(t.Context(), p.Token(tc.claims))
			if diff := cmp.Diff(tc.want, got.Principal); err != nil || diff != "" {
				t.Errorf("error %v, -want +got:\n%s", err, diff)
			}
		})
	}
}

func TestKind(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	v := run(t, newVerifier(p.Issuer()))
	for _, tc := range []struct {
		name   string
		claims claims
		want   intent.Kind
	}{
		{"plain OIDC user without scopes", claims{"scp": nil}, intent.Person},
		{"Entra user", claims{"tid": tenantA, "oid": "o"}, intent.Person},
		{"Entra user without scp", claims{"tid": tenantA, "oid": "o", "scp": nil, "idtyp": "user"}, intent.Person},
		{"Entra user with other facets", claims{"xms_act_fct": "3 111", "xms_sub_fct": "1 113"}, intent.Person},
		{"Entra app", claims{"idtyp": "app"}, intent.App},
		{"Entra app without idtyp", claims{"tid": tenantA, "oid": "o", "scp": nil}, intent.App},
		{"Entra autonomous agent", claims{"tid": tenantA, "oid": "o", "scp": "/", "xms_act_fct": "11"}, intent.App},
		{"Entra agent user account", claims{"idtyp": "user", "xms_sub_fct": "1 13", "xms_act_fct": "11"}, intent.App},
		{"Entra delegated agent", claims{"idtyp": "user", "xms_act_fct": "3 11"}, intent.Agent},
		{"RFC 8693 actor", claims{"act": claims{"sub": "agent"}}, intent.Agent},
		{"Keycloak user", claims{"scp": nil, "scope": "profile", "preferred_username": "requester"}, intent.Person},
		{"Keycloak service account", claims{"preferred_username": "service-account-batch"}, intent.App},
		{"Keycloak service account without a profile", claims{"clientHost": "127.0.0.1"}, intent.App},
		{"Auth0 grant type", claims{"gty": "client-credentials"}, intent.App},
		{"Auth0 client subject", claims{"sub": "batch@clients"}, intent.App},
		{"Okta user", claims{"azp": nil, "cid": "c", "uid": "u", "scp": []string{"access"}}, intent.Person},
		{"Okta client", claims{"azp": nil, "cid": "c", "scp": []string{"access"}}, intent.App},
		{"RFC 9068 client", claims{"azp": nil, "client_id": "batch", "sub": "batch"}, intent.App},
	} {
		if got, err := v.Verify(t.Context(), p.Token(tc.claims)); got.Kind != tc.want {
			t.Errorf("%s: got %q (%v), want %q", tc.name, got.Kind, err, tc.want)
		}
	}
}

func TestRoles(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	roles := []string{"Orders.Read", "Finance approvers"}
	for _, tc := range []struct {
		claim  string
		claims claims
		want   []string
	}{
		{"roles", claims{"roles": roles}, roles},
		{"roles", claims{"groups": roles}, nil},
		{"roles", claims{"roles": claims{"Orders.Read": true}}, nil},
		{"groups", claims{"groups": "Finance approvers"}, roles[1:]},
		{"https://example.com/roles", claims{"https://example.com/roles": roles}, roles},
		{"realm_access.roles", claims{"realm_access": claims{"roles": roles}}, roles},
		{"realm_access.roles", claims{"realm_access": "roles"}, nil},
		{"resource_access.gate.example.roles", claims{"resource_access": claims{"gate.example": claims{"roles": roles}}}, roles},
		{"a.b", claims{"a.b": roles, "a": claims{"b": []string{"nested"}}}, roles},
	} {
		cfg := p.Issuer()
		cfg.RolesClaim = tc.claim
		v, token := run(t, newVerifier(cfg)), p.Token(tc.claims)
		for range 2 {
			got, err := v.Verify(t.Context(), token)
			if err != nil || !slices.Equal(got.Roles, tc.want) {
				t.Errorf("%s in %v: got %q (%v), want %q", tc.claim, tc.claims, got.Roles, err, tc.want)
			}
			clear(got.Roles) // must not reach the cache
		}
	}
}

func TestUnsafeConfigurationIsRefused(t *testing.T) {
	t.Parallel()
	good := endpoint.Issuer{Issuer: "https://id.example/realms/common", Audiences: []string{"api"}, Algorithms: []string{"RS256"}}
	newVerifier(good)
	with := func(change func(*endpoint.Issuer)) []endpoint.Issuer {
		cfg := good
		change(&cfg)
		return []endpoint.Issuer{cfg}
	}
	named := func(name string) []endpoint.Issuer { return with(func(c *endpoint.Issuer) { c.Issuer = name }) }
	for _, tc := range []struct {
		issuers []endpoint.Issuer
		want    string
	}{
		{nil, "no issuers"},
		{[]endpoint.Issuer{good, good}, "listed twice"},
		{named(""), "issuer is empty"},
		{named("id.example"), "not a URL"},
		{named("http://id.example"), "must use https"},
		{named("https://id.example/common"), "under tenants"},
		{named("https://id.example/organizations/v2.0"), "under tenants"},
		{named("https://id.example/{tenantid}/v2.0"), "under tenants"},
		{with(func(c *endpoint.Issuer) { c.Audiences = nil }), "audiences"},
		{with(func(c *endpoint.Issuer) { c.Algorithms = nil }), "algorithms"},
		{with(func(c *endpoint.Issuer) { c.Algorithms = []string{"HS256"} }), "not supported"},
		{with(func(c *endpoint.Issuer) { c.PublicKey = "absent.pem" }), "[EdDSA]"},
		{with(func(c *endpoint.Issuer) { c.PublicKey, c.Algorithms = "absent.pem", []string{"EdDSA"} }), "absent.pem"},
	} {
		if _, err := identity.NewVerifier(tc.issuers, slog.Default()); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%v: got %v, want %q", tc.issuers, err, tc.want)
		}
	}
}
