package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const unattended = `
  tag:
    backend: again
    request: POST /orders/{order_id}/tags
    input: *order
    roles: [Ask]
    wait: 1m
    approval: {roles: [Approve], quorum: 0}
`

// BenchmarkUpgrade times nodgate provision on a store of ended intents that the release wrote. Its peak
// memory includes NATS only for the embedded store. Run it with -benchtime 1x, on Linux.
func BenchmarkUpgrade(b *testing.B) {
	for _, intents := range []int64{10_000, 100_000} {
		b.Run(fmt.Sprint(intents, " intents"), func(b *testing.B) {
			filled := newSite(b, false)
			filled.YAML += unattended
			filled.serve(released(b))
			var made atomic.Int64
			var callers sync.WaitGroup
			for i := range 64 {
				agent := filled.Agent(fmt.Sprint("caller-", i), "Ask")
				callers.Go(func() {
					for n := made.Add(1); n <= intents; n = made.Add(1) {
						agent.Call("tag", order(strconv.FormatInt(n, 10))).Want(intent.Succeeded)
					}
				})
			}
			callers.Wait()
			filled.process.Stop()
			for name, dir := range map[string]string{"embedded": "data", "external": "nats"} {
				b.Run(name, func(b *testing.B) {
					for range b.N {
						b.StopTimer()
						s := filled.successor(b, false)
						rig.Must(b, os.CopyFS(filepath.Join(s.Dir, dir, "jetstream"), os.DirFS(filepath.Join(filled.Dir, "data", "jetstream"))))
						if name == "external" {
							s.StartNATS()
						}
						b.StartTimer()
						b.ReportMetric(float64(s.peakOfProvision())/1024, "peak-MiB")
					}
				})
			}
		})
	}
}

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakOfProvision returns KiB. It asks while the process lives, since the figure at exit includes its parent's.
func (s *site) peakOfProvision() (peak int) {
	var output rig.Buffer
	p := s.Launch(exec.Command(s.binary, "provision", "-c", s.ConfigFile()), &output)
	for {
		select {
		case <-p.Exited():
			rig.Contains(s.T, output.String(), "upgraded the store", "The streams are ready")
			return peak
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())) // It may just have ended.
		if match := peakLine.FindSubmatch(status); match != nil {
			peak, _ = strconv.Atoi(string(match[1]))
		}
	}
}
