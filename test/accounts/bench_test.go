//go:build unix

package accounts_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkAsCaller times each caller's first call, with any connecting, then later calls, and then replacing every key.
// The MCP server shows each caller a tool of their own, and words another for them. Run it with -benchtime 1x.
func BenchmarkAsCaller(b *testing.B) {
	for _, way := range []string{"exchange", "connect", "mcp"} {
		for _, callers := range []int{100, 1000} {
			b.Run(fmt.Sprint(way, "/", callers), func(b *testing.B) {
				s := newSite(b, map[string]string{"exchange": exchanging, "connect": connecting}[way])
				if way == "mcp" {
					address := standin.Upstream(b, s.idp.URL, func(header http.Header, _ string) string { return s.idp.Who(header) })
					s.YAML = `backends: {notes: {mcp: {url: "` + address + `", as_caller: {by: connect}}, expose: [{match: "*", roles: [], approval: none}]}}`
				}
				s.Node = s.Start()
				agents := make([]*rig.Agent, callers)
				call := func(n int) { agents[n].Call("whoami", `{}`).WantText(fmt.Sprint("user", n)) }
				rig.TimeEach(b, "first", callers, func(n int) {
					name := fmt.Sprint("user", n)
					if way != "exchange" {
						s.connect(name, name)
					}
					agents[n] = s.Agent(name)
					call(n)
				})
				rig.TimeEach(b, "call", callers, call)
				rig.TimeEach(b, "rotation", 1, func(int) { rig.Contains(b, s.run("keys", "rotate", "all"), "account.2.key") })
				call(0)
			})
		}
	}
}
