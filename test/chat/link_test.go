package chat_test

import (
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A member is a subject with the role Approve, as the provider signs them in.
type member string

func (m member) ID() string                        { return string(m) }
func (m member) Userinfo([]string) ([]byte, error) { return []byte("{}"), nil }

func (m member) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	return jwt.MapClaims{
		"iss": base.Issuer, "aud": base.Audience, "exp": base.ExpiresAt, "nonce": base.Nonce, "sub": m, "tid": rig.Tenant, "roles": "Approve",
		"iat": time.Now().Unix() + 2, // Tokens count in whole seconds, and this one follows any revocation.
	}, nil
}

// A workspace is Slack, a gateway, and a provider to sign in with.
type workspace struct {
	*rig.Rig
	*fakeSlack
	oidc *mockoidc.MockOIDC
}

func startWorkspace(t *testing.T, linkFor string) workspace {
	r, s := prepareSlack(t, callbacks)
	oidc, err := mockoidc.NewServer(nil)
	rig.Must(t, err)
	oidc.ClientID = "inbox"
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	rig.Must(t, oidc.Start(listener, nil))
	t.Cleanup(func() { _ = oidc.Server.Close() })
	r.YAML = fmt.Sprintf(`  - issuer: %q
    audiences: [inbox]
    tenants: [%s]
    approver_clients: [inbox]
    sign_in: {client_id: inbox, client_secret: %q, token: id}
inbox: {link_for: %s}`, oidc.Issuer(), rig.Tenant, oidc.ClientSecret, linkFor) + r.YAML
	r.Node = r.Start()
	return workspace{r, s, oidc}
}

// A page is where a browser is.
type page struct {
	t       testing.TB
	browser *http.Client
	url     *url.URL
	body    string
}

func (p page) load(response *http.Response, err error) page {
	p.t.Helper()
	rig.Must(p.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	rig.Must(p.t, err)
	return page{p.t, p.browser, response.Request.URL, string(body)}
}

func (p page) open(address string) page {
	p.t.Helper()
	to, err := p.url.Parse(address)
	rig.Must(p.t, err)
	return p.load(p.browser.Get(to.String())) //nolint:bodyclose,noctx // load closes it.
}

func (p page) submit(action string, form url.Values) page {
	p.t.Helper()
	to, err := p.url.Parse(action)
	rig.Must(p.t, err)
	form.Set("token", p.find(`name="token" value="(\w+)"`))
	return p.load(p.browser.PostForm(to.String(), form)) //nolint:bodyclose,noctx // load closes it.
}

// find returns the last group of a pattern that the page has to match.
func (p page) find(pattern string) string {
	p.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.body)
	if match == nil {
		p.t.Fatalf("%s is missing from:\n%s", pattern, p.body)
	}
	return html.UnescapeString(match[len(match)-1])
}

// link presses Approve, follows the link that Slack offers, signs in and confirms. It ends on the account page.
func (w workspace) link(user string, card slackMessage, subject member) page {
	w.T.Helper()
	w.deliver(w.Node, w.press(user, card, "approve"))
	offer := at[string](w.told(user, "Link your account").button("open"), "url")
	jar, err := cookiejar.New(nil)
	rig.Must(w.T, err)
	p := page{t: w.T, browser: &http.Client{Jar: jar}, url: &url.URL{}}.open(offer)
	w.oidc.QueueUser(subject)
	p = p.open(p.find(`href="(/inbox/signin/start[^"]+)"`))
	p.find(user)
	p = p.submit("", url.Values{})
	p.find("Your chat account is linked")
	p.open(offer).find("was used already")
	return p
}

func TestALinkedAccountDecidesAsItsOwner(t *testing.T) {
	w := startWorkspace(t, "1h")
	h := pay(w.Rig, 2, "chairs")
	card := w.card(h)
	w.link("UNEW", card, "newcomer")
	wantUndecided(w.Rig, h)
	w.deliver(w.Node, w.press("UNEW", card, "approve"))
	w.card(h, "Approved by newcomer (slack)")

	rig.As[api.Revoked](w.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", object{"subject": "first", "reason": "lost phone"}))
	w.link("UFIRST", card, "first")
	w.deliver(w.Node, w.press("UFIRST", card, "approve"))
	w.card(h, "Succeeded", "Approved by first (slack)")
}

func TestALinkedAccountsRolesExpire(t *testing.T) {
	w := startWorkspace(t, "1s")
	h := pay(w.Rig, 1, "chairs")
	card := w.card(h)
	account := w.link("ULEFT", card, "left")
	rig.Eventually(t, "the link to expire", func() bool { return !hasAll(account.open("/inbox/account").body, "ULEFT") })
	w.deliver(w.Node, w.press("ULEFT", card, "approve"))
	rig.Eventually(t, "a second refusal", func() bool { return len(w.matching(func(m slackMessage) bool { return m.user == "ULEFT" })) == 2 })
	wantUndecided(w.Rig, h)
}

func TestOnePersonCountsOnceAcrossSlackTheInboxAndTheAPI(t *testing.T) {
	w := startWorkspace(t, "1h")
	h := pay(w.Rig, 2, "chairs")
	card := w.card(h)
	inbox := w.link("UOTHER", card, "first")

	w.deliver(w.Node, w.press("UFIRST", card, "approve"))
	w.card(h, "Approved by First Approver (slack)")
	w.deliver(w.Node, w.press("UOTHER", card, "approve"))
	w.told("UOTHER", "already approved")
	inbox.submit("/inbox/intents/"+string(h.ID)+"/decisions", url.Values{"verdict": {"approve"}, "digest": {string(h.Digest)}}).find("already approved")
	w.Person("first", "Approve").Decide(h, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeAlreadyDecided)
	if in := intentOf(w.Rig, h); in.Status != intent.Pending || len(in.Decisions) != 1 {
		t.Errorf("the intent is %s with the decisions %v, want pending with one", in.Status, in.Decisions)
	}
}
