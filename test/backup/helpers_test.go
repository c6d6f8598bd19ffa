// Package backup_test backs up real gateways, loses them, and restores them.
package backup_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

var tools = strings.ReplaceAll(rig.Shop, "[Approve]}", "[Approve], max_allow: 1h}") + `
  book:
    backend: once
    request: PUT /bookings/{intent.id}
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
    reconcile: {request: "GET /bookings/{intent.id}", succeeded: has(body.booked)}
`

// prepare keeps the data directory's path short enough for a socket, which one named after a test is not.
func prepare(t *testing.T, external bool) *rig.Rig {
	dir, err := os.MkdirTemp("", "nodgate") //nolint:usetesting // See above.
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r := rig.Prepare(t, tools)
	if r.Dir = dir; external {
		r.StartNATS()
	}
	return r
}

func keysOf(r *rig.Rig) string { return filepath.Join(r.Dir, "data", "keys") }

// successor is a new machine with the old one's configuration and keys.
func successor(t *testing.T, old *rig.Rig, external bool) *rig.Rig {
	r := prepare(t, external)
	r.Provider, r.Backend = old.Provider, old.Backend
	rig.Must(t, os.MkdirAll(keysOf(r), 0o700))
	files, err := os.ReadDir(keysOf(old))
	rig.Must(t, err)
	for _, file := range files {
		copyKey(t, keysOf(old), keysOf(r), file.Name())
	}
	return r
}

func copyKey(t testing.TB, from, to, name string) {
	rig.Must(t, os.WriteFile(filepath.Join(to, name), read(t, filepath.Join(from, name)), 0o600))
}

func try(t testing.TB, args ...string) (said string, code int) {
	var out strings.Builder
	var problems strings.Builder
	code = cli.Main(t.Context(), args, strings.NewReader(""), &out, &problems)
	if code != 0 {
		return problems.String(), code
	}
	return out.String(), code
}

func run(t testing.TB, args ...string) string {
	t.Helper()
	said, code := try(t, args...)
	if code != 0 {
		t.Fatalf("%s ended with %d: %s", args[0], code, said)
	}
	return said
}

func fails(t testing.TB, phrase string, args ...string) {
	t.Helper()
	if said, code := try(t, args...); code == 0 || !strings.Contains(said, phrase) {
		t.Fatalf("%s ended with %d and %q, want %q", args[0], code, said, phrase)
	}
}

func backUp(r *rig.Rig) (path string) {
	r.T.Helper()
	path = filepath.Join(r.T.TempDir(), "nodgate.backup")
	run(r.T, "backup", "-c", r.ConfigFile(), path)
	return path
}

func as(r *rig.Rig, role string, args ...string) []string {
	return append(args, "--url", r.URL, "--token", r.Person("staff", role).Token)
}

// audit saves what an audit command prints.
func audit(r *rig.Rig, args ...string) (path string) {
	r.T.Helper()
	return save(r.T, []byte(run(r.T, as(r, intent.RoleAudit, append([]string{"audit"}, args...)...)...)))
}

func save(t testing.TB, data []byte) (path string) {
	path = filepath.Join(t.TempDir(), "saved")
	rig.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return data
}

func pay(r *rig.Rig, arguments string) api.Handle {
	r.T.Helper()
	agent := r.Agent("requester", "Ask")
	asked := agent.Ask("send_payment", arguments)
	r.Person("approver", "Approve").Approve(asked)
	return agent.Await(asked.ID).Want(intent.Succeeded).Handle
}

func post(u *rig.User, path string, body any) { rig.As[struct{}](u.Do(http.MethodPost, path, body)) }
