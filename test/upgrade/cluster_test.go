package upgrade_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/upgrade"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

const clusterTools = `
backends:
  shop: {http: {base_url: "{{backend}}"}}
tools:
  pay:
    backend: shop
    request: POST /payments/{invoice}
    input: {type: object, required: [invoice, amount], properties: {invoice: {type: string}, amount: {type: integer}, memo: {type: string}}}
    roles: [Ask]
    wait: 0s
    budgets: [{sum: args.amount, max: 1000, per: 24h, by: tenant}]
    approval: {roles: [Approve], decide_within: 1h}
`

func TestTheShippedClusterIsUpgradedByProvision(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
	t.Parallel()
	c := cluster.Prepare(t, clusterTools)
	c.Backend.Handle(rig.Reply(200, `{"receipt":"`+canaryResult+`"}`))
	key := func(service gateway.Service, name string) string { return filepath.Join(c.Home(service), "keys", name) }
	wantProvision := func(succeeds bool, phrases ...string) {
		t.Helper()
		output, err := c.Command(cluster.Provisioner, "provision").CombinedOutput()
		if succeeds != (err == nil) {
			t.Fatalf("nodgate provision: %v: %s", err, output)
		}
		rig.Contains(t, string(output), phrases...)
	}
	sealers := []gateway.Service{gateway.MCP, gateway.Approver, gateway.Executor}
	for _, service := range sealers {
		rig.Must(t, os.Remove(key(service, "data.key")))
	}
	accounts := filepath.Join(c.Dir, "nats", "accounts.conf")
	newAccounts, err := os.ReadFile(accounts)
	rig.Must(t, err)
	oldAccounts, err := exec.Command("git", "show", releasedCommit+":deploy/nats/accounts.conf").Output()
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(accounts, oldAccounts, 0o600))
	cluster.Start(c.NATS...)

	c.Binary = released(t)
	wantProvision(true)
	members := c.Add(gateway.MCP, gateway.Approver, gateway.Executor, gateway.Audit)
	agent := members[0].Agent("requester", "Ask")
	paid, waiting := agent.Ask("pay", payment("INV-1", 600)), agent.Ask("pay", payment("INV-2", 300))
	members[1].Person("approver", "Approve").Approve(paid)
	agent.Await(paid.ID).Want(intent.Succeeded)
	words := []string{canaryArguments, canaryResult}
	rig.Equal(t, readable(t, c.Dir, words), words)

	c.Binary = today(t)
	// A rolling upgrade is refused with the steps to take, and does not disturb the release.
	for _, service := range gateway.Services {
		output, err := c.Command(service, "serve", "--services", string(service)).CombinedOutput()
		rig.Contains(t, fmt.Sprint(err, string(output)), "exit status", "has format 1", "stop every gateway, and run nodgate provision")
	}
	wantProvision(false, "still running", "stop them all")
	meanwhile := agent.Ask("pay", payment("INV-0", 0))
	members[1].Person("approver", "Approve").Approve(meanwhile)
	agent.Await(meanwhile.ID).Want(intent.Succeeded)
	for _, m := range members {
		m.Stop()
	}
	rig.Must(t, os.WriteFile(accounts, newAccounts, 0o600))
	for _, server := range c.NATS {
		server.Restart()
	}
	wantProvision(false, "lacks")
	for name, holder := range map[string]gateway.Service{"decision.key": gateway.Approver, "call.key": gateway.MCP, "audit.1.key": gateway.Audit} {
		rig.Must(t, os.Link(key(holder, name), key(cluster.Provisioner, name)))
	}
	abandonWhileLoading(t, c)
	wantProvision(true, "upgraded the store to format 2")
	for _, service := range sealers {
		rig.Must(t, os.Link(key(cluster.Provisioner, "data.key"), key(service, "data.key")))
	}
	c.Binary = released(t)
	output, err := c.Command(gateway.Executor, "serve", "--services", "executor").CombinedOutput()
	rig.Contains(t, fmt.Sprint(err, string(output)), "exit status", "upgrade nodgate")
	c.Binary = today(t)
	// This covers the Raft logs, which go with their streams.
	rig.Eventually(t, "no server's files hold a canary", func() bool { return readable(t, c.Dir, words) == nil })

	// NATS restores a stream on one server, and the others must have all of it too.
	intents, err := c.JetStream().Stream(t.Context(), "INTENTS")
	rig.Must(t, err)
	for _, server := range c.NATS {
		if server.Name == intents.CachedInfo().Cluster.Leader {
			server.Kill()
		}
	}
	members = c.Add(gateway.MCP, gateway.Approver, gateway.Executor, gateway.Audit)
	agent = members[0].Agent("requester", "Ask")
	agent.Await(paid.ID).Want(intent.Succeeded, canaryResult)
	rig.Equal(t, agent.Ask("pay", payment("INV-2", 300)).ID, waiting.ID)
	members[1].Person("approver", "Approve").Approve(waiting)
	agent.Await(waiting.ID).Want(intent.Succeeded)
	agent.Call("pay", payment("INV-3", 101)).WantRefusal(intent.CodeOverBudget)
	rig.Equal(t, len(c.Backend.Effects()), 3)
}

// abandonWhileLoading leaves what a process does that is killed just after it has begun to send INTENTS.
func abandonWhileLoading(t *testing.T, c *cluster.Cluster) {
	conn := c.Dial(cluster.Provisioner)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := upgrade.Store(ctx, conn, keys.Dir{Path: filepath.Join(c.Home(cluster.Provisioner), "keys")}, atSteps(func(step string) {
		if step == "loaded stream=INTENTS" {
			stop()
		}
	}))
	rig.Contains(t, fmt.Sprint(err), "replacing INTENTS", "canceled")
	rig.Must(t, conn.JetStream.DeleteStream(t.Context(), store.Intents))
	config, err := json.Marshal(conn.Config(store.Intents))
	rig.Must(t, err)
	answer, err := conn.Request("$JS.API.STREAM.RESTORE.INTENTS", fmt.Appendf(nil, `{"config":%s,"state":{}}`, config), rig.Patience)
	rig.Must(t, err)
	rig.Contains(t, string(answer.Data), "deliver_subject")
}
