package browser_test

import (
	"encoding/csv"
	"html"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

var olderLink = regexp.MustCompile(`class="older"><a class="button" href="([^"]+)"`)

func TestAuditSearch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Scene("filters, pages and CSV", func(t *testing.T, r *rig.Rig) {
		const hostile = `=1+1<script>`
		agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
		for n := range 27 {
			asked := agent.Ask("send_payment", payment(n))
			rig.As[struct{}](approver.Decide(asked, intent.Deny, "no"))
		}
		note := r.Agent(hostile).Ask("send_note", `{}`)
		r.Connect(r.Token("outsider", nil, identitytest.Claims{"tid": rig.OtherTenant})).Ask("send_note", `{}`)
		r.Audit() // It waits for the log to catch up.

		unqualified := newVisitor(t, r.URL).enter(r.Person("admin", intent.RoleAdmin))
		unqualified.get("/inbox/audit").want(403, intent.RoleAudit)
		unqualified.get("/inbox/audit.csv").want(403, intent.RoleAudit)
		newVisitor(t, r.URL).get("/inbox/audit.csv").want(200, "Sign in")

		v := newVisitor(t, r.URL).enter(r.Person("auditor", intent.RoleAudit))
		download := func(query string) [][]string {
			rows, err := csv.NewReader(strings.NewReader(v.get("/inbox/audit.csv?"+query).want(200, "index,time").body)).ReadAll()
			rig.Must(t, err)
			return rows[1:]
		}
		for query, want := range map[string]int{
			"tool=send_payment": 54, "tool=send_note": 1, "outcome=+Denied": 27, "principal=approver": 27, "principal=outsider": 0,
			"intent=" + note.ID.Short(): 1, "tool=send_note&from=1h": 1, "tool=send_note&until=1h": 0,
		} {
			shown := 0
			for next := []string{"", "?" + query}; next != nil; {
				page := v.get("/inbox/audit"+html.UnescapeString(next[1])).want(200, "Audit log").body
				shown, next = shown+strings.Count(page, `class="entry"`), olderLink.FindStringSubmatch(page)
			}
			if rows := len(download(query)); shown != want || rows != want {
				t.Errorf("%s shows %d entries and downloads %d, want %d", query, shown, rows, want)
			}
		}
		v.get("/inbox/audit?tool=send_payment").want(200, "Look further back", `formaction="/inbox/audit.csv"`)
		v.get("/inbox/audit?tool=send_note").want(200, html.EscapeString(hostile))
		rig.Equal(t, download("tool=send_note")[0][5], "'"+hostile)
		v.get("/inbox/audit?from=soon").want(400, "must be a time", `value="soon"`)
		v.get("/inbox/audit?cursor=elsewhere").want(400, "cursor")
	})
	s.Scene("in a browser", func(t *testing.T, r *rig.Rig) {
		b, agent, approver := newTab(chromium(t), t), r.Agent("requester"), r.Person("approver", "Approve")
		paid := agent.Ask("send_payment", payment(900))
		approver.Approve(paid)
		agent.Await(paid.ID)
		rig.As[struct{}](approver.Decide(agent.Ask("send_note", `{}`), intent.Deny, "no"))
		r.Audit()
		b.enter(r.Person("auditor", intent.RoleAudit, intent.RoleAdmin))
		b.click(`nav a[href="/inbox/audit"]`)
		b.see("Audit log", "send_payment")
		b.inspect("audit")
		for _, search := range []struct {
			field, value string
			want         int
		}{{"#tool", "send_note", 2}, {"#outcome", "denied", 1}} {
			b.fill(search.field, search.value)
			b.click("#search")
			b.until(`document.querySelectorAll(".entry").length == ` + strconv.Itoa(search.want))
		}
	})
}
