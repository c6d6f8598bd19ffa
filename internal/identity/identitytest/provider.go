// Package identitytest is an OIDC provider on loopback, for tests.
package identitytest

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// What a token says unless its claims say otherwise.
const (
	Audience = "api://nodgate"
	Subject  = "requester"
	Client   = "agent-client"
)

// ApproverClient is the client that [Provider.Issuer] lets carry decisions.
const ApproverClient = "approver-client"

// Claims is the payload of a token.
type Claims = map[string]any

// RSA keys are slow to generate, so all providers of a process take turns with these.
var rsaKeys = [...]func() (*rsa.PrivateKey, error){sync.OnceValues(generate), sync.OnceValues(generate)}

func generate() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) }

// A Provider serves discovery and one signing key. It is safe for concurrent use.
type Provider struct {
	// URL is its address and its issuer name.
	URL string

	t          testing.TB
	generation atomic.Int64
	fetches    atomic.Int64
	down       atomic.Bool
}

// New starts a provider that stops when the test ends.
func New(t testing.TB) *Provider {
	t.Helper()
	p := &Provider{t: t}
	p.key() // now, so that no request has to wait for it
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return p
}

// Issuer returns configuration that accepts the provider's tokens.
func (p *Provider) Issuer() endpoint.Issuer {
	return endpoint.Issuer{
		Issuer:          p.URL,
		Audiences:       []string{Audience},
		ApproverClients: []string{ApproverClient},
		RolesClaim:      "roles",
		Algorithms:      []string{"RS256"},
	}
}

// Token mints a person's token that is good for an hour. The given claims
// replace the defaults, and a nil value removes one.
func (p *Provider) Token(claims Claims) string {
	p.t.Helper()
	now := time.Now()
	all := jwt.MapClaims{
		"iss": p.URL, "aud": Audience, "sub": Subject, "azp": Client, "scp": "access",
		"iat": now.Unix(), "exp": now.Add(time.Hour).Unix(),
	}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	id, key := p.key()
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, all)
	token.Header["kid"] = id
	signed, err := token.SignedString(key)
	p.check(err)
	return signed
}

// Rotate replaces the signing key, and stops publishing the old one.
func (p *Provider) Rotate() {
	p.generation.Add(1)
	p.key()
}

// SetDown makes the provider answer every request with 503, or ends that.
func (p *Provider) SetDown(down bool) { p.down.Store(down) }

// Fetches is how many times the key set has been served.
func (p *Provider) Fetches() int { return int(p.fetches.Load()) }

// JWK returns the public half of the signing key.
func (p *Provider) JWK() jwkset.JWKMarshal {
	id, key := p.key()
	jwk, err := jwkset.NewJWKFromKey(&key.PublicKey, jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id, USE: jwkset.UseSig}})
	p.check(err)
	return jwk.Marshal()
}

func (p *Provider) key() (string, *rsa.PrivateKey) {
	generation := int(p.generation.Load())
	key, err := rsaKeys[generation%len(rsaKeys)]()
	p.check(err)
	return fmt.Sprint("key-", generation), key
}

func (p *Provider) check(err error) {
	if err != nil {
		p.t.Errorf("identitytest: %v", err)
	}
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case p.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		_ = json.MarshalWrite(w, map[string]string{"issuer": p.URL, "jwks_uri": p.URL + "/keys"})
	case r.URL.Path == "/keys":
		p.fetches.Add(1)
		_ = json.MarshalWrite(w, jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{p.JWK()}})
	default:
		http.NotFound(w, r)
	}
}
