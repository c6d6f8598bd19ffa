package upstream_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAnUpstreamThatFailsToStartGivesAwayNoSecret(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "password")
	rig.Must(t, os.WriteFile(file, []byte("s3cret-part"), 0o600))
	_, err := mcpbackend.ListTools(t.Context(), endpoint.MCPBackend{
		Command: []string{"sh", "-c", `echo "refused: ${DSN#*:} $KEY $0 ${1#*=} $2" >&2`, "s3cret-argument", "--key=s3cret-value", "/srv/missing"},
		Env:     map[string]endpoint.Secret{"DSN": endpoint.NewSecret("user:${file:"+file+"}", "", ""), "KEY": endpoint.NewSecret("s3cret-literal", "", "")},
		Timeout: rig.Patience,
	})
	rig.Contains(t, fmt.Sprint(err), "refused: [DSN] [KEY] [argument 3] [argument 4] /srv/missing")

	web := rig.NewBackend(t)
	web.Handle(rig.Drop)
	_, err = mcpbackend.ListTools(t.Context(), endpoint.MCPBackend{URL: web.URL + "/s3cret/mcp?key=s3cret", Timeout: rig.Patience})
	rig.Contains(t, fmt.Sprint(err), web.URL)
	rig.Lacks(t, fmt.Sprint(err), "s3cret")
	rig.Equal(t, web.Requests()[0].URI, "/s3cret/mcp?key=s3cret")
}

func TestWhatAFailingUpstreamWritesIsNotLogged(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `backends: {up: {mcp: {command: [sh, -c, "printf 'found-%s' elsewhere >&2"]}, expose: [{match: "*", roles: [], approval: none}]}}`)
	rig.Eventually(t, "the failure is logged", func() bool { return strings.Contains(r.Logs(), "run the command by hand") })
	rig.Lacks(t, r.Logs(), "found-elsewhere")
}
