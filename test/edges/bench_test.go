//go:build unix

package edges_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/rig"
)

// spawn runs the real binary before a backend that echoes each request after the delay.
func spawn(b *testing.B, delay time.Duration) (*rig.Rig, *rig.Process) {
	r := rig.Prepare(b, plain)
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Nodgate-Tenant") == rig.Tenant {
			time.Sleep(delay)
		}
		_, _ = io.Copy(w, request.Body)
	})
	return r, r.Spawn()
}

func reportPeak(b *testing.B, p *rig.Process) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if peak := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status); peak != nil {
		kB, _ := strconv.Atoi(string(peak[1]))
		b.ReportMetric(float64(kB>>10), "peak-MiB")
	}
}

// p99 times one call after another, for as long as more says.
func p99(b *testing.B, u *rig.User, more func(done int) bool) float64 {
	var took []time.Duration
	for ; len(took) == 0 || more(len(took)); time.Sleep(5 * time.Millisecond) {
		began := time.Now()
		rig.Contains(b, string(post(u, message(1, "open", numbered(1))).Body), `"structuredContent":{"n":1}`)
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	return took[len(took)*99/100].Seconds() * 1000
}

// BenchmarkFlood has one caller make 1,500 calls at once, while another tenant makes one at a time.
func BenchmarkFlood(b *testing.B) {
	for _, c := range []struct {
		bytes int
		delay time.Duration
	}{{65_000, 0}, {65_000, 2 * time.Second}, {10, 2 * time.Second}} {
		b.Run(fmt.Sprintf("%dB/%v", c.bytes, c.delay), func(b *testing.B) {
			r, p := spawn(b, c.delay)
			loud, quiet, call := p.User(r.Token("loud", nil, nil)), p.User(strangerToken(r)), []byte(message(1, "open", sized(c.bytes)))
			b.ReportMetric(p99(b, quiet, func(done int) bool { return done < 200 }), "idle-p99-ms")
			const calls = 1500
			var ended, answered, unknown atomic.Int32
			var flood sync.WaitGroup
			for range calls {
				flood.Go(func() {
					defer ended.Add(1)
					if body := loud.Do(http.MethodPost, "/mcp", call).Body; bytes.Contains(body, []byte("Outcome unknown")) {
						unknown.Add(1)
					} else if bytes.Contains(body, []byte("structuredContent")) {
						answered.Add(1)
					}
				})
			}
			b.ReportMetric(p99(b, quiet, func(int) bool { return ended.Load() < calls }), "quiet-p99-ms")
			flood.Wait()
			b.ReportMetric(float64(answered.Load()), "answered")
			b.ReportMetric(float64(unknown.Load()), "unknown")
			reportPeak(b, p)
		})
	}
}

func BenchmarkBatch(b *testing.B) {
	r, p := spawn(b, 0)
	post(p.User(r.Token("loud", nil, nil)), batch(5000))
	reportPeak(b, p)
}

// BenchmarkStop times SIGTERM with a stuck client and a stuck backend.
func BenchmarkStop(b *testing.B) {
	for _, store := range []string{"embedded", "unreachable"} {
		b.Run(store, func(b *testing.B) {
			r, loseStore := rig.Prepare(b, patientBackend), func() {}
			if store == "unreachable" {
				loseStore = r.StartNATS().Shutdown
			}
			p := r.Spawn()
			r.Node = p.Node
			busy(r)
			loseStore()
			b.ResetTimer()
			p.Signal(syscall.SIGTERM)
			select {
			case <-p.Exited():
			case <-time.After(30 * time.Second):
				b.Error("nodgate is still running")
			}
		})
	}
}

// BenchmarkStalledClient checks the gateway's own write deadline, which is too long to wait for in a test.
func BenchmarkStalledClient(b *testing.B) {
	r, p := spawn(b, 0)
	r.Backend.Handle(rig.Reply(http.StatusOK, sized(65_000)))
	r.Node = p.Node
	calls := batch(100)
	conn := beginUpload(r, r.Token("stalled", nil, nil), len(calls))
	rig.Must(b, conn.(*net.TCPConn).SetReadBuffer(64<<10))
	_, err := io.WriteString(conn, calls)
	rig.Must(b, err)
	time.Sleep(20 * time.Second)
	rig.Must(b, conn.SetReadDeadline(time.Now().Add(20*time.Second)))
	got, err := io.ReadAll(conn)
	if answers := bytes.Count(got, []byte("structuredContent")); answers == 100 || os.IsTimeout(err) {
		b.Errorf("the client got %d answers and then %v, want it cut off", answers, err)
	}
}
