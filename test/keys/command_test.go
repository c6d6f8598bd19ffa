//go:build unix

package keys_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func newSecret() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return base64.StdEncoding.EncodeToString(secret)
}

func TestTheDataKeyComesFromAScript(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "printed")
	useCommand(t, fmt.Sprintf("[cat, %q]", file),
		func(lines string) { rig.Must(t, os.WriteFile(file, []byte(lines), 0o600)) },
		func() { rig.Must(t, os.Remove(file)) })
}

func TestTheDataKeyComesFromVault(t *testing.T) {
	vault := rig.Real(t, "vault", "bin", "vault")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	rig.Must(t, listener.Close())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("VAULT_ADDR", "http://"+listener.Addr().String())
	t.Setenv("VAULT_TOKEN", "test")
	var logs rig.Buffer
	rig.Prepare(t, "").Launch(exec.Command(vault, "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=test", "-dev-listen-address="+listener.Addr().String()), &logs)
	put := func(lines string) error {
		return exec.Command(vault, "kv", "put", "secret/nodgate", "keys="+lines).Run()
	}
	rig.Eventually(t, "Vault", func() bool { return put("none") == nil })
	useCommand(t, fmt.Sprintf("[%q, kv, get, -field=keys, secret/nodgate]", vault),
		func(lines string) { rig.Must(t, put(lines)) },
		func() { rig.Must(t, exec.Command(vault, "operator", "seal").Run()) })
}

// useCommand moves a gateway's data key from its file to a command, replaces it there, and then has the command fail.
func useCommand(t *testing.T, command string, put func(lines string), fail func()) {
	r := rig.New(t, bank)
	p := live(r, whole(r.Node))
	pem, err := os.ReadFile(filepath.Join(dirOf(r).Path, "data.key"))
	rig.Must(t, err)
	first, second := strings.Split(string(pem), "\n")[1], newSecret()
	put(first)
	remove(t, dirOf(r).Path, "data.key")
	r.YAML += "keys: {data_command: " + command + "}\n"
	r.Restart()

	rig.Contains(t, refused(t, on(r, "rotate", "data")...), "prints no new key")
	put(second + "\n" + first)
	rig.Contains(t, run(t, on(r, "rotate", "all")...), "the first that keys.data_command prints")
	put(second)
	r.Restart()
	p.wantAll(whole(r.Node))
	p.finish(whole(r.Node))
	run(t, "doctor", "-c", r.ConfigFile())
	files, err := dirOf(r).Files("data")
	rig.Must(t, err)
	rig.Equal(t, len(files), 0)

	r.Stop()
	put(first)
	wantNoStart(r, "keys.data_command does not print")
	rig.Contains(t, refused(t, "doctor", "-c", r.ConfigFile()), "not the key that this store uses")
	fail()
	wantNoStart(r, "running keys.data_command")
	rig.Contains(t, refused(t, "doctor", "-c", r.ConfigFile()), "running keys.data_command")
	rig.Contains(t, refused(t, on(r, "recover", "data", "--yes")...), "may not be lost")
}
