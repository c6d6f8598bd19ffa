package browser_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

var (
	rowID    = regexp.MustCompile(`id="open-(\w+)"`)
	nextPage = regexp.MustCompile(`href="([^"]+)">(?:Next page|Look further back)`)
)

// rows follows a list to its last page.
func (v visitor) rows(address string) (ids []intent.ID, last reply) {
	v.t.Helper()
	for next := []string{"", address}; next != nil; next = nextPage.FindStringSubmatch(last.body) {
		if address = html.UnescapeString(next[1]); strings.HasPrefix(address, "?") {
			address = last.url.Path + address
		}
		last = v.get(address).want(200, "<main")
		for _, row := range rowID.FindAllStringSubmatch(last.body, -1) {
			ids = append(ids, intent.ID(row[1]))
		}
	}
	return ids, last
}

func TestTheQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t)

	s.Scene("totals are true on every page, in every order", func(t *testing.T, r *rig.Rig) {
		ann, bob := r.Agent("ann"), r.Agent("bob")
		urgent := bob.Ask("release", `{"text":"`+strings.Repeat("請求書", 30)+`"}`).ID
		var payments []intent.ID
		for n := range 55 {
			payments = append(payments, ann.Ask("send_payment", payment(n)).ID)
		}
		plan := askPlan(t, bob, "send_payment", payment(1), "send_note", `{"to":"zebra"}`).ID
		newest := slices.Clone(payments)
		slices.Reverse(newest)

		v := newVisitor(t, r.URL).enter(r.Person("approver", "Approve", "Legal"))
		for query, want := range map[string][]intent.ID{
			"":                         slices.Concat([]intent.ID{plan}, newest, []intent.ID{urgent}),
			"sort=expiry":              slices.Concat([]intent.ID{urgent}, payments, []intent.ID{plan}),
			"group=tool":               slices.Concat([]intent.ID{plan, urgent}, newest),
			"group=caller&sort=expiry": slices.Concat(payments, []intent.ID{urgent, plan}),
			"caller=bob":               {plan, urgent},
			"tool=send_payment&q=ANN":  newest,
			"q=zebra":                  {plan},
			"q=january":                {plan},
			"status=unknown":           nil,
			"q=" + url.QueryEscape(strings.Repeat("請求書", 25)): {urgent},
		} {
			got, last := v.rows("/inbox?" + query)
			rig.Equal(t, got, want)
			last.want(200, "57 calls need your decision", "<title>(57)")
		}
		v.get("/inbox?q=supplier-17").want(200, ">56 of 57 match")
		v.get("/inbox/history?q="+url.QueryEscape(strings.Repeat("請求書", 25))).want(200, string(urgent))
		v.get("/inbox?sort=size").want(400, "must be expiry")
		v.get("/inbox?cursor=elsewhere").want(400, "cursor")
		v.get("/inbox?cursor="+url.QueryEscape(`0 0 "" true`)).want(200, "57 calls need", "Nothing further")
	})

	s.Scene("exact matches come first, and a large search is counted", func(t *testing.T, r *rig.Rig) {
		ann, approver := r.Agent("ann"), r.Person("approver", "Approve")
		ended := ann.Ask("send_note", `{"order":"A-1","n":0}`)
		rig.As[api.Intent](approver.Decide(ended, intent.Deny, ""))
		exact := ann.Ask("send_note", `{"order":"A-1"}`).ID
		// Every one has each three letters in a row of "bananas", and one in four has the word.
		var partial []intent.ID
		for _, agent := range []*rig.Agent{r.Agent("a"), r.Agent("b"), r.Agent("c"), r.Agent("d")} {
			for n := range 76 {
				fruit := map[bool]string{true: "bananas", false: "banana ananas"}[n%4 == 0]
				partial = append(partial, agent.Ask("send_note", fmt.Sprintf(`{"order":"A-1%d","fruit":%q}`, n, fruit)).ID)
			}
		}
		slices.Reverse(partial)

		v := newVisitor(t, r.URL).enter(approver)
		v.get("/inbox?q=bananas").want(200, "Counting: at most 30")
		for word, total := range map[string]string{"bananas": ">76 of 305 match", "a-1": ">305 of 305 match"} {
			rig.Eventually(t, "the count", func() bool { return strings.Contains(v.get("/inbox?q="+word).body, total) })
		}
		waiting, _ := v.rows("/inbox?q=a-1")
		rig.Equal(t, waiting, append([]intent.ID{exact}, partial...))
		history, _ := v.rows("/inbox/history?q=a-1")
		rig.Equal(t, history, append([]intent.ID{exact, ended.ID}, partial...))
		ann.Ask("send_note", `{"fruit":"bananas"}`)
		v.get("/inbox?q=bananas").want(200, ">77 of 306 match")
	})

	s.Scene("nobody is asked for a vote or a finding that cannot help", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(shop)
		agent, legal, finance := r.Agent("requester"), r.Person("legal", "Approve", "Legal"), r.Person("finance", "Approve", "Finance")
		asked := agent.Ask("release", `{}`)
		first, second, third := newVisitor(t, r.URL).enter(legal), newVisitor(t, r.URL).enter(r.Person("lawyer", "Approve", "Legal")), newVisitor(t, r.URL).enter(finance)
		second.get("/inbox").want(200, "1 call needs")
		legal.Approve(asked)
		second.get("/inbox").want(200, "all caught up")
		second.get(asked.URL).want(200, "would not help", "including a holder of Finance").lacks(`id="approve"`)
		second.approve(asked, second.token(), "").want(403, "was not recorded")
		r.Person("lawyer", "Approve", "Legal").Approve(asked) // The API takes it.
		third.get("/inbox").want(200, "1 call needs", ">1 of 2<")

		finance.Approve(asked)
		agent.Await(asked.ID).Want(intent.Unknown)
		first.get("/inbox").want(200, "1 to settle")
		first.post(asked.URL+"/resolutions", "outcome", "failed", "reason", "Not in the outbox").want(200, "needs another finding")
		first.get("/inbox").want(200, "all caught up")
		third.get("/inbox").want(200, "Needs another finding")
		third.post(asked.URL+"/resolutions", "outcome", "succeeded", "reason", "The customer has it")
		first.get("/inbox").want(200, "Findings conflict")
		first.post(asked.URL+"/resolutions", "outcome", "succeeded", "reason", "It was in the archive").
			want(200, "It succeeded", "Not in the outbox", "Changed later", "It was in the archive", ">2 of 2<")
	})

	s.Scene("an escalation brings a call in, and an exclusion keeps one out", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(shop)
		agent, onCall := r.Agent("requester"), newVisitor(t, r.URL).enter(r.Person("night", "OnCall"))
		paged, refunded := agent.Ask("page", `{}`), agent.Ask("refund", refund("A-1", 1))
		rig.Eventually(t, "the escalation", func() bool { return strings.Contains(onCall.get("/inbox").body, "Escalated") })
		onCall.get(paged.URL).want(200, "Opened to <bdi>OnCall", `id="approve"`)
		author := newVisitor(t, r.URL).enter(r.Person("author", "Approve"))
		author.get("/inbox").want(200, "all caught up")
		author.get(refunded.URL).want(200, "excludes you").lacks(`id="approve"`, `id="amend"`)
	})
}

func TestPagesSayWhatHappened(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	covering := func(h api.Handle) string { return string(h.ID) + "/" + string(h.Digest) }

	s.Scene("after a review, and after a late press", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(shop)
		agent, v := r.Agent("requester"), newVisitor(t, r.URL).enter(r.Person("approver", "Approve"))
		unclear, denied := agent.Ask("send_note", `{}`), agent.Ask("send_payment", payment(1))
		rig.As[api.Intent](r.Person("other", "Approve").Decide(denied, intent.Deny, "Paid already"))
		v.get("/inbox/review?pick="+string(denied.ID)).want(200, "Denied by other", "Paid already").lacks(`id="deny"`)
		decided := v.post("/inbox/review", "verdict", "approve", "approve", covering(unclear), "approve", covering(denied)).url.String()
		agent.Await(unclear.ID).Want(intent.Unknown)
		page := v.get(decided).want(200, "Approved by approver. Nobody knows whether", "Denied by other").lacks("succeeded")
		rig.Equal(t, strings.Count(page.body, "was not recorded"), 1)
		v.approve(denied, v.token(), "").want(409, "changed nothing. Denied by other")
		v.approve(unclear, v.token(), "").want(409, "say what you found").lacks("as agreed")
	})

	s.Scene("halts", func(t *testing.T, r *rig.Rig) {
		release := make(chan struct{})
		defer close(release)
		r.Backend.Handle(rig.After(release, shop))
		agent, admin := r.Agent("requester"), r.Person("admin", "Approve", intent.RoleAdmin)
		running, waiting, v := agent.Ask("send_payment", payment(1)), agent.Ask("send_payment", payment(2)), newVisitor(t, r.URL).enter(admin)
		plan := askPlan(t, agent, "send_payment", payment(3))
		admin.Approve(running)
		r.Backend.AwaitEffects(1)
		for _, reason := range []string{"Suspected fraud", "The bank is down", "The bank is down", "Suspected fraud"} {
			v.post("/inbox/halts", "reason", reason).want(200, "The halt is in force", string(running.ID))
		}
		halts := rig.As[api.HaltList](admin.Do(http.MethodGet, "/v1/halts", nil)).Halts
		rig.Equal(t, len(halts), 1)
		rig.Equal(t, halts[0].Reason, "Suspected fraud · Again, by admin: The bank is down")

		rig.Equal(t, strings.Count(v.get("/inbox").body, ">Halted<"), 2)
		v.get("/inbox/review?pick="+string(waiting.ID)).want(200, "The bank is down", "Approve 0")
		v.approve(waiting, v.token(), "").want(403, "was not recorded")
		v.post(plan.URL+"/decisions", "verdict", "approve", "digest", string(plan.Digest)).want(403, "was not recorded")
		rig.Equal(t, admin.Intent(waiting.ID).Status, intent.Pending)
	})

	s.Scene("a plan whose list has changed, or has a step that takes no vote", func(t *testing.T, r *rig.Rig) {
		agent, legal, finance := r.Agent("requester"), newVisitor(t, r.URL).enter(r.Person("legal", "Approve", "Legal", "Watch")), newVisitor(t, r.URL).enter(r.Person("finance", "Approve", "Finance"))
		plan := askPlan(t, agent, "release", `{"n":1}`, "release", `{"n":2}`, "tidy", `{}`)
		approve := func(v visitor, out string) reply {
			return v.post(plan.URL+"/decisions", "verdict", "approve", "digest", string(plan.Digest), "out", out)
		}
		approve(legal, "3").want(400, "takes no vote")
		approve(legal, "4").want(400, "has no step")
		approve(legal, "2").want(200, "2 of 3 steps", "needs nothing more from you")
		approve(finance, "1").want(409, "The list has changed").lacks(`id="approve"`)
		finance.get(plan.URL).want(200, "Approve 2 steps")
	})

	s.Scene("an amendment leaves alone what was not edited", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(shop)
		asked := r.Agent("requester").Ask("write_file", `{"dos":"a\r\nb","n":9007199254740993,"path":"old","unix":"\na\n b "}`)
		v := newVisitor(t, r.URL).enter(r.Person("approver", "Approve"))
		form := v.get(asked.URL + "/amend")
		var typed []string
		for _, box := range regexp.MustCompile(`(?s)<textarea[^>]* name="(.*?)".*?>\n(.*?)</textarea>`).FindAllStringSubmatch(form.body, -1) {
			typed = append(typed, box[1], strings.NewReplacer("\n", "\r\n", "old", "new").Replace(html.UnescapeString(box[2])))
		}
		rig.Equal(t, len(typed), 8)
		v.post(asked.URL+"/amendments", append(typed, "digest", string(asked.Digest))...).want(200, "Changed by an approver")
		rig.Equal(t, r.Backend.AwaitEffects(1)[0].Body, `{"dos":"a\r\nb","n":9007199254740993,"path":"new","unix":"\na\n b "}`)
	})

	s.Scene("observed tools, permits, jobs and files", func(t *testing.T, r *rig.Rig) {
		agent, approver := r.Agent("requester"), r.Person("approver", "Approve", "Watch")
		v := newVisitor(t, r.URL).enter(approver)
		v.get("/inbox").want(200, "Running without approval", "tidy")
		r.Backend.Handle(rig.Reply(200, "\x89PNG\x00", "Content-Type", "image/png"))
		tidied := agent.Await(agent.Call("tidy", `{}`).ID)
		v.get(tidied.URL).want(200, "Nobody was asked", "2 people with the role Watch", "A file of 5 B", "image/png")
		file := v.get(tidied.URL+"/result").want(200, "\x89PNG\x00")
		rig.Equal(t, file.header.Get("Content-Type"), "application/octet-stream")
		newVisitor(t, r.URL).enter(r.Person("outsider")).get(tidied.URL+"/result").want(404, "Nothing here")

		permit := agent.Ask("deploy", `{}`)
		approver.Approve(permit)
		agent.Await(permit.ID).Want(intent.Permitted)
		rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents/"+string(permit.ID)+"/report", api.ReportRequest{ExitCode: new(3)}))
		v.get(permit.URL).want(200, "nodgate sent nothing", "exit code 3")

		r.Backend.Handle(rig.Reply(202, `{"job":"7"}`), rig.Reply(200, `{"state":"done"}`))
		job := agent.Ask("export", `{}`)
		approver.Approve(job)
		agent.Await(job.ID).Want(intent.Succeeded)
		v.get(job.URL).want(200, "Accepted as a job", "The job ended as succeeded").lacks("audit?intent")

		auditor := newVisitor(t, r.URL).enter(r.Person("auditor", intent.RoleAudit))
		r.Audit() // It waits for the log to catch up.
		auditor.get(tidied.URL).want(200, "In the audit log").lacks("image/png")
		newVisitor(t, r.URL).enter(r.Person("both", "Approve", intent.RoleAudit)).get(job.URL).want(200, "Timeline", "audit?intent="+string(job.ID))
	})
}
