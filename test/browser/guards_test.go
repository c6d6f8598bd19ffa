package browser_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A visitor keeps cookies and runs no scripts, so these tests need no Chromium.
type visitor struct {
	t      testing.TB
	client *http.Client
	origin string
}

type reply struct {
	t      testing.TB
	status int
	header http.Header
	url    *url.URL
	body   string
}

func newVisitor(t testing.TB, gateway string) visitor {
	jar, err := cookiejar.New(nil)
	rig.Must(t, err)
	return visitor{t, &http.Client{Jar: jar}, strings.Replace(gateway, "127.0.0.1", "localhost", 1)}
}

func (v visitor) send(method, address string, form url.Values, header ...string) reply {
	v.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = v.origin + address
	}
	request, err := http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(form.Encode()))
	rig.Must(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := v.client.Do(request)
	rig.Must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Must(v.t, err)
	return reply{v.t, response.StatusCode, response.Header, response.Request.URL, string(body)}
}

func (v visitor) get(address string) reply { v.t.Helper(); return v.send(http.MethodGet, address, nil) }

func (v visitor) enter(u *rig.User) visitor {
	v.t.Helper()
	v.send(http.MethodPost, entry(u), nil).want(200, "Your account")
	return v
}

var formToken = regexp.MustCompile(`name="token" value="(\w+)"`)

func (v visitor) token() string {
	return formToken.FindStringSubmatch(v.get("/inbox/account").want(200, "Your account").body)[1]
}

func (v visitor) approve(h api.Handle, token, proof string, header ...string) reply {
	v.t.Helper()
	form := url.Values{"token": {token}, "verdict": {"approve"}, "digest": {string(h.Digest)}, "proof": {proof}, "reason": {"as agreed"}, "draft": {"decide " + string(h.ID) + " true"}}
	return v.send(http.MethodPost, "/inbox/intents/"+string(h.ID)+"/decisions", form, header...)
}

func (r reply) want(status int, phrases ...string) reply {
	r.t.Helper()
	for _, phrase := range phrases {
		if r.status != status || !strings.Contains(r.body, phrase) {
			r.t.Fatalf("got HTTP %d, want %d with %q:\n%s", r.status, status, phrase, r.body)
		}
	}
	return r
}

func (r reply) lacks(phrases ...string) reply {
	r.t.Helper()
	rig.Lacks(r.t, r.body, phrases...)
	return r
}

// post sends a form of the session's, with pairs of names and values.
func (v visitor) post(address string, pairs ...string) reply {
	v.t.Helper()
	address = strings.Replace(address, "127.0.0.1", "localhost", 1)
	form := url.Values{"token": {v.token()}}
	for pair := range slices.Chunk(pairs, 2) {
		form.Add(pair[0], pair[1])
	}
	return v.send(http.MethodPost, address, form)
}

func (s *site) start() string {
	return "/inbox/signin/start?issuer=" + url.QueryEscape(s.oidc.Issuer())
}

func (s *site) signIn(v visitor, u user, start string) (last reply) {
	v.t.Helper()
	s.as(v.t, u, func() { last = v.get(start) })
	return last
}

func TestGuards(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	signIn, start := s.signIn, s.start()

	s.Scene("a link is for a person, survives being fetched, and works once", func(t *testing.T, r *rig.Rig) {
		r.User(r.Token("requester", nil, nil)).Do(http.MethodPost, "/v1/inbox/links", nil).WantProblem(403, intent.CodeWrongClient)
		link, v := entry(r.Person("approver", "Approve")), newVisitor(t, r.URL)
		v.get(link).want(200, "Sign in as")
		v.get(r.URL).want(200, "Continue with")
		v.send(http.MethodPost, link, nil, "Sec-Fetch-Site", "cross-site").want(403, "nothing was done")
		v.send(http.MethodPost, link, nil).want(200, "Waiting for you")
		for _, spelling := range []string{link, link + "%0A", link[:len(link)-1]} {
			newVisitor(t, r.URL).send(http.MethodPost, spelling, nil).want(400, "was used already")
		}
	})

	s.Scene("only the session's own form decides", func(t *testing.T, r *rig.Rig) {
		asked := r.Agent("requester").Ask("send_payment", payment(1))
		v, other := newVisitor(t, r.URL).enter(r.Person("approver", "Approve")), newVisitor(t, r.URL).enter(r.Person("approver", "Approve"))
		token := v.token()
		v.approve(asked, "", "").want(403, "nothing was done")
		v.approve(asked, other.token(), "").want(403, "nothing was done")
		v.approve(asked, token, "", "Origin", "https://other.example").want(403, "nothing was done")
		v.get("/inbox/intents/"+string(asked.ID)+"/decisions?verdict=approve&token="+token+"&digest="+string(asked.Digest)).want(404, "Nothing here")
		v.approve(api.Handle{ID: asked.ID, Digest: "sha256:other"}, token, "").want(409, "digest", "as agreed")
		page := v.approve(asked, token, "").want(200, "Approved")
		rig.Equal(t, page.header.Get("X-Frame-Options"), "DENY")
		if policy := page.header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("the content policy is %q", policy)
		}
	})

	s.Scene("what waits for me is what I can still vote on", func(t *testing.T, r *rig.Rig) {
		own, asked := r.Agent("approver").Ask("send_payment", payment(1)), r.Agent("requester").Ask("send_payment", payment(250000))
		v := newVisitor(t, r.URL)
		signIn(v, approver(r, nil), start).want(200, "1 call needs", string(asked.ID))
		v.get(own.URL).want(200, "somebody else has to decide")
		proof := signIn(v, approver(r, nil), asked.URL+"/signin").url.Query().Get("proof")
		v.approve(asked, v.token(), proof).want(200, "1 of 2")
		v.get("/inbox").want(200, "all caught up")

		outsider := newVisitor(t, r.URL).enter(r.Person("outsider"))
		outsider.get(asked.URL).want(404, "Nothing here")
		outsider.get("/inbox/history").want(200, "No calls yet")
		outsider.get("/inbox/admin").want(403, intent.RoleAdmin)
		outsider.send(http.MethodPost, "/inbox/codes", url.Values{"token": {outsider.token()}, "for": {"approver"}}).want(403, intent.RoleAdmin)
	})

	s.Scene("a session ends on signing out, and with a token that cannot be renewed", func(t *testing.T, r *rig.Rig) {
		v, copied := newVisitor(t, r.URL).enter(r.Person("approver")), newVisitor(t, r.URL)
		home := v.get("/inbox").url
		copied.client.Jar.SetCookies(home, v.client.Jar.Cookies(home))
		v.send(http.MethodPost, "/inbox/signout", url.Values{"token": {copied.token()}}).want(200, "You are signed out")
		copied.get("/inbox").want(200, "Continue with")

		ends := time.Now().Add(20 * time.Minute).UTC()
		v.enter(r.User(r.Token("approver", nil, identitytest.Claims{"azp": identitytest.ApproverClient, "exp": ends.Unix()})))
		v.get("/inbox/account").want(200, ends.Format(time.RFC3339))
	})

	s.Scene("a sign-in is checked", func(t *testing.T, r *rig.Rig) {
		v := newVisitor(t, r.URL)
		v.get("/inbox/callback?state=unknown&code=1").want(400, "did not begin in this browser")
		signIn(v, approver(r, user{"nonce": "other"}), start).want(403, "another sign-in")
		signIn(v, approver(r, user{"aud": "other"}), start).want(403, "(aud)")
		signIn(v, approver(r, user{"tid": rig.OtherTenant}), start).want(403, "(tid)")
		for _, next := range []string{"//other.example/", "https://other.example/", "/inbox/../v1/intents"} {
			rig.Equal(t, signIn(v, approver(r, nil), start+"&next="+url.QueryEscape(next)).url.String(), v.origin+"/inbox")
		}
	})

	s.Scene("an old session or token links no chat account", func(t *testing.T, r *rig.Rig) {
		old, offer := time.Now().Add(-11*time.Minute).Unix(), strings.TrimPrefix(s.linkURL(t), s.URL)
		bySession := newVisitor(t, r.URL)
		signIn(bySession, approver(r, user{"iat": old}), start)
		byToken := newVisitor(t, r.URL).enter(r.User(r.Token("approver", nil, identitytest.Claims{"azp": identitytest.ApproverClient, "iat": old})))
		byToken.get(offer).want(200, "with a new token")
		for _, v := range []visitor{bySession, byToken} {
			v.send(http.MethodPost, offer, url.Values{"token": {v.token()}}).want(403, "from the last few minutes")
		}
		signIn(bySession, approver(r, nil), start)
		bySession.send(http.MethodPost, offer, url.Values{"token": {bySession.token()}}).want(200, "is linked")
	})

	s.Scene("a session alone neither steps up nor enrols, however new", func(t *testing.T, r *rig.Rig) {
		agent, v := r.Agent("requester"), newVisitor(t, r.URL)
		asked, other := agent.Ask("send_payment", payment(2000)), agent.Ask("send_payment", payment(3000))
		enrol := func(code string) reply {
			return v.send(http.MethodPost, "/inbox/passkeys/challenge", url.Values{"token": {v.token()}, "code": {code}})
		}
		signIn(v, approver(r, nil), start)
		v.approve(asked, v.token(), "").want(403, "takes a passkey")
		enrol("").want(400, "Ask for a new one")
		enrol(r.Person("approver", "Approve").Token).want(400, "Ask for a new one")
		for _, again := range []string{asked.URL + "/signin", "/inbox/passkeys/signin"} {
			signIn(v, approver(r, user{"auth_time": time.Now().Add(-time.Minute).Unix()}), again).want(403, "just now")
			signIn(v, approver(r, user{"auth_time": nil}), again).want(403, "just now")
			signIn(v, approver(r, user{"acr": "weak"}), again).want(403, "just now")
			signIn(v, approver(r, user{"sub": "other"}), again).want(403, "somebody else")
		}
		proof := signIn(v, approver(r, nil), asked.URL+"/signin").url.Query().Get("proof")
		enrol(proof).want(400, "Ask for a new one")
		v.approve(other, v.token(), proof).want(403, "for something else")
		v.approve(asked, v.token(), proof).want(200, "with a fresh sign-in")
		v.approve(asked, v.token(), proof).want(403, "used already")
	})
}

func TestSessionsHoldAcrossReplicasAndRestarts(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	r.StartNATS()
	r.Node = r.Start()
	second := r.Start()
	link, first := entry(r.Person("approver")), newVisitor(t, r.URL)
	v := visitor{t, first.client, newVisitor(t, second.URL).origin}
	v.send(http.MethodPost, strings.TrimPrefix(link, first.origin), nil).want(200, "Waiting for you")
	first.send(http.MethodPost, link, nil).want(400, "was used already")
	r.Restart()
	v.origin = newVisitor(t, r.URL).origin
	v.get("/inbox").want(200, "Waiting for you")
}
