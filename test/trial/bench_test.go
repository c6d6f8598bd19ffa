//go:build unix

package trial_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

// BenchmarkReplay reads and judges calls that have ended. Run it with -benchtime 1x.
func BenchmarkReplay(b *testing.B) {
	for _, calls := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(calls), func(b *testing.B) { benchmarkReplay(b, calls) })
	}
}

func benchmarkReplay(b *testing.B, calls int) {
	r := rig.Prepare(b, enforced)
	// The store is filled much sooner if it does not sync.
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: b.TempDir()})
	rig.Must(b, err)
	nats.Start()
	b.Cleanup(nats.Shutdown)
	rig.Equal(b, nats.ReadyForConnections(rig.Patience), true)
	r.NATSURL = nats.ClientURL()
	r.Node = r.Start()
	id, f := r.Agent("requester").Ask("pay", `{"amount":1}`).ID, forge.Beside(r)
	model := f.Read(id).Request
	r.Stop()

	var fill errgroup.Group
	fill.SetLimit(16)
	for n := 1; n < calls; n++ {
		fill.Go(func() error {
			request := model
			request.Arguments = fmt.Appendf(nil, `{"amount":%d}`, n)
			key := intent.Hasher("key").CallKey(request.Caller, request.Tool, request.Arguments)
			in, err := f.Advance(b.Context(), rig.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
				return intent.Ask(intent.NewID(key), request, time.Now()), nil
			})
			if err == nil {
				_, err = f.Change(b.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(in.Caller, time.Now()) })
			}
			return err
		})
	}
	rig.Must(b, fill.Wait())
	r.Node = r.Start(gateway.Approver)

	text, err := os.ReadFile(r.ConfigFile())
	rig.Must(b, err)
	file, stricter := filepath.Join(b.TempDir(), "candidate.yaml"), fmt.Sprintf("[Approve], rules: [{when: args.amount > %d, quorum: 2}]}", calls/2)
	rig.Must(b, os.WriteFile(file, []byte(strings.Replace(string(text), "[Approve]}", stricter, 1)), 0o600))
	rig.TimeEach(b, "replay", b.N, func(int) {
		said, _ := command.Run(b, "replay", file, "--url", r.URL, "--token", r.Person("auditor", intent.RoleAudit).Token)
		rig.Contains(b, said, fmt.Sprintf("Of %d,000 calls", calls/1000), fmt.Sprintf("%d,999 would be judged differently", calls/2000-1))
	})
}
