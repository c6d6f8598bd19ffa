//go:build unix

package durability_test

import (
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestCrashesLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	scenarios(t, map[string]func(*testing.T){
		"killed in every state":              killedInEveryState,
		"killed after the claim":             killedAfter("claimed", "once", intent.Succeeded, 1),
		"killed after the spend":             killedAfter("spend", "once", intent.Unknown, 0),
		"killed after the spend, idempotent": killedAfter("spend", "again", intent.Succeeded, 1),
		"paused before sending":              pausedBeforeSending,
		"paused before the answer":           pausedBeforeTheAnswer,
		"restarted from a bookmark":          restartedFromABookmark,
	})
}

func killedInEveryState(t *testing.T) {
	r, release := prepare(t)
	// With one slot, taken by a held request, an approved intent stays approved.
	r.YAML = strings.Replace(r.YAML, "once: {http:", "once: {concurrency: 1, http:", 1)
	process := r.Spawn()
	r.Node = process.Node
	agent := r.Agent("requester")

	succeeded, unknown := approved(r.Node, agent, "once", "pay"), approved(r.Node, agent, "once", broken)
	reaches(r, succeeded.ID, intent.Succeeded)
	reaches(r, unknown.ID, intent.Unknown)
	running, resumable := approved(r.Node, agent, "once", held), approved(r.Node, agent, "again", held)
	r.Backend.AwaitEffects(4)
	waiting, pending, denied := approved(r.Node, agent, "once", "pay"), agent.Ask("once", to("pay")), agent.Ask("once", to("pay"))
	reaches(r, waiting.ID, intent.Approved)
	rig.As[api.Intent](approver(r.Node).Decide(denied, intent.Deny, "No."))
	expiring := agent.Call("urgent", to("pay"))

	process.Kill()
	release()
	process = r.Spawn()
	r.Node = process.Node

	ends(r, pending.ID, intent.Pending, 0)
	approver(r.Node).Approve(pending)
	ends(r, running.ID, intent.Unknown, 1)
	ends(r, resumable.ID, intent.Succeeded, 2)
	ends(r, pending.ID, intent.Succeeded, 1)
	ends(r, waiting.ID, intent.Succeeded, 1)
	ends(r, succeeded.ID, intent.Succeeded, 1)
	ends(r, unknown.ID, intent.Unknown, 1)
	ends(r, denied.ID, intent.Denied, 0)
	ends(r, expiring.ID, intent.Expired, 0)
	for _, request := range requestsFor(r, resumable.ID) {
		if first := requestsFor(r, resumable.ID)[0]; request.Body != first.Body || request.Header.Get("Idempotency-Key") != string(resumable.ID) {
			t.Errorf("a retry differs from the first request: %+v, %+v", request, first)
		}
	}
	wantAudited(r)
	process.Stop()
	r.Backend.WantEffects(7)
}

// stalledExecutor returns an executor that has stored a write of the kind for an intent, and can get no further.
func stalledExecutor(t *testing.T, kind, tool string) (r *rig.Rig, executor *rig.Process, id intent.ID, lift func()) {
	r, _ = cluster(t, allButExecutor...)
	judge, lift := stallAfter(kind)
	p := behindProxy(r, judge, func() { executor = r.Spawn(gateway.Executor) })
	id = approved(r.Node, r.Agent("requester"), tool, "pay").ID
	p.awaitStored()
	return r, executor, id, lift
}

func killedAfter(kind, tool string, status intent.Status, requests int) func(*testing.T) {
	return func(t *testing.T) {
		r, executor, id, _ := stalledExecutor(t, kind, tool)
		executor.Kill()
		ends(r, id, intent.Running, 0)
		r.Start(gateway.Executor)
		ends(r, id, status, requests)
		wantAudited(r)
	}
}

func pausedBeforeSending(t *testing.T) {
	r, executor, id, lift := stalledExecutor(t, "spend", "once")
	resume := executor.Pause()
	r.Start(gateway.Executor)
	ends(r, id, intent.Unknown, 0)
	lift()
	resume()
	// Only the paused executor can know that nothing was sent.
	ends(r, id, intent.Failed, 0)
	executor.Stop()
	r.Backend.WantEffects(0)
	wantAudited(r)
}

func pausedBeforeTheAnswer(t *testing.T) {
	r, release := cluster(t, allButExecutor...)
	executor := r.Spawn(gateway.Executor)
	id := approved(r.Node, r.Agent("requester"), "once", held).ID
	r.Backend.AwaitEffects(1)
	resume := executor.Pause()
	r.Start(gateway.Executor)
	ends(r, id, intent.Unknown, 1)
	release()
	resume()
	ends(r, id, intent.Succeeded, 1)
	wantAudited(r)
}

// A graceful stop leaves a bookmark after all of these intents' events.
func restartedFromABookmark(t *testing.T) {
	r, _ := prepare(t)
	r.Node = r.Start()
	agent := r.Agent("requester")
	arguments := map[string]string{"pending": to("pay"), "unknown": to(broken), "unread": to("pay"), "read": to("pay")}
	asked := map[string]api.Handle{}
	for name := range arguments {
		if asked[name] = agent.Ask("once", arguments[name]); name != "pending" {
			approver(r.Node).Approve(asked[name])
		}
	}
	reaches(r, asked["unknown"].ID, intent.Unknown)
	reaches(r, asked["unread"].ID, intent.Succeeded)
	agent.Await(asked["read"].ID).Want(intent.Succeeded)

	r.Restart()
	for _, name := range []string{"pending", "unknown"} {
		if listed := approver(r.Node).Intents("status=" + name); len(listed) != 1 || listed[0].ID != asked[name].ID {
			t.Errorf("the %s intents are %+v, want %s", name, listed, asked[name].ID)
		}
	}
	agent = r.Agent("requester")
	for name := range arguments {
		if joined := agent.Call("once", arguments[name]).ID == asked[name].ID; joined != (name != "read") {
			t.Errorf("an identical call joined the %s intent: %t", name, joined)
		}
	}
	approver(r.Node).Approve(asked["pending"])
	ends(r, asked["pending"].ID, intent.Succeeded, 1)
	r.Backend.WantEffects(4)
	wantAudited(r)
}
