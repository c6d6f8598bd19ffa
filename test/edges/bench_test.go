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
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/rig"
)

// spawn runs the real binary.
func spawn(b *testing.B) (*rig.Rig, *rig.Process) {
	r := rig.Prepare(b, plain)
	return r, r.Spawn()
}

func reportPeak(b *testing.B, p *rig.Process) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if peak := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status); peak != nil {
		kB, _ := strconv.Atoi(string(peak[1]))
		b.ReportMetric(float64(kB>>10), "peak-MiB")
	}
}

func BenchmarkBatch(b *testing.B) {
	r, p := spawn(b)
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
	r, p := spawn(b)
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
