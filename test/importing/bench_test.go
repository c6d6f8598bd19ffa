//go:build unix

package importing_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

// BenchmarkImport takes all of GitHub's description, with each path once and ten times. Run it with -real -benchtime 1x.
func BenchmarkImport(b *testing.B) {
	text, err := os.ReadFile(rig.Real(b, "github-openapi", "api.github.com.json"))
	rig.Must(b, err)
	var github struct {
		Paths map[string]jsontext.Value `json:"paths"`
		Rest  jsontext.Value            `json:",embed"`
	}
	rig.Must(b, json.Unmarshal(text, &github))
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprint(copies), func(b *testing.B) {
			larger, file := github, filepath.Join(b.TempDir(), "api.json")
			larger.Paths = map[string]jsontext.Value{}
			for n := range copies {
				for path, item := range github.Paths {
					larger.Paths[fmt.Sprint("/v", n, path)] = []byte(strings.ReplaceAll(string(item), `"operationId": "`, fmt.Sprintf(`"operationId": "v%d/`, n)))
				}
			}
			text, err := json.Marshal(larger)
			rig.Must(b, err)
			rig.Must(b, os.WriteFile(file, text, 0o600))
			rig.TimeEach(b, "import", b.N, func(int) {
				said, code := command.Run(b, "import", "openapi", file, "-o", "-")
				if tools := strings.Count(said, "\n    request: "); code != 0 || tools < 1200*copies {
					b.Fatalf("it ended with %d after %d tools: %.300s", code, tools, said)
				}
			})
		})
	}
}
