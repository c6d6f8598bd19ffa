//go:build unix

package hook_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkHook starts the program for calls that pass, at the usual size and ten times that. Run it with -benchtime 1x.
func BenchmarkHook(b *testing.B) {
	binary, err := rig.Binary()
	rig.Must(b, err)
	b.Cleanup(rig.RemoveBinary)
	for _, size := range []int{1, 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			d := newHookDesk(b)
			passes := func(what, tool string, input object) {
				rig.TimeEach(b, what, 60, func(int) {
					hook := exec.CommandContext(b.Context(), binary, "hook", "claude")
					hook.Stdin = strings.NewReader(d.input(tool, input))
					if said, err := hook.CombinedOutput(); err != nil || strings.Contains(string(said), "deny") {
						b.Fatalf("%v: %s", err, said)
					}
				})
			}
			passes("command", "Bash", object{"command": strings.Repeat("git status && ls -la *.go\n", size)})
			passes("edit", "Write", object{"file_path": "main.go", "content": strings.Repeat("// A line of text.\n", 300*size)})
		})
	}
}
