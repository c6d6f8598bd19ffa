package signin_test

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
)

type claims = identitytest.Claims

// A dialect is how one provider departs from the others.
type dialect struct {
	discovery claims
	// tokens returns the claims of both for a sign-in that asked for this. An access token without any is opaque.
	tokens func(asked url.Values) (access, id claims)
}

// A provider lets whoever comes straight through, as one does for a person who is signed in. Each code and refresh token works once.
type provider struct {
	URL    string
	signer *identitytest.Provider
	dialect

	mu sync.Mutex
	// person is added to the claims of both tokens.
	person claims
	issued map[string]url.Values
	// asked is the last sign-in's query.
	asked url.Values
	// lifetime is that of access tokens, in seconds.
	lifetime int
	// terse leaves the ID token out of a refresh.
	terse bool
	// failure, unless it is empty, is the error of the token endpoint.
	failure string
}

var plain = dialect{
	discovery: claims{"scopes_supported": []string{"openid", "profile", "email", "groups", "offline_access"}},
	tokens:    func(url.Values) (_, _ claims) { return nil, claims{} },
}

func newProvider(t testing.TB, d dialect) *provider {
	p, mux := &provider{signer: identitytest.New(t), dialect: d, issued: map[string]url.Values{}}, http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.URL = server.URL
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		document := claims{"issuer": p.URL, "jwks_uri": p.signer.URL + "/keys", "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token"}
		maps.Copy(document, d.discovery)
		_ = json.MarshalWrite(w, document)
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		p.change(func() {
			code := rand.Text()
			p.asked, p.issued[code] = r.URL.Query(), r.URL.Query()
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code="+code+"&state="+r.FormValue("state"), http.StatusFound)
		})
	})
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) { p.change(func() { p.token(w, r) }) })
	return p
}

func (p *provider) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *provider) signsIn(person claims) { p.change(func() { p.person = person }) }

func (p *provider) lastAsked(name string) (value string) {
	p.change(func() { value = p.asked.Get(name) })
	return value
}

func (p *provider) token(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	key := r.FormValue("code") + r.FormValue("refresh_token")
	asked := p.issued[key]
	if p.failure != "" || asked == nil || r.Form.Has("code") && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != asked.Get("code_challenge") {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.MarshalWrite(w, claims{"error": cmp.Or(p.failure, "invalid_grant")})
		return
	}
	delete(p.issued, key)
	sign := func(base, own claims) string {
		all := claims{"iss": p.URL, "azp": nil, "scp": nil, "auth_time": time.Now().Unix()}
		for _, more := range []claims{base, p.person, own} {
			maps.Copy(all, more)
		}
		return p.signer.Token(all)
	}
	access, id := p.tokens(asked)
	answer := claims{
		"token_type": "Bearer", "expires_in": cmp.Or(p.lifetime, 3600), "access_token": "opaque-" + rand.Text(),
		"id_token": sign(claims{"aud": asked.Get("client_id"), "nonce": asked.Get("nonce")}, id),
	}
	if p.terse && r.Form.Has("refresh_token") {
		delete(answer, "id_token")
	}
	if access != nil {
		answer["access_token"] = sign(nil, access)
	}
	if strings.Contains(asked.Get("scope"), "offline_access") {
		next := "refresh-" + rand.Text()
		answer["refresh_token"], p.issued[next] = next, asked
	}
	_ = json.MarshalWrite(w, answer)
}
