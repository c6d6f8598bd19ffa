//go:build unix

package policy_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const capped = base + `
  capped: {<<: *auto, budgets: &budget [{sum: args.amount, max: 1000, per: 1h}]}
  gated: {<<: *pay, budgets: *budget}
  counted: {<<: *auto, budgets: [{max: 2, per: 1h, by: tenant}, {sum: args.amount, max: 10, per: 1h, by: args.to}]}
  sliding: {<<: *auto, budgets: [{max: 1, per: 1s}]}
  invoice: {<<: *auto, unique: &unique {key: args.to, for: 1h}}
  asked: {<<: *pay, unique: *unique}
  metered: {<<: *read, rate_limit: twenty}
  scarce: {<<: *pay, rate_limit: two, approval: {roles: [Approve], rules: [{when: "args.?n.orValue(0) == 13", refuse: Not that.}]}}
rate_limits:
  twenty: {calls: 20, per: 1h}
  two: {calls: 2, per: 1h}
`

func TestLimitsAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, capped)
	c.Scene("40 payments of 100 against 1,000 make 10 effects", func(t *testing.T, r *rig.Rig) {
		// All are asked for before any is approved, so the early check stops none of them.
		agents := c.agents(r, "requester")
		asked := race(t, agents, 40, "gated", `{"amount":100,"n":#}`, plain)
		rig.Equal(t, tally(asked), map[string]int{"pending": 40})
		var votes sync.WaitGroup
		for i, call := range asked {
			person := r.At(c.nodes[i%replicas].URL).Person("approver", "Approve")
			votes.Go(func() { person.Decide(call.Handle, intent.Approve, "") })
		}
		votes.Wait()
		for i, call := range asked {
			if asked[i] = agents[0].Await(call.ID); asked[i].Status == intent.Refused {
				asked[i].WantText("budget of 1000")
			}
		}
		rig.Equal(t, tally(asked), map[string]int{"succeeded": 10, "refused": 30})
		r.Backend.WantEffects(10)
		agents[1].Call("gated", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
		r.Agent("other", "Ask").Ask("gated", `{"amount":1000}`)
	})
	c.Scene("and so they do without a person", func(t *testing.T, r *rig.Rig) {
		rig.Equal(t, tally(race(t, c.agents(r, "requester"), 40, "capped", `{"amount":100,"n":#}`, plain))["succeeded"], 10)
		r.Backend.WantEffects(10)
	})
	c.Scene("a budget is released only where nothing happened", func(_ *testing.T, r *rig.Rig) {
		agents := c.agents(r, "requester")
		r.Backend.Handle(rig.Reply(400, ""), rig.Reply(500, ""), rig.Reply(500, ""))
		agents[0].Call("capped", `{"amount":1000,"n":1}`).Want(intent.Failed)
		doubtful := agents[1].Call("capped", `{"amount":1000,"n":2}`).Want(intent.Unknown)
		agents[2].Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
		rig.As[api.Intent](approver(r).Resolve(doubtful.ID, intent.Failed, "looked"))
		doubtful = agents[2].Call("capped", `{"amount":1000,"n":3}`).Want(intent.Unknown)
		rig.As[api.Intent](approver(r).Resolve(doubtful.ID, intent.Succeeded, "looked"))
		agents[0].Call("capped", `{"amount":-500}`).WantRefusal(intent.CodeOverBudget, "negative")
		agents[0].Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
	})
	c.Scene("budgets count by tenant and by key", func(_ *testing.T, r *rig.Rig) {
		one, other := requester(r), r.Agent("other", "Ask")
		one.Call("counted", `{"amount":6,"to":"Supplier"}`).Want(intent.Succeeded)
		other.Call("counted", `{"amount":6,"to":" SUPPLIER"}`).WantRefusal(intent.CodeOverBudget, "args.to")
		other.Call("counted", `{"amount":6,"to":"Carrier"}`).Want(intent.Succeeded)
		one.Call("counted", `{"amount":1,"to":"Printer"}`).WantRefusal(intent.CodeOverBudget, "2 calls")
	})
	c.Scene("the window slides", func(t *testing.T, r *rig.Rig) {
		agent, started, n := requester(r), time.Now(), 0
		agent.Call("sliding", `{}`).Want(intent.Succeeded)
		rig.Eventually(t, "room", func() bool { n++; return agent.Call("sliding", fmt.Sprintf(`{"n":%d}`, n)).Status == intent.Succeeded })
		rig.Equal(t, r.Backend.WantEffects(2)[1].At.Sub(started) >= time.Second, true)
	})

	c.Scene("racing calls with one business key have one effect", func(t *testing.T, r *rig.Rig) {
		agents := slices.Concat(c.agents(r, "requester"), c.agents(r, "other"))
		rig.Equal(t, tally(race(t, agents, 18, "invoice", `{"to":"INV-7","n":#}`, plain)), map[string]int{"succeeded": 1, "duplicate": 17})
		agents[0].Call("invoice", `{"to":" ｉｎｖ-7"}`).WantRefusal(intent.CodeDuplicate)
		agents[0].CallWith("invoice", `{"to":"INV-7"}`, mcp.Meta{api.MetaIdempotencyKey: "fresh"}).WantRefusal(intent.CodeDuplicate)
		r.Backend.WantEffects(1)
	})
	c.Scene("a business key is free again only if nothing happened", func(t *testing.T, r *rig.Rig) {
		agents := c.agents(r, "requester")
		first := agents[0].Ask("asked", `{"to":"INV-7"}`)
		rig.Equal(t, agents[1].Ask("asked", `{"to":"INV-7"}`).ID, first.ID)
		agents[1].Call("asked", `{"to":"INV-7","n":1}`).WantRefusal(intent.CodeDuplicate)
		agents[1].CallWith("asked", `{"to":"INV-7","n":1}`, dry).WantText("would be refused", "args.to")
		agents[1].CallWith("asked", `{"to":"INV-7"}`, dry).WantText("would need")
		rig.As[api.Intent](approver(r).Decide(first, intent.Deny, ""))
		agents[2].Ask("asked", `{"to":"INV-7","n":1}`)

		r.Backend.Handle(rig.Reply(400, ""), rig.Reply(400, ""), rig.Reply(500, ""))
		agents[0].Call("invoice", `{"to":"INV-8","n":1}`).Want(intent.Failed)
		agents[1].Call("invoice", `{"to":"INV-8","n":2}`).Want(intent.Failed)
		agents[2].Call("invoice", `{"to":"INV-8","n":3}`).Want(intent.Unknown)
		agents[0].Call("invoice", `{"to":"INV-8","n":4}`).WantRefusal(intent.CodeDuplicate)
	})

	c.Scene("a rate limit holds, and says when to retry", func(t *testing.T, r *rig.Rig) {
		agents := c.agents(r, "requester")
		rig.Equal(t, tally(race(t, agents, 60, "metered", `{}`, plain)), map[string]int{"": 20, "rate_limited": 40})
		rig.Equal(t, len(r.Backend.Requests()), 20)
		wait := time.Until(agents[0].Call("metered", `{}`).WantRefusal(intent.CodeRateLimited, "Retry in").Refusal.RetryAt)
		rig.Equal(t, wait > 50*time.Minute && wait < 66*time.Minute, true)
		r.Agent("other", "Ask").Call("metered", `{}`).WantText(`"ok"`)
	})
	c.Scene("joining and awaiting cost nothing", func(t *testing.T, r *rig.Rig) {
		agents := c.agents(r, "requester")
		joined := race(t, agents, 12, "scarce", `{}`, plain)
		rig.Equal(t, tally(joined), map[string]int{"pending": 12})
		agents[0].CallWith(api.ToolAwait, rig.ByID(joined[0].ID), atOnce).Want(intent.Pending)
		agents[1].Ask("scarce", `{"n":2}`)
		agents[2].Call("scarce", `{"n":3}`).WantRefusal(intent.CodeRateLimited)
		agents[2].Ask("scarce", `{}`)
	})
	c.Scene("a repeat counts, and so does a call that the policy refuses", func(_ *testing.T, r *rig.Rig) {
		agent, other := requester(r), r.Agent("other", "Ask")
		for range 2 {
			agent.Call(api.ToolWithdraw, rig.ByID(agent.Ask("scarce", `{}`).ID)).Want(intent.Withdrawn)
			other.Call("scarce", `{"n":13}`).WantRefusal(intent.CodeRule)
		}
		agent.Call("scarce", `{}`).WantRefusal(intent.CodeRateLimited)
		other.Call("scarce", `{"n":13}`).WantRefusal(intent.CodeRateLimited)
	})

	c.Scene("of racing calls, one uses a grant", func(t *testing.T, r *rig.Rig) {
		agents := c.agents(r, "requester")
		rig.As[api.Granted](grant(approver(r), "pay", `{ "amount": 5.0 }`))
		others := []api.Handle{agents[0].Ask("pay", `{"amount":6}`), r.Agent("other", "Ask").Ask("pay", `{"amount":5}`)}
		race(t, agents, 9, "pay", `{"amount":5}`, func(i int) mcp.Meta { return mcp.Meta{api.MetaIdempotencyKey: fmt.Sprint(i)} })
		used := audited(t, r, "grant_used").Intent
		agents[0].Await(used).Want(intent.Succeeded)
		rig.Equal(t, approver(r).Intent(used).Decisions[0].Channel, "grant")
		rig.Equal(t, len(approver(r).Intents("status=pending")), 8+len(others))
		rig.Equal(t, r.Backend.WantEffects(1)[0].Body, `{"amount":5}`)
	})
	c.Scene("a grant is one vote, under the same rules", func(t *testing.T, r *rig.Rig) {
		grant(r.Person("requester", "Approve"), "pair", `{}`).WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
		grant(r.Person("stranger"), "pair", `{}`).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
		rig.Equal(t, grant(r.User(r.Agent("approver", "Approve").Token), "pair", `{}`).Status, http.StatusForbidden)
		granted := rig.As[api.Granted](grant(approver(r), "pair", `{}`))
		rig.Equal(t, time.Until(granted.ExpiresAt).Round(2*time.Minute+30*time.Second), 5*time.Minute)
		rig.As[api.Granted](grant(approver(r), "pair", `{}`))
		agent := requester(r)
		asked := agent.Ask("pair", `{}`)
		rig.Eventually(t, "the vote", func() bool { return len(approver(r).Intent(asked.ID).Decisions) > 0 })
		rig.Equal(t, approver(r).Intent(asked.ID).Needed, &intent.Lack{People: 1})
		rig.As[api.Granted](grant(second(r), "pair", `{}`))
		agent.Await(asked.ID).Want(intent.Succeeded)

		rig.As[api.Granted](grant(approver(r), "pair", `{"n":1}`))
		rig.As[api.Granted](grant(second(r), "pair", `{"n":1}`))
		agent.Await(agent.Call("pair", `{"n":1}`).ID).Want(intent.Succeeded)
	})
}

func grant(by *rig.User, tool, arguments string) rig.Response {
	return by.Do(http.MethodPost, "/v1/grants", api.GrantRequest{Tool: tool, Arguments: []byte(arguments), Subject: "requester"})
}

func TestOneBackendDelaysNoOther(t *testing.T) {
	t.Parallel()
	slow, dead := rig.NewBackend(t), rig.NewBackend(t)
	r := rig.New(t, fmt.Sprintf(`
backends:
  slow: {http: {base_url: %q}, concurrency: 3}
  dead: {http: {base_url: %q}, breaker: {failures: 2, cooldown: 1h}}
  flaky: {http: {base_url: "{{backend}}"}, breaker: {failures: 2, cooldown: 100ms}}
tools:
  wide: &wide {backend: slow, request: POST /wide, input: {type: object, properties: {n: {type: integer}}}, roles: [], approval: {roles: [Approve], quorum: 0}}
  narrow: {<<: *wide, request: POST /narrow, concurrency: 1}
  doomed: {<<: *wide, backend: dead}
  probe: {<<: *wide, backend: dead, approval: none}
  fine: {<<: *wide, backend: flaky}
  open: {<<: *wide, backend: flaky, approval: none}
`, slow.URL, dead.URL))
	release := make(chan struct{})
	slow.Handle(rig.After(release, ok))
	dead.Handle(rig.Reply(503, ""))
	agents, now := []*rig.Agent{requester(r)}, func(int) mcp.Meta { return atOnce }
	agent := agents[0]
	queued := race(t, agents, 4, "narrow", `{"n":#}`, now)
	slow.AwaitEffects(1)
	queued = append(queued, race(t, agents, 4, "wide", `{"n":#}`, now)...)
	slow.AwaitEffects(3)

	agent.Call("probe", `{}`).WantText("Outcome unknown")
	agent.Call("probe", `{}`).WantText("Outcome unknown")
	agent.Call("probe", `{}`).WantText("left alone")
	waiting := agent.CallWith("doomed", `{}`, atOnce)

	// One success ends a rest, so that one more failure does not start another.
	r.Backend.Handle(rig.Reply(503, ""), rig.Reply(503, ""), ok, rig.Reply(503, ""), ok)
	for n, want := range []intent.Status{intent.Unknown, intent.Unknown, intent.Succeeded, intent.Unknown} {
		agent.Call("fine", fmt.Sprintf(`{"n":%d}`, n)).Want(want)
	}
	agent.Call("open", `{}`).WantText("{}")

	agent.Call(api.ToolWithdraw, rig.ByID(waiting.ID)).Want(intent.Withdrawn)
	rig.Equal(t, len(dead.Requests()), 2)
	held := slow.WantEffects(3)
	rig.Equal(t, []string{held[0].URI, held[1].URI, held[2].URI}, []string{"/narrow", "/wide", "/wide"})
	close(release)
	for _, call := range queued {
		agent.Await(call.ID).Want(intent.Succeeded)
	}
}
