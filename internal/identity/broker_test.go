package identity_test

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

const provider = "https://id.invalid"

// brokering returns a verifier that is never run, and so asks its provider nothing.
func brokering() (*identity.Verifier, identity.Broker, ed25519.PrivateKey) {
	public, key, _ := ed25519.GenerateKey(nil)
	b := identity.Broker{PublicURL: "https://gate.example", Keys: func(time.Duration) []ed25519.PublicKey { return []ed25519.PublicKey{public} }}
	return newVerifier(endpoint.Issuer{Issuer: provider, Algorithms: []string{"RS256"}, SignIn: &endpoint.SignIn{Broker: true}}).With(b), b, key
}

var administrator = intent.Principal{
	Tenant: provider, Subject: "ada", Kind: intent.Person, ApproverClient: true, Roles: []string{intent.RoleAdmin, "Approve", intent.RoleAudit},
}

func TestBrokerTokens(t *testing.T) {
	t.Parallel()
	v, b, key := brokering()
	soon := time.Now().Add(time.Minute)
	p := must(v.Verify(t.Context(), must(b.Sign(key, "grant", provider, administrator, soon))))
	if p.Kind != intent.Agent || p.ApproverClient || len(p.Roles) != 1 {
		t.Errorf("the token stands for %+v", p)
	}
	_, _, otherKey := brokering()
	for name, token := range map[string]string{
		"expired":             must(b.Sign(key, "grant", provider, administrator, time.Now().Add(-time.Minute))),
		"of another key":      must(b.Sign(otherKey, "grant", provider, administrator, soon)),
		"of another gateway":  must(identity.Broker{PublicURL: "https://other.example"}.Sign(key, "grant", provider, administrator, soon)),
		"of another provider": must(b.Sign(key, "grant", "https://other.invalid", administrator, soon)),
		"of another tenant":   must(b.Sign(key, "grant", provider, intent.Principal{Tenant: "other", Subject: "ada"}, soon)),
	} {
		if _, err := v.Verify(t.Context(), token); err == nil {
			t.Errorf("a token %s was accepted", name)
		}
	}
}

func BenchmarkBrokerToken(b *testing.B) {
	v, broker, key := brokering()
	token := must(broker.Sign(key, "grant", provider, administrator, time.Now().Add(time.Hour)))
	for b.Loop() {
		must(v.Verify(b.Context(), token))
	}
}
