//go:build unix

package policy_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestReloadOnHangUp(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, base+`
  moved: {<<: *pay, request: POST /here}
  ruled: {<<: *pay, approval: {roles: [Approve], rules: [{when: args.amount > 100, refuse: Too much.}]}}
`)
	process := r.Spawn()
	r.Node = process.Node
	reload := func(logged string, replacements ...string) {
		before := strings.Count(r.Logs(), logged)
		r.YAML = strings.NewReplacer(replacements...).Replace(r.YAML)
		r.ConfigFile()
		process.HangUp()
		rig.Eventually(t, logged, func() bool { return strings.Count(r.Logs(), logged) > before })
	}
	agent := requester(r)
	kept, raised := agent.Ask("pay", `{}`), agent.Ask("pair", `{}`)
	moved, ruled := agent.Ask("moved", `{}`), agent.Ask("ruled", `{"amount":50}`)

	var load sync.WaitGroup
	var calls atomic.Int32
	var enough atomic.Bool
	stop := func() { enough.Store(true); load.Wait() }
	defer stop()
	for range 4 {
		load.Go(func() {
			for !enough.Load() {
				arguments := fmt.Sprintf(`{"n":%d}`, calls.Add(1))
				for _, tool := range []string{"auto", "read"} {
					if result, err := agent.Try(t.Context(), tool, arguments, nil); err != nil || result.Raw.IsError {
						t.Errorf("%s was dropped: %v %s", tool, err, result.Text)
						return
					}
				}
			}
		})
	}
	for i := range 5 {
		r.Backend.AwaitEffects(int(calls.Load()) + 1)
		reload("reloaded the policy", fmt.Sprintf("failures: %d}", 1000+i), fmt.Sprintf("failures: %d}", 1001+i))
	}
	reload("reloaded the policy", "quorum: 2", "quorum: 3", "/here", "/there", "> 100", "> 10", "  moved:", "  added: *read\n  moved:")
	reload("old policy stays", "args.amount", "args.amuont", "  added: *read\n", "")
	reload("old policy stays", "tools:", "tools: [")
	stop()

	rig.Equal(t, strings.Contains(r.Logs(), "amuont"), true)
	agent.Call("added", `{}`).WantText(`"ok"`)
	approver(r).Approve(kept)
	approver(r).Approve(moved)
	approver(r).Approve(ruled)
	approver(r).Approve(raised)
	second(r).Approve(raised)
	agent.Await(kept.ID).Want(intent.Succeeded)
	agent.Await(moved.ID).Want(intent.Refused, "definition has changed")
	agent.Await(ruled.ID).Want(intent.Refused, "Too much.")
	agent.Await(raised.ID).Want(intent.Refused, "current policy")
	r.Backend.WantEffects(int(calls.Load()) + 1)
	audited(t, r, string(entry.Reloaded))
	audited(t, r, string(entry.ReloadRefused))
}
