package identity_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
)

const discovery = "/.well-known/openid-configuration"

// site serves JSON documents or handlers by path, and returns its URL.
func site(t *testing.T, pages func(url string) map[string]any) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch page := pages("http://" + r.Host)[r.URL.Path].(type) {
		case nil:
			http.NotFound(w, r)
		case http.Handler:
			page.ServeHTTP(w, r)
		default:
			_ = json.MarshalWrite(w, page)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// keyOf returns p's public key with more members.
func keyOf(p *identitytest.Provider, more claims) claims {
	jwk := p.JWK()
	key := claims{"kty": "RSA", "kid": jwk.KID, "n": jwk.N, "e": jwk.E}
	maps.Copy(key, more)
	return key
}

func issuerAt(p *identitytest.Provider, name string, tenants ...string) endpoint.Issuer {
	cfg := p.Issuer()
	cfg.Issuer, cfg.Tenants = name, tenants
	return cfg
}

func TestRolloverAdmitsTheNewKeyAndEndsTheOld(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	v := run(t, newVerifier(p.Issuer()))
	old := p.Token(nil)
	wantOutcome(t, v, old, "ok")
	p.Rotate()
	fresh := p.Token(nil)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { wantOutcome(t, v, fresh, "ok") })
	}
	callers.Wait()
	for range 20 {
		wantOutcome(t, v, old, "invalid_token kid")
	}
	if got := p.Fetches(); got > 4 {
		t.Errorf("unknown keys caused %d fetches, want at most 3", got-1)
	}
}

func TestRefreshEndsACachedTokenWhoseKeyWasWithdrawn(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	v := newVerifier(p.Issuer())
	v.RefreshEvery(10 * time.Millisecond)
	token := p.Token(nil)
	wantOutcome(t, run(t, v), token, "ok")
	p.Rotate()
	pacetest.Eventually(t, "a refusal", func() bool { _, err := v.Verify(t.Context(), token); return err != nil })
}

func TestAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	p, healthy := identitytest.New(t), identitytest.New(t)
	p.SetDown(true)
	v := run(t, newVerifier(p.Issuer(), healthy.Issuer()))
	wantOutcome(t, v, p.Token(nil), "issuer_unavailable")
	wantOutcome(t, v, healthy.Token(nil), "ok")

	p.SetDown(false)
	pacetest.Eventually(t, "a retry that no request caused", func() bool { return p.Fetches() > 0 })
	wantOutcome(t, v, p.Token(nil), "ok")

	p.SetDown(true)
	unseen := p.Token(claims{"sub": "approver"})
	p.Rotate()
	wantOutcome(t, v, p.Token(nil), "issuer_unavailable")
	wantOutcome(t, v, unseen, "ok")
}

func TestAnIssuerThatHangsDoesNotHoldRequests(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	var answered atomic.Bool
	url := site(t, func(string) map[string]any {
		return claims{discovery: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-t.Context().Done():
			case <-r.Context().Done():
			}
			answered.Store(true)
		})}
	})
	wantOutcome(t, newVerifier(issuerAt(p, url)), p.Token(claims{"iss": url}), "issuer_unavailable")
	if answered.Load() {
		t.Error("the request waited for the fetch to end")
	}
}

func TestWhichKeysAreUsed(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	spare := keyOf(p, claims{"kid": "spare"})
	for name, tc := range map[string]struct {
		keys []any
		want string
	}{
		"beside malformed keys": {[]any{7, claims{"kty": "RSA", "n": "!"}, claims{"kty": "new"}, keyOf(p, nil)}, "ok"},
		"with a certificate":    {[]any{keyOf(p, claims{"x5c": []string{"AAAA"}, "x5t": "AAAA"})}, "ok"},
		"for encryption":        {[]any{spare, keyOf(p, claims{"use": "enc"})}, "invalid_token kid"},
		"for wrapping":          {[]any{spare, keyOf(p, claims{"key_ops": []string{"wrapKey"}})}, "invalid_token kid"},
		"for another algorithm": {[]any{keyOf(p, claims{"alg": "PS256"})}, "invalid_token kid"},
		"for another issuer":    {[]any{keyOf(p, claims{"issuer": "https://id.example"})}, "invalid_token kid"},
		"too short":             {[]any{spare, keyOf(p, claims{"n": p.JWK().N[:172]})}, "invalid_token kid"},
		"none":                  {nil, "issuer_unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			url := site(t, func(url string) map[string]any {
				return claims{discovery: claims{"issuer": url, "jwks_uri": url + "/keys"}, "/keys": claims{"keys": tc.keys}}
			})
			wantOutcome(t, run(t, newVerifier(issuerAt(p, url))), p.Token(claims{"iss": url}), tc.want)
		})
	}
}

func TestRolloverOfEllipticKeysWithoutIDs(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[ecdsa.PrivateKey]
	url := site(t, func(url string) map[string]any {
		jwk := must(jwkset.NewJWKFromKey(&current.Load().PublicKey, jwkset.JWKOptions{})).Marshal()
		return claims{discovery: claims{"issuer": url, "jwks_uri": url + "/keys"}, "/keys": claims{"keys": []any{jwk}}}
	})
	v := newVerifier(endpoint.Issuer{Issuer: url, Audiences: []string{"api"}, Algorithms: []string{"ES256"}})
	token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"iss": url, "aud": "api", "sub": "requester", "exp": time.Now().Add(time.Hour).Unix()})
	for range 2 {
		current.Store(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
		wantOutcome(t, v, must(token.SignedString(current.Load())), "ok")
	}
}

func TestBadDiscoveryIsRefusedAndLogged(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	notHTTPS := strings.Replace(p.URL, "http:", "ftp:", 1) + "/keys"
	for _, tc := range []struct {
		document func(url string) any
		want     string
	}{
		{func(url string) any { return claims{"issuer": url + "/", "jwks_uri": p.URL + "/keys"} }, "calls itself"},
		{func(url string) any { return claims{"issuer": url + "/{tenantid}", "jwks_uri": p.URL + "/keys"} }, "calls itself"},
		{func(url string) any { return claims{"issuer": url, "jwks_uri": notHTTPS} }, "must use https"},
		{func(string) any { return http.RedirectHandler(notHTTPS, http.StatusFound) }, "must use https"},
		{func(string) any { return http.RedirectHandler(discovery, http.StatusFound) }, "too many redirects"},
		{func(string) any { return claims{"padding": strings.Repeat("x", 1<<20)} }, "more than 1 MiB"},
		{func(string) any { return nil }, "answered 404"},
	} {
		url := site(t, func(url string) map[string]any { return claims{discovery: tc.document(url)} })
		var log bytes.Buffer
		v := must(identity.NewVerifier([]endpoint.Issuer{issuerAt(p, url)}, slog.New(slog.NewTextHandler(&log, nil))))
		wantOutcome(t, v, p.Token(claims{"iss": url}), "issuer_unavailable")
		if !strings.Contains(log.String(), tc.want) {
			t.Errorf("logged %q, want %q", &log, tc.want)
		}
	}
}

func TestMultiTenantEntra(t *testing.T) {
	t.Parallel()
	p := identitytest.New(t)
	url := site(t, func(url string) map[string]any {
		v2 := claims{"issuer": url + "/{tenantid}/v2.0", "jwks_uri": url + "/keys2"}
		return claims{
			"/common" + discovery:             claims{"issuer": url + "/sts/{tenantid}/", "jwks_uri": url + "/keys1"},
			"/common/v2.0" + discovery:        v2,
			"/organizations/v2.0" + discovery: v2,
			"/bound/common/v2.0" + discovery:  claims{"issuer": v2["issuer"], "jwks_uri": url + "/keysA"},
			"/keys1":                          claims{"keys": []any{keyOf(p, nil)}},
			"/keys2":                          claims{"keys": []any{keyOf(p, claims{"issuer": v2["issuer"]})}},
			"/keysA":                          claims{"keys": []any{keyOf(p, claims{"issuer": url + "/" + tenantA + "/v2.0"})}},
		}
	})
	v1 := func(tenant string) string { return p.Token(claims{"iss": url + "/sts/" + tenant + "/", "tid": tenant}) }
	v2 := func(tenant, tid string) string {
		return p.Token(claims{"iss": url + "/" + tenant + "/v2.0", "tid": tid})
	}

	for _, path := range []string{"/common/v2.0", "/organizations/v2.0", "/{tenantid}/v2.0"} {
		v := run(t, newVerifier(issuerAt(p, url+path, tenantA, tenantB)))
		wantOutcome(t, v, v2(tenantA, tenantA), "ok")
		wantOutcome(t, v, v2(tenantB, tenantB), "ok")
		wantOutcome(t, v, v2(tenantC, tenantC), "invalid_token tid")
		wantOutcome(t, v, v2(tenantC, tenantA), "invalid_token iss")
		wantOutcome(t, v, v2("organizations", tenantA), "invalid_token iss")
		wantOutcome(t, v, v2("{tenantid}", tenantA), "invalid_token iss")
		wantOutcome(t, v, v1(tenantA), "invalid_token iss")
	}
	t.Run("v1 and v2 are one directory", func(t *testing.T) {
		v := run(t, newVerifier(issuerAt(p, url+"/common", tenantA), issuerAt(p, url+"/common/v2.0", tenantA)))
		if a, b := must(v.Verify(t.Context(), v1(tenantA))), must(v.Verify(t.Context(), v2(tenantA, tenantA))); !a.Is(b.Principal) {
			t.Errorf("%v and %v differ", a, b)
		}
	})
	t.Run("a tenant's own key signs for no other", func(t *testing.T) {
		v := run(t, newVerifier(issuerAt(p, url+"/bound/common/v2.0", tenantA, tenantB)))
		wantOutcome(t, v, v2(tenantA, tenantA), "ok")
		wantOutcome(t, v, v2(tenantB, tenantB), "invalid_token kid")
	})
	t.Run("before discovery", func(t *testing.T) {
		wantOutcome(t, newVerifier(issuerAt(p, url+"/absent/common", tenantA)), v1(tenantA), "issuer_unavailable")
	})
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		issuer, keys string
		want         bool
	}{
		{"https://id.example", "https://keys.example", true},
		{"http://localhost:8081", "http://[::1]:8081/keys", true},
		{"http://localhost:8081", "http://keys.example", false},
		{"https://id.example", "http://keys.example", false},
		{"https://id.example", "http://127.0.0.1/keys", false},
	} {
		if err := identity.Permit(tc.issuer, tc.keys); (err == nil) != tc.want {
			t.Errorf("%s with keys at %s: got %v, want permitted=%t", tc.issuer, tc.keys, err, tc.want)
		}
	}
}
