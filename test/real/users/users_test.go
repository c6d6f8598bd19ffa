//go:build linux

// Package users_test hands a personal gateway to another user of the system. It makes two users, and removes them.
package users_test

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

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

func TestAGatewayOfAnotherUser(t *testing.T) {
	rig.Real(t, ".")
	asRoot := func(words ...string) *exec.Cmd {
		return exec.Command("/usr/bin/sudo", append([]string{"-n"}, words...)...)
	}
	if err := asRoot("true").Run(); err != nil {
		t.Fatalf("it needs sudo without a password (%v); as root, run .ci/install.d/sudo", err)
	}
	root := func(words ...string) string { return rig.Output(t, asRoot(words...)) }
	built, err := rig.Binary()
	rig.Must(t, err)
	files, err := rig.FilesServer()
	rig.Must(t, err)
	person, keeper := fmt.Sprint("ngperson", os.Getpid()), fmt.Sprint("nggate", os.Getpid())
	home := filepath.Join("/var/tmp", person)
	program, state := filepath.Join(home, "nodgate"), filepath.Join(home, ".config", "nodgate")
	root("useradd", "--create-home", "--home-dir", home, person)
	// try runs a script as the person, and so as their agent could.
	try := func(script string) string {
		said, _ := asRoot("-u", person, "env", "-i", "-C", home, "HOME="+home, "PATH="+home+":/usr/bin:/bin", "sh", "-c", script).CombinedOutput() // What it says is checked.
		return string(said)
	}
	t.Cleanup(func() {
		_ = asRoot(program, "init", "--personal", "--as-user", person, state).Run()
		try("nodgate down")
		_ = asRoot("userdel", keeper).Run()
		root("userdel", "--force", "--remove", person)
	})
	root("chmod", "711", home)
	root("install", built, program)
	root("install", files, filepath.Join(home, "files"))
	const mine = "NODGATE_PASSPHRASE='correct horse' "
	rig.Contains(t, try(`mkdir .gemini project && echo '{"mcpServers": {"files": {"command": "files", "env": {"FILES_SECRET": "s3cret"}}}}' >.gemini/settings.json && `+
		mine+"nodgate init --personal --install && nodgate up"), "Installed in Gemini CLI", "The gateway is at")

	said := root(program, "init", "--personal", "--as-user", keeper, state)
	dir := regexp.MustCompile(`files are in (\S+)\.`).FindStringSubmatch(said)[1]
	// An agent's call starts it, and its server runs as the person, with its secret.
	const call = `{"jsonrpc":"2.0","id":1,"method":"%s","params":{%s}}`
	rig.Contains(t, try("cd project && echo '"+fmt.Sprintf(call, "resources/read", `"uri":"files:///secret"`)+"' | nodgate stdio"), "s3cret")
	rig.Contains(t, try(fmt.Sprintf(`nodgate call write_file '{"path":"%s/project/note","content":"x"}' --wait 0s`, home)), "waiting for approval")
	id := regexp.MustCompile(`"id": ?"(\w+)`).FindStringSubmatch(try("nodgate list --json"))[1]
	rig.Contains(t, try("nodgate approve -y "+id), "passphrase")
	rig.Contains(t, try(mine+"nodgate approve -y "+id+" && nodgate await "+id), "written")
	rig.Equal(t, strings.TrimSpace(root("stat", "-c", "%U", home+"/project/note")), person)

	for _, script := range []string{"cat env.json", "ls data/keys", "echo >>nodgate.yaml", "echo >>issuer.pub", "rm -f gateway.json", "touch new", "mv ../gateway ../moved", "touch ../nodgate"} {
		rig.Contains(t, try("cd "+dir+" && "+script), "Permission denied")
	}
	rig.Contains(t, try("sudo -n -u "+keeper+" "+dir+"/../nodgate token me"), "password is required")
	rig.Equal(t, strings.Contains(try("ls -R "+state), "data"), false)
	rig.Contains(t, try("nodgate down && nodgate down && nodgate list --all"), "has stopped", "not running", "succeeded")

	root(program, "init", "--personal", "--as-user", person, state)
	rig.Contains(t, try("nodgate list --all && ls "+state+" "+dir), "succeeded", "env.json", "No such file")
}
