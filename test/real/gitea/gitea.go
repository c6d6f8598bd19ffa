// Package gitea runs a real Gitea on loopback for a test.
package gitea

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// Admin is the site administrator.
const Admin = "root"

// Password is everybody's.
const Password = "a password for tests"

const settings = `RUN_USER = %s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[log]
LEVEL = Warn
`

// A Server stops with its test.
type Server struct {
	// URL has no trailing slash.
	URL string
	t   testing.TB
}

// Start returns once Gitea answers.
func Start(t testing.TB) *Server {
	t.Helper()
	program, dir := rig.Real(t, "gitea", "bin", "gitea"), t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	rig.Must(t, listener.Close())
	self, err := user.Current()
	rig.Must(t, err)
	s, file := &Server{URL: "http://" + listener.Addr().String(), t: t}, filepath.Join(dir, "app.ini")
	rig.Must(t, os.WriteFile(file, fmt.Appendf(nil, settings, self.Username, listener.Addr().(*net.TCPAddr).Port, s.URL), 0o600))
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, append(args, "--work-path", dir, "--config", file)...)
		cmd.Env = []string{"HOME=" + dir, "USER=" + self.Username, "PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH")}
		return cmd
	}
	rig.Output(t, command("migrate"))
	rig.Output(t, command("admin", "user", "create", "--admin", "--username", Admin, "--password", Password, "--email", Admin+"@example.com", "--must-change-password=false"))
	web := command("web")
	rig.Must(t, web.Start())
	t.Cleanup(func() { _ = web.Wait() }) // The test's context has killed it.
	rig.Eventually(t, "Gitea answers", func() bool {
		response, err := http.Get(s.URL + "/api/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return s
}

// Do calls the API as a user, and ends the test unless that succeeds. The path follows /api/v1, and body is JSON or empty.
func Do[T any](s *Server, user, method, path, body string) (answer T) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+"/api/v1"+path, bytes.NewBufferString(body))
	rig.Must(s.t, err)
	request.SetBasicAuth(user, Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	rig.Must(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if rig.Must(s.t, err); response.StatusCode/100 != 2 {
		s.t.Fatalf("%s %s: %s: %s", method, path, response.Status, data)
	}
	if len(data) > 0 {
		rig.Must(s.t, json.Unmarshal(data, &answer))
	}
	return answer
}

// AddUser makes an ordinary account.
func (s *Server) AddUser(name string) {
	s.t.Helper()
	Do[struct{}](s, Admin, http.MethodPost, "/admin/users",
		fmt.Sprintf(`{"username":%q,"password":%q,"email":"%[1]s@example.com","must_change_password":false}`, name, Password))
}

// Token returns a new access token of a user, with every scope.
func (s *Server) Token(user string) string {
	s.t.Helper()
	return Do[struct{ SHA1 string }](s, user, http.MethodPost, "/users/"+user+"/tokens", `{"name":"tests","scopes":["all"]}`).SHA1
}
