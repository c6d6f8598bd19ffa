//go:build unix

package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func takes(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		rig.Reply(http.StatusOK, `{"ok":true}`)(w, r)
	}
}

func TestRollingRestartsFailNoAcceptedIntent(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, bank)
	c.Backend.Handle(takes(100 * time.Millisecond))
	members := c.Add(slices.Concat(gateway.Services, gateway.Services)...)
	agents := []*rig.Agent{members[0].Agent("requester"), members[4].Agent("requester")}
	approvers := []*rig.User{approver(members[1]), approver(members[5])}

	// Clients turn to the other replica when one does not answer, as a load balancer would.
	var accepted sync.Map
	var flows atomic.Int64
	var clients sync.WaitGroup
	load, stop := context.WithCancel(t.Context())
	defer func() { stop(); clients.Wait() }()
	for turn := range 4 {
		clients.Go(func() {
			next := func() int { turn++; time.Sleep(10 * time.Millisecond); return turn % 2 }
			for load.Err() == nil {
				var asked rig.Result
				for arguments := fresh(); asked.ID == "" && !t.Failed(); {
					asked, _ = agents[next()].Try(t.Context(), "pay", arguments, nil)
				}
				accepted.Store(asked.ID, true)
				for status := 0; status/100 != 2 && status != http.StatusConflict && !t.Failed(); {
					status = approvers[next()].Decide(asked.Handle, intent.Approve, "").Status
				}
				for id := asked.ID; (asked.ID == "" || asked.Status.Open()) && !t.Failed(); {
					asked, _ = agents[next()].Try(t.Context(), api.ToolAwait, rig.ByID(id), nil)
				}
				flows.Add(1)
			}
		})
	}
	for _, m := range slices.Concat(members, c.NATS) {
		m.Stop()
		cluster.Start(m)
		before := flows.Load()
		rig.Eventually(t, "work goes on after "+m.Name, func() bool { return flows.Load() > before })
	}
	stop()
	clients.Wait()

	for id := range accepted.Range {
		if in := approvers[0].Intent(id.(intent.ID)); in.Status != intent.Succeeded {
			t.Errorf("%s is %s: %+v", id, in.Status, in.History)
		}
	}
	c.Backend.WantEffects(int(flows.Load()))
}
