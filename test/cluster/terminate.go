//go:build unix

package cluster

import (
	"fmt"
	"syscall"
	"time"

	"github.com/nodgate/nodgate/test/rig"
)

// Terminate is Stop for any goroutine, and for a process that may be unable to end cleanly.
func (m *Member) Terminate() error {
	m.process.Load().Signal(syscall.SIGTERM)
	select {
	case <-m.Exited():
		return nil
	case <-time.After(2 * rig.Patience):
		return fmt.Errorf("%s did not shut down", m.Name)
	}
}
