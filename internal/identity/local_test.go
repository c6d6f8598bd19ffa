package identity_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

var requester = intent.Principal{Subject: "requester", Kind: intent.Person}

func newLocal(t *testing.T, tenants ...string) (*identity.Local, endpoint.Issuer) {
	dir := t.TempDir()
	private, public := filepath.Join(dir, "issuer.key"), filepath.Join(dir, "issuer.pub")
	must(identity.CreateLocal(private, public))
	return must(identity.OpenLocal(private)), endpoint.Issuer{
		Issuer: identity.LocalIssuer, Audiences: []string{identity.LocalAudience}, Tenants: tenants,
		ApproverClients: []string{identity.LocalApproverClient},
		RolesClaim:      "roles", Algorithms: []string{"EdDSA"}, PublicKey: public,
	}
}

func TestLocalTokensGiveBackTheirPrincipal(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		local, cfg := newLocal(t, "shop")
		v := run(t, newVerifier(cfg))
		for _, want := range []intent.Principal{
			{Subject: "approver", Name: "Approver", Kind: intent.Person, Client: identity.LocalApproverClient, ApproverClient: true, Roles: []string{"A", "B"}},
			{Subject: "requester", Kind: intent.Agent, Client: identity.LocalAgentClient},
			{Subject: "batch@clients", Kind: intent.Person},
			{Subject: "batch", Kind: intent.App},
		} {
			want.Tenant, want.IssuedAt = "shop", time.Now()
			got, err := v.Verify(t.Context(), must(local.Mint(want, time.Hour)))
			if diff := cmp.Diff(want, got.Principal); err != nil || diff != "" {
				t.Errorf("error %v, -want +got:\n%s", err, diff)
			}
		}
		stranger, _ := newLocal(t)
		wantOutcome(t, v, must(stranger.Mint(requester, time.Hour)), "invalid_token")
	})
}

func TestACachedTokenExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		local, cfg := newLocal(t)
		v, token := newVerifier(cfg), must(local.Mint(requester, time.Minute))
		time.Sleep(time.Minute + 29*time.Second)
		wantOutcome(t, v, token, "ok")
		time.Sleep(time.Second)
		wantOutcome(t, v, token, "invalid_token exp")
	})
}

func TestMintNeedsSubjectKindAndLifetime(t *testing.T) {
	t.Parallel()
	local, _ := newLocal(t)
	for _, tc := range []struct {
		principal intent.Principal
		lifetime  time.Duration
	}{{intent.Principal{Kind: intent.Person}, time.Hour}, {intent.Principal{Subject: "requester"}, time.Hour}, {requester, 0}} {
		if _, err := local.Mint(tc.principal, tc.lifetime); err == nil {
			t.Errorf("minted %+v", tc)
		}
	}
}
