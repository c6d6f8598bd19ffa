//go:build unix

package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// run returns the output of a program, which is given by its path or is one that .ci/install.d/deploy-checkers installed.
func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	if !filepath.IsAbs(program) {
		program = rig.Installed(t, "deploy-checkers", program, "bin", program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin = cluster.Deploy("."), strings.NewReader(input)
	cmd.Env = append(os.Environ(), "NODGATE_PUBLIC_URL=https://gate.example.com", "NODGATE_USER=1000:1000",
		"NODGATE_LISTEN=0.0.0.0:8080", "NODGATE_METRICS=0.0.0.0:9464", "NODGATE_NATS=tls://127.0.0.1:4222")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

func TestFilesThatCannotBeRunHereAreWellFormed(t *testing.T) {
	t.Parallel()
	binary, err := rig.Binary()
	rig.Must(t, err)
	t.Run("nodgate.yaml, without the executor's secret", func(t *testing.T) {
		rig.Contains(t, run(t, "", binary, "check", "--services", "mcp,approver,audit"), "is valid")
	})
	t.Run("Dockerfile", func(t *testing.T) { run(t, "", "dockerfile-utils", "lint", "Dockerfile") })
	t.Run("Compose", func(t *testing.T) {
		services := run(t, "", "docker-compose", "config")
		rig.Contains(t, services, "- --existing\n")
		rig.Lacks(t, services, "secrets/operator")
		if n := strings.Count(services, "secrets/approver\n"); n != 1 {
			t.Errorf("the decision key is mounted %d times", n)
		}
	})
	t.Run("Kubernetes", func(t *testing.T) {
		manifests := run(t, "", "kustomize", "build")
		if n := strings.Count(manifests, "secretName: nodgate-approver\n"); n != 1 {
			t.Errorf("the decision key is mounted %d times", n)
		}
		rig.Contains(t, manifests, "- --existing\n")
		rig.Contains(t, run(t, manifests, "kubecheck"), "StatefulSet", "Deployment", "HorizontalPodAutoscaler")
	})
	t.Run("systemd", func(t *testing.T) {
		shipped, err := os.ReadFile(cluster.Deploy("systemd/nodgate@.service"))
		rig.Must(t, err)
		unit := filepath.Join(t.TempDir(), "nodgate@mcp.service")
		rig.Must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(string(shipped), "/usr/local/bin/nodgate", binary)), 0o644))
		// It exits with zero after most complaints.
		if complaints := run(t, "", "systemd-analyze", "verify", unit); strings.Contains(complaints, "nodgate@") {
			t.Error(complaints)
		}
	})
}
