// Package decide_test decides on plans, amendments and several calls as people do in a terminal.
package decide_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/cli/watch"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	m.Run()
}

const bank = `
backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: {type: object, required: [amount], properties: {to: {type: string}, amount: {type: integer}}}
    roles: []
    wait: 0s
    budgets: [{sum: args.amount, max: 5000, per: 1h}]
    approval: {roles: [Approve], amend: {fields: [amount]}}
  close: {<<: *pay, request: POST /close, budgets: [], approval: {roles: [Close]}}
  trial: {<<: *pay, budgets: [], approval: {roles: [Approve], quorum: 2, observe: true}}
  merge:
    <<: *pay
    budgets: []
    approval: {any_of: [Approve, Lead], exclude: "[args.to]", escalate: [{after: 10m, any_of: [OnCall]}], require_reason: true}
  deploy: {permit: true, roles: [], wait: 0s, approval: {roles: [Approve]}}
  write:
    permit: true
    input: {type: object, properties: {path: {type: string}, content: {type: string}, share: {type: number}}, additionalProperties: true}
    roles: []
    approval: {roles: [Approve], max_allow: 1h}
`

// A desk is somebody at a terminal.
type desk struct {
	*rig.User
	r *rig.Rig
}

func newDesk(r *rig.Rig, subject string, roles ...string) desk {
	return desk{r.Person(subject, roles...), r}
}

// run checks a command's exit code, and returns all that it wrote.
func (d desk) run(code int, typed string, args ...string) string {
	d.r.T.Helper()
	var out rig.Buffer
	if got := cli.Main(d.r.T.Context(), append(args, "--url", d.r.URL, "--token", d.Token), strings.NewReader(typed), &out, &out); got != code {
		d.r.T.Fatalf("%q ended with %d, want %d:\n%s", args, got, code, &out)
	}
	return out.String()
}

func askPlan(agent *rig.Agent, steps ...string) intent.ID {
	var calls []string
	for _, step := range steps {
		tool, amount, _ := strings.Cut(step, " ")
		calls = append(calls, fmt.Sprintf(`{"tool":%q,"arguments":{"amount":%s}}`, tool, amount))
	}
	result := agent.Call(api.ToolPlan, `{"title":"Month end\u001b[2J","steps":[`+strings.Join(calls, ",")+`]}`)
	return intent.ID(result.Raw.Meta[api.MetaPlan].(map[string]any)["id"].(string))
}

func TestAPlanIsOneEntryAndOneDecision(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	agent, payer, closer := r.Agent("requester"), newDesk(r, "payer", "Approve"), newDesk(r, "closer", "Close")
	plan := askPlan(agent, "pay 10", "pay 20", "pay 40", "close 1")
	id := plan.Short()
	agent.Call(api.ToolList, `{}`).WantText(`"step":{"plan":"` + string(plan) + `","number":4,"of":4}`)
	listed := payer.run(0, "", "list")
	rig.Equal(t, strings.Count(listed, "\n"), 2)
	rig.Contains(t, listed, id, "4 steps")

	rig.Contains(t, payer.run(1, "", "approve", id, "--leave-out", "5"), "from 1 to 4")
	rig.Contains(t, payer.run(1, "", "approve", id, "--set", "amount=1"), "cannot be amended")
	rig.Contains(t, payer.run(1, "", "approve", string(payer.Intents("")[0].ID)), "approve "+id)
	shown := payer.run(0, "y\n", "approve", "--leave-out", "2")
	rig.Contains(t, shown, "1 to 3: 3 calls of pay", "70 in args.amount", `"amount": 40`, "will be LEFT OUT", "without 1 of its 4 steps", "step 4 waits for somebody else")
	rig.Lacks(t, shown+listed, "\x1b")

	// This person may not see the first step alone, whose ID the plan has.
	rig.Contains(t, closer.run(0, "", "approve", id, "-y"), "50 in args.amount", "was LEFT OUT")
	agent.Call(api.ToolAwait, rig.ByID(plan)).WantText("succeeded: 1, 3, 4.")
	rig.Contains(t, payer.run(0, "", "show", id, "--step", "1"), "1 of 4 in plan", "answered")

	denied := askPlan(agent, "pay 1", "pay 2")
	payer.run(0, "", "deny", denied.Short(), "--reason", "Not today.")
	agent.Call(api.ToolAwait, rig.ByID(denied)).WantText("Not today.")
	r.Backend.WantEffects(3)
}

func TestSeveralCallsTakeOneAnswer(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	agent, payer := r.Agent("requester"), newDesk(r, "payer", "Approve")
	var ids []string
	for n := range 4 {
		ids = append(ids, agent.Ask("pay", fmt.Sprintf(`{"amount":%d}`, n)).ID.Short())
	}
	rig.Contains(t, payer.run(1, "y\n", "approve", ids[0], "zzzzzzzz"), "nothing was decided")
	rig.Equal(t, len(payer.Intents("status=pending")), 4)
	rig.Equal(t, strings.Count(payer.run(0, "y\n", "approve", ids[0], ids[1], ids[0]), "Approved pay"), 2)
	rig.Contains(t, payer.run(1, "", "deny", ids[0], ids[2], ids[3]), ids[0]+": The intent cannot be decided", "Denied pay "+ids[3])
	rig.Equal(t, len(payer.Intents("status=denied")), 2)
}

func TestAnAmendmentIsShownAndThenRuns(t *testing.T) {
	r := rig.New(t, bank)
	agent, payer := r.Agent("requester"), newDesk(r, "payer", "Approve")
	first := agent.Ask("pay", `{"to":"a","amount":100}`).ID
	rig.Contains(t, payer.run(1, "n\n", "approve", "--set", "amount=50"), "- 100\n+ 50\n", "still pending")
	rig.Contains(t, payer.run(1, "y\n", "approve", "--set", "amount=lots"), "takes JSON")
	rig.Contains(t, payer.run(1, "y\n", "approve", "--set", "amount=1e2"), "nothing was changed")
	rig.Contains(t, payer.run(1, "y\n", "approve", "--set", "to=b,c"), `+ "b,c"`, "Only amount")

	// The editor leaves a mistake the first time, and finds it again the second.
	t.Setenv("VISUAL", `edit() { sed 's/50x/50/; s/100/50x/' "$1" >"$1.new" && mv "$1.new" "$1"; }; edit`)
	rig.Contains(t, payer.run(0, "y\ny\n", "approve", "--edit"), "Edit them again?", "+ 50\n", "Changed pay "+first.Short())
	second := agent.Await(first).Want(intent.Succeeded).ID
	rig.Equal(t, r.Backend.WantEffects(1)[0].Body, `{"amount":50,"to":"a"}`)
	rig.Contains(t, payer.run(0, "", "list", "--all"), "amended to "+second.Short())
	rig.Contains(t, payer.run(0, "", "show", second.Short()), "Amends     "+first.Short(), "amount from 100 to 50")
	agent.Call(api.ToolList, `{}`).WantText(`"successor":"` + string(second))

	// The same change of another call repeats what has run.
	agent.Ask("pay", `{"to":"a","amount":101}`)
	rig.Contains(t, payer.run(0, "y\n", "approve", "--set", "amount=50"), "not approved yet: it waits for you")
}

func TestShowSaysWhoDecidesAndWhatCameOfIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	agent, payer := r.Agent("requester"), newDesk(r, "payer", "Approve")
	merge := agent.Ask("merge", `{"amount":1,"to":"ann","nodgate_reason":"Ann said so.\nStatus     approved"}`)
	rig.Contains(t, payer.run(0, "", "show", string(merge.ID)),
		"the role Approve or Lead, but not ann", "after 10m0s, to the role OnCall", `the agent says: "Ann said so.\nStatus`)

	r.Backend.Handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "image/png")
		_, _ = w.Write([]byte("\x89PNG\xff"))
	})
	observed := agent.Await(agent.Call("trial", `{"amount":1}`).ID).Want(intent.Succeeded)
	rig.Contains(t, payer.run(0, "", "show", string(observed.ID)), "would need 2 people with the role Approve", "5 B of image/png")

	permit := agent.Ask("deploy", `{}`)
	payer.Approve(permit)
	agent.Await(permit.ID).Want(intent.Permitted)
	rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents/"+string(permit.ID)+"/report", api.ReportRequest{ExitCode: new(3)}))
	rig.Contains(t, payer.run(0, "", "show", string(permit.ID)), "permitted, exit 3", "says the caller")
	rig.Contains(t, payer.run(0, "", "list", "--all"), "succeeded, observed", "permitted, exit 3")
}

func post(program *rig.User, tool, arguments, project string) api.Intent {
	return rig.As[api.Intent](program.Do(http.MethodPost, "/v1/intents", api.CallRequest{Tool: tool, Arguments: jsontext.Value(arguments)},
		func(r *http.Request) { r.Header.Set(api.HeaderProject, project) }))
}

func TestWatchAllowsOnlyCallsLikeTheOneShown(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	program, payer := r.User(r.Agent("requester").Token), r.Person("payer", "Approve")
	const rest = `"share":1,"odd \" name":{"a":[1.5,null,"\\\u202e😀"]}`
	write := func(path, more, project string) api.Intent {
		return post(program, "write", `{"path":"`+path+`",`+more+`}`, project)
	}
	var queue watch.Queue
	now := time.Now()
	queue.Update([]api.Matter{{Intent: write("/a/b", `"content":"one",`+rest, "/a")}}, now)
	queue.Press("w", now)
	rig.Contains(t, strings.Join(queue.Draw(200, 40, now), "\n"), `dyn(args)["path"] == "/a/b"`, "ANY VALUE")
	rig.As[api.Allowance](payer.Do(http.MethodPost, "/v1/allowances", queue.Press("y", now.Add(watch.Settle)).Allow))

	unlike := []api.Intent{
		write("/a/b/../c", `"content":"one",`+rest, "/a"), write("/a/b", `"content":"one","mode":777,`+rest, "/a"),
		write("/a/b", `"content":"one","share":1`, "/a"), write("/a/b", `"content":"one",`+rest, "/other"),
	}
	like := write("/a/b", `"content":"two",`+rest, "/a")
	rig.Equal(t, rig.As[api.Intent](program.Do(http.MethodGet, "/v1/intents/"+string(like.ID)+"?wait=20s", nil)).Status, intent.Permitted)
	for _, in := range unlike {
		rig.Equal(t, payer.Intent(in.ID).Status, intent.Pending)
	}
}

func TestPeopleSeeEveryChangeOfTheSettings(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	settings := func(u *rig.User) string {
		return rig.As[api.IntentList](u.Do(http.MethodGet, "/v1/intents", nil)).Settings
	}
	rig.Equal(t, settings(r.User(r.Agent("requester").Token)), "")
	last := settings(r.Person("payer"))
	reload := func() {
		cfg, err := config.Load(r.ConfigFile())
		rig.Must(t, err)
		rig.Must(t, r.Gateway.Reload(cfg))
	}
	for _, c := range []struct {
		more    string
		apply   func()
		changed bool
	}{{"# A comment.\n", r.Restart, false}, {"retention: 48h\n", reload, true}, {"inbox: {enabled: false}\n", r.Restart, true}} {
		r.YAML = c.more + r.YAML
		c.apply()
		now := settings(r.Person("payer"))
		rig.Equal(t, now != last, c.changed)
		last = now
	}
}
