//go:build unix

package durability_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// Two nodes run every service, so each of them, audit included, has a rival throughout.
func TestRacesHaveOneWinner(t *testing.T) {
	t.Parallel()
	r, _ := cluster(t)
	nodes := []*rig.Node{r.Node, r.Start()}
	agents := []*rig.Agent{nodes[0].Agent("requester"), nodes[1].Agent("requester")}
	const rounds = 10

	// winner has each verdict given at once by a person of its own.
	winner := func(asked api.Handle, verdicts ...intent.Verdict) intent.Verdict {
		people := make([]*rig.User, len(verdicts))
		for i := range people {
			people[i] = nodes[i%2].Person(fmt.Sprint("approver-", i), "Approve")
		}
		responses := make([]rig.Response, len(people))
		together(len(people), func(i int) { responses[i] = people[i].Decide(asked, verdicts[i], "") })
		won := slices.IndexFunc(responses, func(r rig.Response) bool { return r.Status == http.StatusOK })
		if won < 0 {
			t.Fatalf("nobody won: %s", responses[0].Body)
		}
		for _, response := range slices.Delete(responses, won, won+1) {
			response.WantProblem(http.StatusConflict, intent.CodeWrongStatus)
		}
		return verdicts[won]
	}

	t.Log("50 approvers")
	asked := agents[0].Ask("once", to("pay"))
	winner(asked, slices.Repeat([]intent.Verdict{intent.Approve}, 50)...)
	if in := ends(r, asked.ID, intent.Succeeded, 1); len(in.Decisions) != 1 {
		t.Errorf("the intent has %d decisions, want 1", len(in.Decisions))
	}

	t.Log("approve against deny")
	together(rounds, func(int) {
		if asked := agents[0].Ask("once", to("pay")); winner(asked, intent.Approve, intent.Deny) == intent.Approve {
			ends(r, asked.ID, intent.Succeeded, 1)
		} else {
			ends(r, asked.ID, intent.Denied, 0)
		}
	})

	t.Log("withdraw against claim")
	together(rounds, func(i int) {
		asked := approved(nodes[0], agents[0], "once", "pay")
		if agents[i%2].Call(api.ToolWithdraw, rig.ByID(asked.ID)).Status == intent.Withdrawn {
			ends(r, asked.ID, intent.Withdrawn, 0)
		} else {
			ends(r, asked.ID, intent.Succeeded, 1)
		}
	})

	t.Log("identical calls")
	arguments, handles := to("pay"), make([]api.Handle, 2*rounds)
	together(len(handles), func(i int) { handles[i] = agents[i%2].Ask("once", arguments) })
	if slices.ContainsFunc(handles, func(h api.Handle) bool { return h.ID != handles[0].ID }) {
		t.Fatalf("identical calls made several intents: %v", handles)
	}
	approver(r.Node).Approve(handles[0])
	ends(r, handles[0].ID, intent.Succeeded, 1)

	wantAudited(r)
	nodes[1].Stop()
	succeeded := approver(r.Node).Intents("status=succeeded")
	r.Stop()
	r.Backend.WantEffects(len(succeeded))
}

func TestFourExecutorsRunEachIntentOnce(t *testing.T) {
	t.Parallel()
	const callers, each = 8, 25
	r, _ := cluster(t, allButExecutor...)
	rivals := []*rig.Node{r.Start(gateway.Audit)}
	for range 4 {
		rivals = append(rivals, r.Start(gateway.Executor))
	}
	together(callers, func(i int) {
		agent, person := r.Agent(fmt.Sprint("requester-", i)), approver(r.Node)
		for range each {
			person.Approve(agent.Ask("once", to("pay")))
		}
	})
	r.Backend.AwaitEffects(callers * each)
	for _, node := range rivals {
		node.Stop()
	}

	ran := map[intent.ID]bool{}
	for _, request := range r.Backend.WantEffects(callers * each) {
		ran[request.Intent()] = true
	}
	if succeeded := approver(r.Node).Intents("status=succeeded&limit=1000"); len(ran) != callers*each || len(succeeded) != len(ran) {
		t.Errorf("%d intents ran and %d succeeded, want %d", len(ran), len(succeeded), callers*each)
	}
	wantAudited(r)
}
