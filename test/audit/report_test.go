package audit_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const reported = `
backends:
  shop: {http: {base_url: "{{backend}}"}}
tools:
  refund: &refund
    backend: shop
    request: POST /refunds
    summary: Refund order {args.order}
    input: &input {type: object, required: [order], properties: {order: {type: string}, amount: {type: integer}}}
    roles: []
    audit_fields: [order]
    wait: 0s
    approval:
      roles: [Approve]
      amend: {fields: [amount]}
      rules: [{name: large, when: 'args.?amount.orValue(0) > 1000', quorum: 2}, {name: never, when: 'args.order == "closed"', refuse: No.}]
  brief: {<<: *refund, retention: 48h}
  watched: {<<: *refund, wait: 1m, approval: {roles: [Approve], quorum: 2, observe: true}}
  urgent: {<<: *refund, approval: {roles: [Lead], escalate: [{after: 10ms, any_of: [Approve]}]}}
  export: {<<: *refund, poll: {url: headers.location, succeeded: body.done, every: 5ms}}
  deploy: {permit: true, input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}}
`

func named(r *rig.Rig, subject, name string) *rig.User {
	return r.User(r.Token(subject, []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": name}))
}

// table returns the rows of a command's CSV, with the cells of some columns joined by slashes.
func (a auditor) table(columns string, args ...string) (rows []string) {
	a.t.Helper()
	all, err := csv.NewReader(strings.NewReader(a.run(append(args, "--csv")...))).ReadAll()
	rig.Must(a.t, err)
	for _, row := range all[1:] {
		var cells []string
		for column := range strings.FieldsSeq(columns) {
			cells = append(cells, row[slices.Index(all[0], column)])
		}
		rows = append(rows, strings.Join(cells, "/"))
	}
	return rows
}

// proved returns a receipt with evidence, and what verify says of it.
func (a auditor) proved(id intent.ID, arguments string) string {
	a.t.Helper()
	evidence := a.run("receipt", string(id), "--evidence")
	rig.Contains(a.t, evidence, `"arguments"`)
	return evidence + a.run("verify", "--key", a.run("key"), a.save(evidence), "--arguments", arguments)
}

func TestReports(t *testing.T) {
	t.Parallel()
	r := rig.New(t, reported)
	r.Connect(r.Token("outsider", nil, identitytest.Claims{"tid": rig.OtherTenant, "name": "First Approver"})).Ask("refund", `{"order":"A-1"}`)

	r.Scene("name every approver", func(t *testing.T, r *rig.Rig) {
		a, agent := auditorAt(t, r.Node), r.Connect(r.Token("requester@example.com", nil, identitytest.Claims{"name": "=Requester"}))
		first, second := named(r, "first", "First Approver"), named(r, "second@example.com", "Second Approver")
		large := agent.Ask("refund", `{"order":"A-1","amount":5000}`)
		first.Approve(large)
		between := time.Now().Format(time.RFC3339Nano)
		second.Approve(large)
		agent.Await(large.ID).Want(intent.Succeeded)
		rig.As[api.Intent](second.Decide(agent.Ask("refund", `{"order":"A-10"}`), intent.Deny, "no"))
		agent.Call("refund", `{"order":"closed"}`).WantRefusal(intent.CodeRule)

		const (
			refused  = "/'=Requester///never/refused"
			denied   = "Refund order A-10/'=Requester//Second Approver//denied"
			approved = "Refund order A-1/'=Requester/First Approver | Second Approver//large/succeeded"
		)
		for query, want := range map[string][]string{
			"": {refused, denied, approved}, "--until " + between: {approved}, "--from " + between: {refused, denied}, "--until yesterday": nil,
			"--principal FIRST": {approved}, "--principal second": {denied, approved}, "--principal second@example.com --verdict denied": {denied},
			"--principal first --verdict deny": nil, "--outcome refused": {refused}, "--tool brief": nil, "a-1": {approved, denied}, "a-1 -n 1": {approved},
		} {
			if got := a.table("summary asker approved_by denied_by rule outcome", append([]string{"report"}, strings.Fields(query)...)...); !slices.Equal(got, want) {
				t.Errorf("report %s has %q, want %q", query, got, want)
			}
		}
		for query, want := range map[string]string{"": " A-10 A-1", "q=a-1": "A-1 A-10"} {
			var orders []string
			for cursor, more := "", true; more; more = cursor != "" {
				page := rig.As[api.CallReport](r.User(a.token).Do(http.MethodGet, "/v1/reports/calls?limit=1&"+query+"&cursor="+cursor, nil))
				for _, c := range page.Calls {
					orders = append(orders, strings.TrimPrefix(c.Summary, "Refund order "))
				}
				cursor = page.Next
			}
			rig.Equal(t, strings.Join(orders, " "), want)
		}
		rig.Contains(t, a.run("report"), "ASKED (UTC)", "First Approver approved; Second Approver approved")
		rig.Equal(t, strings.Join(strings.Fields(strings.Split(a.run("overview"), "\n")[1])[:6], " "), "refund 3 1 (50%) 1 (50%)")

		rig.Equal(t, len(a.table("subject", "search", "--event", "decided", "--verdict", "approve")), 2)
		rig.Equal(t, a.table("event", "search", "--event", "call_refused,answered"), []string{"call_refused", "answered"})
		rig.Equal(t, a.table("verdict", "search", "--principal", "second approver"), []string{"deny", "approve"})
		_, said, _ := a.try("search", "--outcome", "approved", "--principal", "Frist Approver")
		rig.Contains(t, said, "use --verdict approve", "Did you mean First Approver (first)?")
		a.fails("event must be one of", "search", "--event", "approved")
		a.fails("range is empty", "report", "--from", "today", "--until", "today")

		// A name that copies somebody's subject hides nothing of theirs, and one that two people have is not guessed at.
		named(r, "impostor", "first").Intents("")
		named(r, "namesake", "Second Approver").Intents("")
		rig.Equal(t, a.table("subject", "search", "--principal", "first"), []string{"first"})
		a.fails("could be any of 2", "report", "--principal", "Second Approver")

		export := a.verified()
		rig.Contains(t, export, `"event":"report_read"`)
		rig.Lacks(t, export, "Approver", "Requester", "Refund order", "example.com")
	})

	r.Scene("are for auditors in person", func(t *testing.T, r *rig.Rig) {
		for _, route := range []string{"calls", "overview", "people?name=first"} {
			r.Person("admin", intent.RoleAdmin, "Approve").Do(http.MethodGet, "/v1/reports/"+route, nil).WantProblem(403, intent.CodeMissingRole)
		}
		a := auditor{t, r.URL, r.Token("auditor", []string{intent.RoleAudit}, nil)}
		a.fails("in person", "report")
		a.fails("in person", "overview")
		rig.Contains(t, a.run("search", "--principal", "auditor"), "access_refused")
	})

	r.Scene("and receipts keep a finding that was changed", func(t *testing.T, r *rig.Rig) {
		const arguments = `{"order":"A-1","amount":5000}`
		a, agent, first, second := auditorAt(t, r.Node), r.Agent("requester"), named(r, "first", "First"), named(r, "second", "Second")
		r.Backend.Handle(rig.Reply(http.StatusInternalServerError, ""))
		asked := agent.Ask("refund", arguments)
		first.Approve(asked)
		second.Approve(asked)
		agent.Await(asked.ID).Want(intent.Unknown)
		rig.As[api.Intent](first.Resolve(asked.ID, intent.Failed, "not in the ledger"))
		rig.As[api.Intent](first.Resolve(asked.ID, intent.Succeeded, "it came late"))
		rig.As[api.Intent](second.Resolve(asked.ID, intent.Succeeded, "seen too"))
		rig.Contains(t, a.proved(asked.ID, arguments), "not in the ledger", "it came late", "finding: failed", "finding: succeeded")
		rig.Equal(t, a.table("outcome findings", "report"), []string{"succeeded/First: failed | First: succeeded | Second: succeeded"})
	})

	r.Scene("and receipts follow an amendment", func(t *testing.T, r *rig.Rig) {
		const was, is = `{"order":"<\u202e>","amount":90}`, `{"order":"<\u202e>","amount":50}`
		a, agent := auditorAt(t, r.Node), r.Agent("requester")
		asked := agent.Ask("refund", was)
		successor := rig.As[api.Intent](named(r, "first", "First").Do(http.MethodPost, "/v1/intents/"+string(asked.ID)+"/decisions",
			api.DecisionRequest{Verdict: intent.Amend, Digest: asked.Digest, Arguments: []byte(is)})).Successor
		agent.Await(asked.ID).Want(intent.Succeeded)
		rig.Contains(t, a.proved(asked.ID, was), "never ran", string(successor)+".")
		rig.Contains(t, a.proved(successor, is), "amends "+asked.ID.Short())
		rig.Equal(t, a.table("outcome approved_by amended_by amends successor", "report"),
			[]string{"succeeded/First//" + string(asked.ID) + "/", "amended//First//" + string(successor)})
	})

	r.Scene("and receipts have a plan's steps", func(t *testing.T, r *rig.Rig) {
		a, agent, approver := auditorAt(t, r.Node), r.Agent("requester"), named(r, "first", "First")
		var handle api.PlanHandle
		meta, _ := json.Marshal(agent.Call(api.ToolPlan, `{"title":"Both","steps":[{"tool":"refund","arguments":{"order":"A"}},{"tool":"refund","arguments":{"order":"B"}}]}`).Raw.Meta[api.MetaPlan])
		rig.Must(t, json.Unmarshal(meta, &handle))
		out := rig.As[api.Plan](approver.Do(http.MethodGet, "/v1/plans/"+string(handle.ID), nil)).Steps[1].ID
		rig.As[api.Plan](approver.Do(http.MethodPost, "/v1/plans/"+string(handle.ID)+"/decisions", api.PlanDecisionRequest{Verdict: intent.Approve, Digest: handle.Digest, LeaveOut: []intent.ID{out}}))
		rig.Eventually(t, "the first step has run", func() bool { return approver.Intent(handle.ID).Status == intent.Succeeded })
		rig.Contains(t, a.proved(handle.ID, `{"order":"A"}`), "in plan "+handle.ID.Short())
		rig.Contains(t, a.proved(out, `{"order":"B"}`), "left out of its plan")
		rig.Equal(t, a.table("outcome notes", "report", string(handle.ID)), []string{"denied/left out of plan " + handle.ID.Short(), "succeeded/in plan " + handle.ID.Short()})
	})

	r.Scene("and receipts tell how a call ran", func(t *testing.T, r *rig.Rig) {
		const arguments = `{"order":"A-1"}`
		a, agent, approver := auditorAt(t, r.Node), r.Agent("requester"), named(r, "first", "First")
		run := func(tool string, status intent.Status) intent.ID {
			asked := agent.Ask(tool, arguments)
			rig.Eventually(t, "it may be decided", func() bool { return len(approver.Intents("status=pending")) == 1 })
			approver.Approve(asked)
			return agent.Await(asked.ID).Want(status).ID
		}
		permit := run("deploy", intent.Permitted)
		rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, fmt.Sprintf("/mcp/v1/intents/%s/report", permit), api.ReportRequest{ExitCode: new(3)}))
		rig.Contains(t, a.proved(permit, arguments), "That was permission, not execution", "reported exit code 3")
		rig.Contains(t, a.proved(agent.Call("watched", arguments).Want(intent.Succeeded).ID, arguments), "would have needed 2 approvals")
		rig.Contains(t, a.proved(run("urgent", intent.Succeeded), arguments), "more people may decide")
		r.Backend.Handle(rig.Reply(http.StatusAccepted, `{}`, "Location", "/jobs/1"), rig.Reply(http.StatusOK, `{"done":true}`))
		rig.Contains(t, a.proved(run("export", intent.Succeeded), arguments), "goes on as a job", "job_ended")
		rig.Equal(t, a.table("tool outcome notes", "report"), []string{
			"export/succeeded/", "urgent/succeeded/escalated", "watched/succeeded/observed: would have needed 2 approvals",
			"deploy/permitted/permission, not execution | the caller reported exit code 3",
		})
		a.verified()
	})
}

func TestOneServiceAloneSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver, gateway.Executor)
	pay(r.Node, `{}`)
	auditorAt(t, r.Node).fails("audit log is behind", "report")

	found, said, code := auditorAt(t, r.Start(gateway.Audit)).try("search", "--principal", "approver")
	rig.Contains(t, fmt.Sprint(found, said, "exit ", code), "decided", "taken for a subject", "exit 0")
}

func TestAReportShowsWhatTheLogKeepsOfAnErasedCall(t *testing.T) {
	t.Parallel()
	r := rig.New(t, reported)
	agent := r.Agent("requester")
	asked := agent.Ask("brief", `{"order":"A-7"}`)
	rig.As[api.Intent](named(r, "first", "First Approver").Decide(asked, intent.Deny, "no"))
	// The call comes due only after it has been read, since an unread outcome is kept for an hour.
	agent.Await(asked.ID)
	r.YAML = strings.Replace(r.YAML, "48h", "100ms", 1)
	r.Restart()
	a := auditorAt(t, r.Node)
	rig.Eventually(t, "it is erased", func() bool { return a.table("erased", "report")[0] == "true" })
	rig.Equal(t, a.table("summary denied_by outcome fields", "report", "A-7"), []string{`/First Approver/denied/{"order":"A-7"}`})
}
