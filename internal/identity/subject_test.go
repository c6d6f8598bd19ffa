package identity_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
)

func TestOnePersonHasOneSubject(t *testing.T) {
	t.Parallel()
	type claims = identitytest.Claims
	provider := identitytest.New(t)
	verifier, err := identity.NewVerifier([]endpoint.Issuer{provider.Issuer()}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	go verifier.Run(t.Context())
	<-verifier.Tried()
	describe := func(c identity.Credential, err error) string {
		if err != nil {
			return "refused"
		}
		return strings.Join(c.Subjects(), " ")
	}
	okta, entra := claims{"sub": "ann@example.com", "uid": "00u1", "cid": "c"}, claims{"sub": "pairwise", "tid": "t", "uti": "u"}
	for _, c := range []struct {
		name   string
		claims claims
		want   string
	}{
		{"Okta's access token", okta, "00u1 ann@example.com"},
		{"Okta's ID token", claims{"sub": "00u1", "jti": "ID.x", "idp": "00o1", "preferred_username": "ann@example.com"}, "00u1 ann@example.com"},
		{"an Okta app", claims{"sub": "c", "cid": "c"}, "c"},
		{"another provider's uid and username", claims{"sub": "s", "uid": "bob", "preferred_username": "bob"}, "s"},
		{"Entra's access token", claims{"sub": "pairwise", "oid": "o", "tid": "t", "uti": "u"}, "o"},
		{"Entra's ID token", claims{"sub": "pairwise", "oid": "o", "tid": "t", "uti": "u", "scp": nil}, "o pairwise"},
		{"Entra without oid", entra, "refused"},
	} {
		if got := describe(verifier.Verify(t.Context(), provider.Token(c.claims))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
	for want, id := range map[string]claims{"00u1 ann@example.com": {"sub": "00u1"}, "00u2": {"sub": "00u2"}, "refused": entra} {
		id["aud"], id["azp"] = "inbox", "inbox"
		c, err := verifier.VerifyID(t.Context(), provider.URL, "inbox", provider.Token(id))
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(c.Alone(provider.Token(okta))); got != want {
			t.Errorf("signing in with %v: got %q, want %q", id, got, want)
		}
	}
}

// A later date would let a token that Entra has not dated back outlive a revocation.
func TestATokenIsNoNewerThanItSays(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	verifier, err := identity.NewVerifier([]endpoint.Issuer{provider.Issuer()}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	for _, age := range []time.Duration{time.Minute, 5 * time.Minute, time.Hour} {
		dated := time.Now().Add(-age).Unix()
		p, err := verifier.Verify(t.Context(), provider.Token(identitytest.Claims{"oid": "o", "tid": "t", "uti": "u", "iat": dated, "nbf": dated}))
		if err != nil || p.IssuedAt.Unix() != dated {
			t.Errorf("a token that is %s old counts as from %s: %v", age, p.IssuedAt, err)
		}
	}
}
