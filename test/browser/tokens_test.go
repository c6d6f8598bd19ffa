package browser_test

import (
	"encoding/base64"
	"maps"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const contextC1 = `{"acrs":{"essential":true,"value":"c1"}}`

func TestByDefaultASessionHasTheAccessTokensRoles(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, "", "c1")
	s.Scene("with tokens like Entra's", func(t *testing.T, r *rig.Rig) {
		issue := func(changes user) {
			claims := jwt.MapClaims{
				"iss": s.oidc.Issuer(), "aud": "inbox", "azp": "inbox", "sub": "approver", "tid": r.Tenant,
				"scp": "decide", "roles": []string{"Approve"}, "exp": time.Now().Add(time.Hour).Unix(),
			}
			maps.Copy(claims, changes)
			token, err := s.oidc.Keypair.SignJWT(claims)
			rig.Must(t, err)
			s.access.Store(&token)
		}
		v, person := newVisitor(t, r.URL), approver(r, user{"name": "Named By The ID Token", "roles": []string{intent.RoleAdmin}})

		s.access.Store(new("opaque"))
		s.signIn(v, person, s.start()).want(200, "Admin") // Only then does the ID token give the roles.
		for why, changes := range map[string]user{
			"access token was refused": {"exp": 1},
			"different tenants":        {"tid": "00000000-0000-0000-0000-000000000019"},
			"client":                   {"azp": "other"},
			"person":                   {"act": map[string]string{"sub": "agent"}},
		} {
			issue(changes)
			s.signIn(v, person, s.start()).want(403, why)
		}

		issue(nil)
		asked := r.Agent("requester").Ask("send_payment", payment(2000))
		s.signIn(v, person, s.start()).want(200, "1 call needs", "Named By The ID Token")
		v.get("/inbox/admin").want(403, intent.RoleAdmin)
		s.signIn(v, person, asked.URL+"/signin").want(403, "just now")

		issue(user{"acrs": []string{"c1"}})
		var proof string
		query := s.as(t, person, func() { proof = v.get(asked.URL + "/signin").url.Query().Get("proof") })
		rig.Equal(t, query.Get("claims")+query.Get("acr_values"), `{"access_token":`+contextC1+`,"id_token":`+contextC1+`}`)
		v.approve(asked, v.token(), proof).want(200, "with a fresh sign-in")
	})
}

func TestStepUpOnTheAPI(t *testing.T) {
	t.Parallel()
	standard, entra := identitytest.New(t), identitytest.New(t)
	issuer := func(p *identitytest.Provider, acr string) string {
		return `  - {issuer: "` + p.URL + `", audiences: ["` + identitytest.Audience + `"], tenants: [` + rig.Tenant +
			`], approver_clients: [cli], step_up: {max_age: 10m, acr: [` + acr + "]}}\n"
	}
	r := rig.New(t, issuer(standard, "mfa")+issuer(entra, "c1")+tools)
	asked := r.Agent("requester").Ask("send_payment", payment(250000))
	for _, c := range []struct {
		provider              *identitytest.Provider
		claim, acr, challenge string
	}{
		{standard, "acr", "mfa", `Bearer error="insufficient_user_authentication", max_age="600", acr_values="mfa"`},
		{entra, "acrs", "c1", `Bearer error="insufficient_claims", max_age="600", claims="` +
			base64.StdEncoding.EncodeToString([]byte(`{"access_token":`+contextC1+`}`)) + `"`},
	} {
		signedIn := func(ago time.Duration, acr string) *rig.User {
			return r.User(c.provider.Token(identitytest.Claims{
				"sub": "approver-" + c.acr, "tid": rig.Tenant, "azp": "cli", "roles": "Approve", "auth_time": time.Now().Add(-ago).Unix(), c.claim: []string{acr},
			}))
		}
		for _, stale := range []*rig.User{signedIn(11*time.Minute, c.acr), signedIn(0, "c2"), signedIn(-time.Hour, c.acr)} {
			response := stale.Decide(asked, intent.Approve, "")
			response.WantProblem(401, intent.CodeStepUpRequired)
			rig.Equal(t, response.Header.Get("WWW-Authenticate"), c.challenge)
		}
		unconfigured := r.Token("approver", []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "auth_time": time.Now().Unix()})
		r.User(unconfigured).Decide(asked, intent.Approve, "").WantProblem(403, intent.CodeStepUpRequired)
		signedIn(time.Minute, c.acr).Approve(asked)
	}
}
