package accounts_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAFileServerRunsInEachCallersProject(t *testing.T) {
	t.Parallel()
	node, server := rig.Real(t, "node-programs", "node"), rig.Real(t, "node-programs", "node_modules", "@modelcontextprotocol", "server-filesystem", "dist", "index.js")
	r := rig.New(t, `backends:
  files:
    mcp: {command: ["`+node+`", "`+server+`", .], per_project: true}
    expose: [{match: read_text_file, roles: [], approval: none}, {match: write_file, roles: [], approval: {roles: [Approve]}}]`)
	call := func(project, tool, arguments string) rig.Response {
		return r.User(r.Token("ada", nil, nil)).Do(http.MethodPost, "/v1/intents", []byte(`{"tool":"`+tool+`","arguments":`+arguments+`}`), func(request *http.Request) {
			request.Header.Set(api.HeaderProject, url.PathEscape(project))
		})
	}
	for _, name := range []string{"first", "second one"} {
		project := filepath.Join(t.TempDir(), name)
		rig.Must(t, os.Mkdir(project, 0o700))
		rig.Must(t, os.WriteFile(filepath.Join(project, "name"), []byte("it is the "+name), 0o600))
		rig.Contains(t, string(call(project, "read_text_file", `{"path":"name"}`).Body), "it is the "+name)
	}
	for project, why := range map[string]string{r.Dir: "reaches nodgate's own", filepath.Join(r.Dir, "data", "keys"): "reaches nodgate's own", "relative": "absolute", "": "names no project"} {
		rig.Contains(t, string(call(project, "read_text_file", `{"path":"nodgate.yaml"}`).Body), why)
		rig.Contains(t, call(project, "write_file", `{"path":"a","content":""}`).WantProblem(http.StatusBadRequest, intent.CodeInvalid), why)
	}
}
