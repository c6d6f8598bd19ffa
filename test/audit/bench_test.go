package audit_test

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkReports runs an auditor's commands over calls that were each asked for and decided, by 1,000 callers and 100 approvers.
func BenchmarkReports(b *testing.B) {
	for _, calls := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(calls), func(b *testing.B) { benchmarkReports(b, calls, false) })
	}
	b.Run("quiet", func(b *testing.B) { benchmarkReports(b, 10_000, true) })
}

// benchmarkReports with quiet gives each entry a batch of its own, as a gateway with little traffic does.
func benchmarkReports(b *testing.B, calls int, quiet bool) {
	r := rig.Prepare(b, tools)
	// This server does not sync, which spares the filling.
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: b.TempDir()})
	rig.Must(b, err)
	nats.Start()
	b.Cleanup(nats.Shutdown)
	nats.ReadyForConnections(rig.Patience)
	r.NATSURL = nats.ClientURL()
	r.Node = r.Start(gateway.Approver, gateway.Audit)
	auditor, writers, written := r.Person("auditor", intent.RoleAudit), 64, func() {}
	if quiet {
		writers, written = 1, func() { auditor.Do(http.MethodGet, "/v1/audit/checkpoint", nil) }
	}
	fill(b, forge.Beside(r).Store, calls, writers, written)
	r.User(r.Token("approver-7", nil, identitytest.Claims{"name": "Approver 7"})).Intents("status=pending")
	rig.Eventually(b, "the log has caught up", func() bool {
		return !rig.As[api.CallReport](auditor.Do(http.MethodGet, "/v1/reports/calls?limit=1", nil)).Behind
	})

	for _, c := range []struct {
		name  string
		args  []string
		lines int
	}{
		{"first page", []string{"report", "-n", "50"}, 51},
		{"whole report", []string{"report", "--csv"}, calls + 1},
		{"report by name", []string{"report", "--principal", "Approver 7"}, calls/100 + 1},
		{"oldest by words", []string{"report", "A-0", "-n", "1"}, 2},
		{"search by name", []string{"search", "--principal", "Approver 7", "--verdict", "deny"}, 101},
		{"overview", []string{"overview"}, 2},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				var out, said strings.Builder
				code := cli.Main(b.Context(), append(append([]string{"audit"}, c.args...), "--url", r.URL, "--token", auditor.Token), nil, &out, &said)
				if lines := strings.Count(out.String(), "\n"); code != 0 || lines != c.lines {
					b.Fatalf("it ended with %d after %d lines, want %d: %s", code, lines, c.lines, &said)
				}
			}
		})
	}
}

// fill has every call denied, which takes no executor and no stored approval.
func fill(b *testing.B, store *intents.Store, count, writers int, written func()) {
	signer := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	var writing sync.WaitGroup
	for first := range writers {
		writing.Go(func() {
			for i := first; i < count; i += writers {
				caller := intent.Principal{Tenant: rig.Tenant, Subject: fmt.Sprint("requester-", i%1000), Name: fmt.Sprint("Requester ", i%1000), Kind: intent.Agent}
				by := intent.Principal{
					Tenant: rig.Tenant, Subject: fmt.Sprint("approver-", i%100), Name: fmt.Sprint("Approver ", i%100),
					Kind: intent.Person, ApproverClient: true, Roles: []string{"Approve"},
				}
				key := intent.Hasher("secret").IdempotencyKey(caller, fmt.Sprint(i))
				in, err := store.Advance(b.Context(), rig.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
					return intent.Ask(intent.NewID(key), intent.Request{
						Call:    intent.Call{Caller: caller, Tool: "pay", Arguments: fmt.Appendf(nil, `{"order":"A-%d"}`, i)},
						Summary: fmt.Sprint("Pay order A-", i), Terms: intent.Terms{Roles: by.Roles, Quorum: 1, DecideWithin: time.Hour},
					}, time.Now()), nil
				})
				if written(); err == nil {
					_, err = store.Change(b.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) {
						return in.Decide(intent.Decision{Digest: in.Digest, Verdict: intent.Deny, By: by, Channel: "api", At: time.Now()}, signer)
					})
				}
				if written(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
}
