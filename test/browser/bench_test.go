//go:build unix

package browser_test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/forge"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkFirstPage fetches the inbox over HTTP with 100,000 pending intents in the viewer's tenant.
func BenchmarkFirstPage(b *testing.B) {
	r := rig.Prepare(b, tools)
	// This server does not sync, which spares the filling. A page writes nothing.
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: b.TempDir()})
	rig.Must(b, err)
	nats.Start()
	b.Cleanup(nats.Shutdown)
	nats.ReadyForConnections(rig.Patience)
	r.NATSURL = nats.ClientURL()
	r.Start("approver").Stop()
	fill(b, forge.Beside(r).Store, 100_000)
	r.Node = r.Start("approver")

	for _, page := range []struct{ name, role, query, sees string }{
		{"newest first", "Approve", "", "100,000 calls need"},
		{"soonest expiry first", "Approve", "?sort=expiry", "100,000 calls need"},
		{"grouped by caller", "Approve", "?group=caller&sort=expiry", "100,000 calls need"},
		{"one caller", "Approve", "?caller=requester-7", "100 of 100,000 match"},
		{"a common word", "Approve", "?q=supplier", ">100,000 of 100,000 match"},
		{"a rare word", "Approve", "?q=:76543,", `id="open-`},
		{"none is mine", "Other", "", "all caught up"},
	} {
		v := newVisitor(b, r.URL).enter(r.Person("approver", page.role))
		b.Run(page.name, func(b *testing.B) {
			began := time.Now()
			for v.t = b; strings.Contains(v.get("/inbox"+page.query).body, "Counting"); {
				time.Sleep(time.Second)
			}
			counted := time.Since(began)
			before := processorTime(b)
			for b.Loop() {
				v.get("/inbox"+page.query).want(200, page.sees)
			}
			b.ReportMetric((processorTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
			b.ReportMetric(counted.Seconds(), "s-until-counted")
		})
	}
}

// processorTime is that of the gateway, NATS and the client together. Unlike the clock's, it means something on a busy machine.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	rig.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func fill(b *testing.B, store *intents.Store, count int) {
	const writers = 64
	var writing sync.WaitGroup
	for first := range writers {
		writing.Go(func() {
			for i := first; i < count; i += writers {
				caller := intent.Principal{Tenant: rig.Tenant, Subject: fmt.Sprint("requester-", i%1000), Kind: intent.Agent}
				key := intent.Hasher("secret").IdempotencyKey(caller, fmt.Sprint(i))
				request := intent.Request{
					Call:  intent.Call{Caller: caller, Tool: "send_payment", Arguments: []byte(payment(i))},
					Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: time.Hour},
				}
				if _, err := store.Advance(b.Context(), caller.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
					return intent.Ask(intent.NewID(key), request, time.Now()), nil
				}); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
}
