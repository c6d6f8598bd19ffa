//go:build unix

package cluster

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/rig"
)

// A Member is a NATS server or a nodgate. It keeps its address and files from one process to the next.
type Member struct {
	// Node, Service and MetricsURL are zero for a NATS server.
	*rig.Node
	Service    gateway.Service
	MetricsURL string

	Name, Address string
	// Dir is a NATS server's store, or a nodgate's home.
	Dir string
	// Binary is what the next process runs, and Env what it gets besides, as NAME=value.
	Binary string
	Env    []string

	// peer is where a NATS server takes routes, and flags follow its command.
	peer  string
	flags []string

	rig     *rig.Rig
	command func() *exec.Cmd
	ready   string
	logs    rig.Buffer
	process atomic.Pointer[rig.Process]
}

// Embedded returns all services as one process on the rig's embedded store, which has not been started.
func Embedded(r *rig.Rig, binary string) *Member {
	m := &Member{Name: "gateway", Address: freeAddress(r.T), Dir: r.Dir, Binary: binary, rig: r}
	m.Node = r.At("http://" + m.Address)
	m.ready = m.URL + "/readyz"
	file := r.ConfigFile()
	text, err := os.ReadFile(file)
	rig.Must(r.T, err)
	rig.Must(r.T, os.WriteFile(file, bytes.Replace(text, []byte("listen: 127.0.0.1:0"), []byte("metrics: {listen: none}\nlisten: "+m.Address), 1), 0o600))
	m.command = func() *exec.Cmd { return command(r.Dir, []string{m.Binary, "serve"}) }
	return m
}

// Start launches the members together, and returns when all are ready.
func Start(members ...*Member) {
	for _, m := range members {
		m.Launch()
	}
	for _, m := range members {
		rig.Must(m.rig.T, m.AwaitReady())
	}
}

// Launch starts a process, and does not wait for it.
func (m *Member) Launch() {
	cmd := m.command()
	cmd.Args, cmd.Env = append(cmd.Args, m.flags...), append(cmd.Env, m.Env...)
	m.process.Store(m.rig.Launch(cmd, &m.logs))
}

// AwaitReady returns an error if the process ends, or is not ready within rig.Patience.
func (m *Member) AwaitReady() error {
	client := http.Client{Timeout: 2 * time.Second}
	for giveUp := time.After(rig.Patience); ; {
		if response, err := client.Get(m.ready); err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-m.Exited():
			return fmt.Errorf("%s ended before it was ready", m.Name)
		case <-giveUp:
			return fmt.Errorf("%s did not become ready", m.Name)
		}
	}
}

// Clock returns the time that the process gives in an answer, if it gives one within a second.
func (m *Member) Clock() (now time.Time, ok bool) {
	response, err := (&http.Client{Timeout: time.Second}).Get(m.ready)
	if err != nil {
		return now, false
	}
	_ = response.Body.Close()
	now, err = http.ParseTime(response.Header.Get("Date"))
	return now, err == nil
}

// Exited is closed once the latest process is gone.
func (m *Member) Exited() <-chan struct{} { return m.process.Load().Exited() }

// PID is that of the latest process.
func (m *Member) PID() int { return m.process.Load().PID() }

// Kill is kill -9. It returns once the process is gone, if there has been one.
func (m *Member) Kill() {
	if p := m.process.Load(); p != nil {
		p.Kill()
	}
}

// Stop is SIGTERM, and fails the test unless the process exits cleanly.
func (m *Member) Stop() { m.process.Load().Stop() }

// Pause is SIGSTOP.
func (m *Member) Pause() { m.process.Load().Signal(syscall.SIGSTOP) }

// Resume is SIGCONT.
func (m *Member) Resume() { m.process.Load().Signal(syscall.SIGCONT) }

// Restart kills the process if it still runs, and returns when another is ready.
func (m *Member) Restart() {
	m.Kill()
	Start(m)
}

// Logs returns what all of the member's processes have written.
func (m *Member) Logs() string { return m.logs.String() }

var usedPorts sync.Map

// freeAddress stays below the ports that the system hands out, so that none is taken while its member is down.
func freeAddress(t testing.TB) string {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.N(20000))
		if _, used := usedPorts.LoadOrStore(address, true); used {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			rig.Must(t, listener.Close())
			return address
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}
