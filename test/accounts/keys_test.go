package accounts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

func (s site) keyFiles(pattern string) []string {
	files, err := filepath.Glob(filepath.Join(s.Dir, "data", "keys", pattern))
	rig.Must(s.T, err)
	return files
}

func (s site) run(args ...string) string {
	said, _ := command.Run(s.T, append(args, "-c", s.ConfigFile())...)
	return said
}

func TestTheAccountKey(t *testing.T) {
	s := start(t, connecting)
	s.connect("ada", "ada-forge")
	rig.Contains(t, s.run("keys", "rotate", "all"), "account.2.key")
	s.Stop()
	rig.Must(t, os.Remove(s.keyFiles("account.key")[0]))
	s.Node = s.Start()
	s.Agent("ada").Call("whoami", `{}`).WantText("ada-forge")

	rig.Contains(t, s.run("keys", "rotate", "account", "--compromised"), "account.3.key")
	s.Agent("ada").Call("whoami", `{}`).WantRefusal(intent.CodeNoAccount)
	s.connect("ada", "ada-forge")
	s.Stop()
	rig.Contains(t, s.run("keys", "recover", "account", "--yes"), "is not lost")

	// Every other key is here, and none of them makes up for it.
	rig.Must(t, os.Remove(s.keyFiles("account.3.key")[0]))
	_, err := s.TryStart()
	rig.Contains(t, fmt.Sprint(err), "nodgate keys recover account")
	rig.Contains(t, s.run("doctor"), "nodgate keys recover account")
	rig.Contains(t, s.run("keys", "recover", "account", "--yes"), "connect their accounts", "account.4.key")
	s.Node = s.Start()
	s.Agent("ada").Call("whoami", `{}`).WantRefusal(intent.CodeNoAccount)
	s.connect("ada", "ada-forge")
}

func TestARestoreBringsBackNoAccountAndNoSession(t *testing.T) {
	s := start(t, connecting)
	s.connect("ada", "ada-forge")
	browser, file := s.browser("ada"), filepath.Join(t.TempDir(), "backup")
	s.run("backup", file)
	s.Stop()
	rig.Must(t, os.RemoveAll(filepath.Join(s.Dir, "data", "jetstream")))
	rig.Contains(t, s.run("restore", file), "sign in again")
	s.Node = s.Start()
	rig.Equal(t, s.accounts("ada")[0].Status, api.NotConnected)
	rig.Contains(t, browser.Open(s.accounts("ada")[0].URL).Text, "Sign in")
	rig.Equal(t, s.idp.Read().Revocations, 0)
	s.connect("ada", "ada-forge")
}

func TestAGatewayWithoutAsCallerHasNoAccountKey(t *testing.T) {
	s := prepare(t, connecting)
	with := s.YAML
	s.YAML = rig.Shop
	s.Node = s.Start()
	rig.Lacks(t, s.run("keys", "rotate", "all")+s.run("doctor"), "account.key", "account.pub")
	rig.Equal(t, len(s.keyFiles("account*")), 0)

	s.YAML = with
	s.Gateway.ReloadFile(s.ConfigFile())
	s.connect("ada", "ada-forge")
}
