//go:build unix

package faults_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// nodgate runs a command on the rig's configuration.
func nodgate(r *rig.Rig, args ...string) (said string, code int) {
	var output rig.Buffer
	code = cli.Main(r.T.Context(), append(args, "-c", filepath.Join(r.Dir, "nodgate.yaml")), strings.NewReader(""), &output, &output)
	return output.String(), code
}

func requestsTo(r *rig.Rig, ref string) (count int) {
	for _, request := range r.Backend.Requests() {
		if request.URI == "/once/"+ref {
			count++
		}
	}
	return count
}

// wantStarted checks that the audit log has the starts of so many ungated writes, or more.
func wantStarted(r *rig.Rig, n *rig.Node, writes int) {
	r.T.Helper()
	pacetest.Until(r.T, func() string {
		started := map[string]bool{}
		for _, logged := range n.Audit() {
			if logged.Event == string(entry.CallStarted) {
				started[logged.Call] = true
			}
		}
		if len(started) < writes {
			return fmt.Sprintf("the backend got %d writes, and the audit log has %d", writes, len(started))
		}
		return ""
	})
}

// A natsProcess is a single server, which the rig's nodes use.
type natsProcess struct {
	*rig.Process
	rig  *rig.Rig
	port string
}

func spawnNATS(r *rig.Rig) *natsProcess {
	n := &natsProcess{rig: r, port: "-1"}
	n.start()
	r.NATSURL = "nats://" + net.JoinHostPort("127.0.0.1", n.port)
	return n
}

var natsPort = regexp.MustCompile(`(?s)client connections on 127\.0\.0\.1:(\d+).*Server is ready`)

func (n *natsProcess) start() {
	r := n.rig
	program, err := cluster.NATSServer()
	rig.Must(r.T, err)
	settings := filepath.Join(r.Dir, "nats.conf")
	rig.Must(r.T, os.WriteFile(settings, fmt.Appendf(nil, "host: 127.0.0.1\nport: %s\njetstream {store_dir: %q, sync_interval: always}\n", n.port, filepath.Join(r.Dir, "nats")), 0o600))
	var output rig.Buffer
	n.Process = r.Launch(exec.Command(program, "-c", settings), &output)
	pacetest.Until(r.T, func() string {
		if found := natsPort.FindStringSubmatch(output.String()); found != nil {
			n.port = found[1]
			return ""
		}
		return "NATS is not ready: " + output.String()
	})
}

func (n *natsProcess) restart() {
	n.Kill()
	n.start()
}
