//go:build unix

package policy_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func named(r *rig.Rig, subject, name, email string) *rig.Agent {
	return r.Connect(r.Token(subject, []string{"Ask"}, identitytest.Claims{"name": name, "email": email}))
}

func TestDirectivesFindPeopleByName(t *testing.T) {
	t.Parallel()
	c := newCluster(t, base+"  standing: {<<: *pay, approval: {roles: [Approve], max_allow: 1h}}\n")
	c.Scene("a halt finds an ungated caller of another replica", func(t *testing.T, r *rig.Rig) {
		agent := named(r, "u-Ann", "Ann Lee", "ann@example.com")
		agent.Call("read", `{}`).WantText(`"ok"`)
		for _, text := range []string{"ann lee", "ANN@example.com", "U-ANN", "u-Ann"} {
			halted := rig.As[api.Halted](r.At(c.nodes[1].URL).Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Subject: text, Reason: "x"}))
			rig.Equal(t, []string{halted.Subject, halted.Name, halted.Tenant}, []string{"u-Ann", "Ann Lee", r.Tenant})
			agent.Call("read", `{}`).WantRefusal(intent.CodeHalted)
			resume(r, rig.As[api.HaltList](admin(r).Do(http.MethodGet, "/v1/halts?subject=Ann+Lee", nil)).Halts[0].ID)
		}
	})
	c.Scene("a name that two have is refused, and a subject beats a name", func(t *testing.T, r *rig.Rig) {
		named(r, "a1", "Ann", "a2")
		named(r, "a2", "Ann", "")
		detail := admin(r).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Subject: "Ann", Reason: "x"}).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		rig.Contains(t, detail, "a1 (Ann)", "a2 (Ann)")
		rig.Equal(t, len(haltIDs(r)), 0)
		rig.Equal(t, halt(r, "", "a2").Subject, "a2")
	})
	c.Scene("a subject never seen is halted, with near matches of its own tenant only", func(t *testing.T, r *rig.Rig) {
		named(r, "carol", "Carol", "")
		r.Connect(r.Token("karol", nil, identitytest.Claims{"tid": rig.OtherTenant}))
		rig.Equal(t, halt(r, "", "carlo").Whom, api.Whom{NeverSeen: true, Near: []api.Seen{{Subject: "carol", Name: "Carol"}}})
		rig.Equal(t, halt(r, "", "KAROL").NeverSeen, true)
		r.Agent("carlo", "Ask").Call("read", `{}`).WantRefusal(intent.CodeHalted)
	})
	c.Scene("allowances and grants", func(t *testing.T, r *rig.Rig) {
		agent := named(r, "u1", "Ann", "ann@example.com")
		allow := func(by *rig.User, subject string) rig.Response {
			return by.Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "standing", When: "true", For: "1h", Subject: subject})
		}
		allow(approver(r), "APPROVER").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
		allow(r.Person("nobody"), "an").WantProblem(http.StatusForbidden, intent.CodeMissingRole)
		rig.Equal(t, rig.As[api.Allowance](allow(approver(r), "ann")).Subject, "u1")
		agent.Await(agent.Call("standing", `{}`).ID).Want(intent.Succeeded)
		ask := api.GrantRequest{Tool: "pay", Arguments: []byte(`{}`), Subject: "ann@example.com"}
		rig.Equal(t, rig.As[api.Granted](approver(r).Do(http.MethodPost, "/v1/grants", ask)).Subject, "u1")
		agent.Await(agent.Call("pay", `{}`).ID).Want(intent.Succeeded)
		for _, bad := range []string{" u1", strings.Repeat("x", 513)} {
			ask.Subject = bad
			approver(r).Do(http.MethodPost, "/v1/grants", ask).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
			allow(approver(r), bad).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		}
	})
}

func TestPeopleAreStoredOnceAndOutlastARestart(t *testing.T) {
	t.Parallel()
	r, log := withDirectiveLog(t)
	person := r.Token("u1", nil, identitytest.Claims{"name": "Ann", "azp": identitytest.ApproverClient})
	visit := func() uint64 {
		rig.Equal(t, len(r.User(person).Intents("")), 0)
		r.Restart()
		meta, err := log.js.Stream(t.Context(), "KV_META")
		rig.Must(t, err)
		stored, err := meta.GetLastMsgForSubject(t.Context(), "$KV.META.people.*.*")
		rig.Must(t, err)
		return stored.Sequence
	}
	rig.Equal(t, visit(), visit())
	rig.Equal(t, revoke(r, "ann").Subject, "u1")
	r.User(person).Do(http.MethodGet, "/v1/intents", nil).WantProblem(http.StatusUnauthorized, intent.CodeRevoked)
}

func TestTheAdminPageSaysWhomItHalted(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base)
	agent := named(r, "u1", "Ann <b>", "ann@example.com")
	link := rig.As[api.InboxLink](admin(r).Do(http.MethodPost, "/v1/inbox/links", nil)).URL
	jar, err := cookiejar.New(nil)
	rig.Must(t, err)
	read := func(response *http.Response, err error) string {
		rig.Must(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		return string(page)
	}
	browser := &http.Client{Jar: jar}
	origin, _, _ := strings.Cut(link, "/inbox")
	read(browser.PostForm(link, nil))                                                                                             //nolint:bodyclose,noctx // read closes it.
	token := regexp.MustCompile(`name="token" value="([^"]+)"`).FindStringSubmatch(read(browser.Get(origin + "/inbox/admin")))[1] //nolint:bodyclose,noctx // read closes it.
	halt := func(subject string) string {
		return read(browser.PostForm(origin+"/inbox/halts", url.Values{"token": {token}, "subject": {subject}, "reason": {"x"}})) //nolint:bodyclose,noctx // read closes it.
	}
	rig.Contains(t, halt("ann@exmaple.com"), "nobody has been seen as", "Did you mean <bdi>u1 (Ann &lt;b&gt;)", rig.Tenant)
	agent.Call("read", `{}`).WantText(`"ok"`)
	rig.Contains(t, halt("ann@example.com"), "The halt is in force for <bdi>u1")
	agent.Call("read", `{}`).WantRefusal(intent.CodeHalted)
}
