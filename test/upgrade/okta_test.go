package upgrade_test

import (
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const oktaTools = `
  tip:
    backend: once
    request: POST /tips/{caller.subject}
    input: *payment
    roles: [Ask]
    wait: 1m
    budgets: [{sum: args.amount, max: 100, per: 24h, by: caller}]
    approval: {roles: [Approve], quorum: 0}
`

// An oktaUser has tokens in the shapes of Okta's, from the stand-in provider.
type oktaUser struct {
	site  *site
	login string
}

func (u oktaUser) id() string { return "00u-" + u.login }

func (u oktaUser) token(subject string, claims identitytest.Claims) *rig.User {
	claims["azp"] = identitytest.ApproverClient
	return u.site.User(u.site.Token(subject, []string{"Ask", "Approve"}, claims))
}

func (u oktaUser) access() *rig.User {
	return u.token(u.login, identitytest.Claims{"uid": u.id(), "cid": identitytest.ApproverClient})
}

func (u oktaUser) idToken() *rig.User {
	return u.token(u.id(), identitytest.Claims{"jti": "ID.1", "idp": "00o1", "preferred_username": u.login})
}

// bare gives one subject and nothing else, as a chat mapping does.
func (u oktaUser) bare(subject string) *rig.User { return u.token(subject, identitytest.Claims{}) }

func (u oktaUser) agent() *rig.Agent { return u.site.Connect(u.access().Token) }

func TestAnOktaUserIsOnePersonAcrossTheUpgrade(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.YAML += oktaTools
	ann, keyed := oktaUser{s, "approver"}, mcp.Meta{api.MetaIdempotencyKey: "k"}
	byLogin, byID, halted, later := oktaUser{s, "left1"}, oktaUser{s, "left2"}, oktaUser{s, "halted"}, oktaUser{s, "later"}
	order := func(path string, body any) { rig.As[struct{}](s.admin().Do(http.MethodPost, path, body)) }

	s.serve(released(t))
	own, halfApproved := ann.agent().Ask("wire", payment("own", 1)), s.agent().Ask("wire", payment("large", 1000))
	ann.access().Approve(halfApproved)
	tipped := ann.agent().CallWith("tip", payment("a", 60), keyed).Want(intent.Succeeded)
	s.Connect(later.idToken().Token).Call("tip", payment("a", 60)).Want(intent.Succeeded)
	waiting := later.agent().Ask("wire", payment("waits", 1))
	key := s.enrol()
	key.userHandle = []byte(intent.Hash("passkey", s.Tenant, ann.login)[:32])
	rig.As[api.Allowance](s.Person("second", "Approve").Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "cancel_order", When: "true", For: "1h", Subject: ann.login}))
	revoked := []string{byLogin.access().Token, byLogin.idToken().Token, byID.access().Token, byID.idToken().Token}
	order("/v1/revocations", control.Revocation{Subject: byLogin.login, Reason: "left"})
	order("/v1/revocations", control.Revocation{Subject: byID.id(), Reason: "left"})
	order("/v1/halts", api.HaltRequest{Subject: halted.login, Reason: "incident"})
	s.process.Kill()

	s.serve(today(t))
	// The ID token comes first, while today's version has seen no access token of hers.
	ann.idToken().Decide(own, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
	fresh, pair := ann.agent().Ask("wire", payment("fresh", 1)), s.agent().Ask("wire", payment("pair", 1000))
	rig.Equal(t, ann.idToken().Intent(fresh.ID).Caller.Subject, ann.id())
	ann.bare(ann.login).Approve(pair)
	for _, her := range []*rig.User{ann.access(), ann.idToken(), ann.bare(ann.id()), ann.bare(ann.login)} {
		for _, call := range []api.Handle{own, fresh} {
			her.Decide(call, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
		}
		for _, call := range []api.Handle{halfApproved, pair} {
			her.Decide(call, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeAlreadyDecided)
		}
	}
	for _, call := range []api.Handle{own, fresh, halfApproved} {
		s.Person("second", "Approve").Approve(call)
	}
	ann.agent().Await(own.ID).Want(intent.Succeeded)
	ann.agent().Await(fresh.ID).Want(intent.Succeeded)
	s.agent().Await(halfApproved.ID).Want(intent.Succeeded)

	rig.Equal(t, ann.agent().CallWith("tip", payment("a", 60), keyed).ID, tipped.ID)
	for _, spender := range []*rig.User{ann.access(), ann.idToken(), later.access(), later.idToken()} {
		s.Connect(spender.Token).Call("tip", payment("b", 60)).WantRefusal(intent.CodeOverBudget)
	}
	rig.Equal(t, s.sent(ann.agent().Call("tip", payment("c", 1)).Want(intent.Succeeded).Handle)[0].URI, "/tips/"+ann.login)
	ann.agent().Await(ann.agent().Call("cancel_order", `{"order_id":"1"}`).ID).Want(intent.Succeeded)
	key.approve(s.signIn(ann.idToken()), s.agent().Ask("wire", payment("huge", 1000000)))

	for _, token := range revoked {
		s.User(token).Do(http.MethodGet, "/v1/intents", nil).WantProblem(http.StatusUnauthorized, intent.CodeRevoked)
	}
	halted.agent().Call("get_order", `{"order_id":"1"}`).WantRefusal(intent.CodeHalted)
	order("/v1/revocations", control.Revocation{Subject: later.id(), Reason: "left"})
	rig.Equal(t, s.admin().Intent(waiting.ID).Status, intent.Refused)
}
