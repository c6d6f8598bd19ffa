package ops_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	m.Run()
}

// A scrape is a node's metrics by series, as Prometheus writes them.
type scrape map[string]float64

func metricsOf(t *testing.T, nodes ...*rig.Node) scrape {
	t.Helper()
	sum := scrape{}
	for _, node := range nodes {
		response, err := http.Get("http://" + node.Gateway.Addresses().Metrics + "/metrics")
		rig.Must(t, err)
		body, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		rig.Must(t, response.Body.Close())
		for line := range strings.Lines(string(body)) {
			if i := strings.LastIndex(line, " "); strings.HasPrefix(line, "nodgate_") {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
				rig.Must(t, err)
				sum[line[:i]] += value
			}
		}
	}
	return sum
}

// wantMetrics waits for them, since a caller can have its answer before a counter or a view has moved.
func wantMetrics(t *testing.T, want scrape, nodes ...*rig.Node) (got scrape) {
	t.Helper()
	pacetest.Until(t, func() string {
		got = metricsOf(t, nodes...)
		for series, value := range want {
			if got[series] != value {
				return fmt.Sprintf("%s is %v, want %v", series, got[series], value)
			}
		}
		return ""
	})
	return got
}

// onDisk reports whether any file under dir holds the text.
func onDisk(t *testing.T, dir, text string) (found bool) {
	t.Helper()
	rig.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // Directories, and files that NATS has just replaced, hold nothing.
		found = found || bytes.Contains(data, []byte(text))
		return nil
	}))
	return found
}

// startNATS starts a server with a monitoring port.
func startNATS(t *testing.T, always bool, adjust ...func(*server.Options)) *server.Server {
	t.Helper()
	options := &server.Options{
		Host: "127.0.0.1", Port: -1, HTTPHost: "127.0.0.1", HTTPPort: -1, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir(), SyncAlways: always,
	}
	for _, change := range adjust {
		change(options)
	}
	s, err := server.NewServer(options)
	rig.Must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(rig.Patience) {
		t.Fatal("NATS did not start")
	}
	return s
}
