package upstream_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// with adds keys to the value of an mcp key.
func with(yaml, keys string) string { return strings.TrimSuffix(yaml, "}") + ", " + keys + "}" }

func TestSessions(t *testing.T) {
	t.Parallel()
	backend := func(name, keys string) string {
		return `
  ` + name + `: {mcp: ` + with(newProgram(t, tool("keep", ""), tool("append", ""), tool("pid", "")).yaml("30s"), keys) + `, prefix: ` + name + `_,
    expose: [{match: append, ` + gated + `, preview: {tool: keep}}, {match: "*", ` + ungated + `}]}`
	}
	r := rig.New(t, "backends:"+backend("own", "shared: false")+backend("shared", "shared: true")+backend("idle", "close_idle: 1s")+
		backend("two", "max_sessions: 2")+backend("one", "max_sessions: 1")+backend("turns", "max_sessions: 1"))
	r.Scene("each caller has its own, and previews and gated calls run in it", func(_ *testing.T, r *rig.Rig) {
		ann, bob := r.Agent("ann"), r.Agent("bob")
		ann.Call("own_keep", `{"path":"a"}`).WantText("[a]")
		bob.Call("own_keep", `{"path":"b"}`).WantText("[b]")
		r.Connect(r.Token("ann", nil, identitytest.Claims{"tid": rig.OtherTenant})).Call("own_keep", `{}`).WantText("[]")
		asked := ann.Call("own_append", `{"path":"1"}`).Want(intent.Pending, "[a]")
		approved(r, ann, asked.Handle).Want(intent.Succeeded, "[a1]")
		bob.Call("own_keep", `{}`).WantText("[b]")
	})
	r.Scene("sharing is a setting", func(_ *testing.T, r *rig.Rig) {
		r.Agent("ann").Call("shared_keep", `{"path":"a"}`)
		r.Agent("bob").Call("shared_keep", `{}`).WantText("[a]")
	})
	r.Scene("an idle one is closed, and what was approved in it does not run in another", func(t *testing.T, r *rig.Rig) {
		ann := r.Agent("ann")
		ann.Call("idle_keep", `{"path":"a"}`)
		asked, pid := ann.Ask("idle_append", `{}`), ann.Call("idle_pid", `{}`).Text
		rig.Eventually(t, "the process has ended", func() bool { return ended(pid) })
		approved(r, ann, asked).Want(intent.Refused, "[a]", "[]")
	})
	r.Scene("the one that has been idle longest makes room", func(t *testing.T, r *rig.Rig) {
		first, second := r.Agent("ann").Call("two_pid", `{}`).Text, r.Agent("bob").Call("two_pid", `{}`).Text
		r.Agent("cy").Call("two_keep", `{}`).WantText("[]")
		rig.Equal(t, []bool{ended(first), ended(second)}, []bool{true, false})
	})
	// Nobody comes after the last, so its session stays. It must not get the place ahead of the others.
	r.Scene("callers that come together each get a turn", func(_ *testing.T, r *rig.Rig) {
		var agents []*rig.Agent
		for n := range 8 {
			agents = append(agents, r.Agent(fmt.Sprint("caller", n)))
		}
		for range 8 {
			var calls sync.WaitGroup
			results := make([]rig.Result, len(agents))
			for n, agent := range agents {
				calls.Go(func() { results[n] = agent.Call("turns_keep", `{}`) })
			}
			calls.Wait()
			for _, result := range results {
				result.WantText("[]")
			}
		}
	})
	r.Scene("a caller that is never idle keeps nobody out", func(t *testing.T, r *rig.Rig) {
		busy, stop := context.WithCancel(t.Context())
		var flood sync.WaitGroup
		defer flood.Wait()
		defer stop()
		ann := r.Agent("ann")
		for range 4 {
			flood.Go(func() {
				for busy.Err() == nil {
					_, _ = ann.Try(busy, "one_keep", `{"path":"a"}`, nil)
				}
			})
		}
		bob := r.Agent("bob")
		bob.Call("one_keep", `{}`).WantText("[]")
		approved(r, bob, bob.Ask("one_append", `{"path":"b"}`)).Want(intent.Succeeded, "[b]")
	})
}

func TestACallerKeepsItsSessionAmongSeveralExecutors(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, `backends: {up: {mcp: `+newProgram(t, tool("keep", ""), tool("append", "")).yaml("30s")+`,
  expose: [{match: append, `+gated+`, preview: {tool: keep}}, {match: "*", `+ungated+`}]}}`)
	r.StartNATS()
	first := r.Start(gateway.Executor)
	r.Node = r.Start(gateway.MCP, gateway.Approver, gateway.Audit)
	ann := r.Agent("ann")
	ann.Call("keep", `{"path":"a"}`).WantText("[a]")
	r.Start(gateway.Executor)
	r.Start(gateway.Executor)
	goOn := func(state string) {
		for range 5 {
			ann.Call("keep", `{}`).WantText("[" + state + "]")
			asked := ann.Call("append", `{"path":"`+strconv.Itoa(len(state))+`"}`).Want(intent.Pending, "["+state+"]")
			state += strconv.Itoa(len(state))
			approved(r, ann, asked.Handle).Want(intent.Succeeded, "["+state+"]")
		}
	}
	goOn("a")
	first.Stop()
	ann.Call("keep", `{"path":"bbbbbb"}`).WantText("[bbbbbb]")
	goOn("bbbbbb")
}

func TestAProgramThatWasUpdatedWhileItRanIsListedAnew(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	p.write("frozen", tool("read", "Old."))
	r := rig.New(t, `backends: {up: {mcp: `+p.yaml("30s")+`, expose: [{match: "*", `+ungated+`}]}}`)
	early, late := r.Agent("early"), r.Agent("late")
	early.Call("read", `{}`).WantText("read got")
	p.write("frozen", tool("read", "New."))
	late.Call("read", `{}`).WantRefusal(intent.CodeToolChanged)
	rig.Eventually(t, "the change awaits review", func() bool { return len(inventory(r).Changes) == 1 })
	admin(r, "y\n", 0, "tools", "accept", "read")
	early.Call("read", `{}`).WantText("read got")
	late.Call("read", `{}`).WantText("read got")
}

func TestLargeResults(t *testing.T) {
	t.Parallel()
	yaml := func() string {
		return `backends: {
  a: {mcp: ` + newProgram(t, tool("big", "")).yaml("30s") + `, expose: [{match: big, ` + ungated + `}]},
  b: {mcp: ` + newProgram(t, tool("big", "")).yaml("30s") + `, prefix: gated_, expose: [{match: big, ` + gated + `}]}}`
	}
	const screenshot = `{"bytes":1500000}`
	r := rig.New(t, yaml())
	agent := r.Agent("requester")
	got := approved(r, agent, agent.Ask("gated_big", screenshot)).Want(intent.Succeeded)
	rig.Equal(t, len(got.Raw.Content[0].(*mcp.ImageContent).Data), 1125000)

	r = rig.Prepare(t, yaml())
	r.StartNATS()
	r.Node = r.Start()
	agent = r.Agent("requester")
	agent.Call("big", screenshot).WantText("succeeded", "left out", "max_payload")
	approved(r, agent, agent.Ask("gated_big", screenshot)).Want(intent.Succeeded, "left out", "max_payload")
	got = approved(r, agent, agent.Ask("gated_big", `{"bytes":982800}`)).Want(intent.Succeeded)
	rig.Equal(t, len(got.Raw.Content[0].(*mcp.ImageContent).Data), 737100)
}
