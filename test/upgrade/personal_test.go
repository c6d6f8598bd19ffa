//go:build linux

package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func TestAPersonalGatewayGainsItsPassphrase(t *testing.T) {
	t.Parallel()
	files, err := rig.FilesServer()
	rig.Must(t, err)
	home := t.TempDir()
	run := func(program, passphrase string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "NODGATE_PASSPHRASE=" + passphrase}
		said, _ := cmd.CombinedOutput() // What it says is checked.
		return string(said)
	}
	old, now, from := released(t), today(t), filepath.Join(home, "mcp.json")
	t.Cleanup(func() { run(now, "", "down") })
	rig.Must(t, os.WriteFile(from, fmt.Appendf(nil, `{"mcpServers": {"files": {"command": %q, "env": {"KEY": "secret"}}}}`, files), 0o600))
	run(old, "", "init", "--personal", "--from", from)
	ask := func(program, path string) string {
		said := run(program, "", "call", "write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, path), "--wait", "0s")
		rig.Contains(t, said, "waiting for approval")
		return regexp.MustCompile(`intent (\w+)`).FindStringSubmatch(said)[1]
	}
	first, second := ask(old, "a"), ask(old, "b")
	copied := run(old, "", "token", "me", "--approver", "--roles", "Personal.Approve", "--key", filepath.Join(home, ".config", "nodgate", "issuer.key"))
	run(old, "", "down")

	rig.Contains(t, run(now, "", "approve", "-y", first), "Approved", "has no passphrase", "init --personal")
	rig.Contains(t, run(now, "correct horse", "init", "--personal", "--from", from), "Wrote")
	tools := run(now, "", "tools")
	rig.Contains(t, tools, "agent_shell")
	rig.Equal(t, strings.Count(tools, "write_file"), 1)
	rig.Contains(t, run(now, "", "approve", "-y", second), "takes the person's passphrase")
	address := strings.TrimSuffix(strings.Fields(run(now, "", "up"))[4], ",")
	rig.Contains(t, run(now, "", "approve", "-y", second, "--url", address, "--token", copied), "the token was refused")
	rig.Contains(t, run(now, "correct horse", "approve", "-y", second), "Approved")
}
