//go:build unix

package faults_test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A client that has lost an answer sends its request again, and much can have happened by then.
func TestARepeatFindsWhatItMade(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, everything)
	p := r.Spawn()
	agent, approver := p.Agent("requester", "Ask"), p.Person("approver", "Approve")
	settle := func(key string) rig.Result {
		return agent.CallWith("settle", `{"ref":"`+key+`","account":"INV-1","amount":1}`, mcp.Meta{api.MetaIdempotencyKey: key})
	}
	plan := func() rig.Result {
		return agent.CallWith(api.ToolPlan, `{"title":"Two","steps":[{"tool":"pay","arguments":{"ref":"a"}},{"tool":"pay","arguments":{"ref":"b"}}]}`, nil)
	}
	denied := map[string]intent.ID{}
	deny := func(key string) {
		h := settle(key).Want(intent.Pending).Handle
		rig.As[api.Intent](approver.Decide(h, intent.Deny, ""))
		denied[key] = h.ID
	}
	wantFound := func() {
		for key, id := range denied {
			if again := settle(key); again.ID != id {
				t.Errorf("the key %s gave %s, and now gives %q: %s", key, id, again.ID, again.Text)
			}
		}
	}

	// Another call has taken the business key over.
	deny("first")
	deny("second")
	wantFound()

	before := plan().Raw.Meta[api.MetaPlan]
	succeeds(r, "keys", "rotate", "call")
	deny("third")
	wantFound()
	if before == nil {
		t.Fatal("there is no plan")
	}
	rig.Equal(t, plan().Raw.Meta[api.MetaPlan], before)
}
