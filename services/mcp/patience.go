package mcp

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/mod/semver"
)

// usualHold stays under the 60 seconds after which common clients give up.
const usualHold = 45 * time.Second

// patientClients wait longer with their default settings, which spares their models a turn for each usualHold.
// docs/clients.md says how each limit is known.
var patientClients = []struct {
	// name is what the client's own starts with, and since the first version known to wait so long.
	name, since string
	hold        time.Duration
}{
	{"claude-code", "v2.1.358", 3 * time.Minute},
	{"codex", "v0.177.4", 3 * time.Minute},
	{"opencode", "v1.19.5", 3 * time.Minute},
	{"gemini-cli", "", 9 * time.Minute},
}

// longestHold returns how long a request's client is known to wait.
func longestHold(r *http.Request, agent string, meta sdk.Meta) time.Duration {
	// Only a stream has the keep-alives that get a long wait past proxies.
	if !accepts(r, "text/event-stream") {
		return usualHold
	}
	info, _ := meta[sdk.MetaKeyClientInfo].(map[string]any)
	name, _ := info["name"].(string)
	version, _ := info["version"].(string)
	if name == "" {
		product, _, _ := strings.Cut(r.UserAgent(), " ")
		name, version, _ = strings.Cut(cmp.Or(agent, product), "/")
	}
	for _, client := range patientClients {
		if strings.HasPrefix(strings.ToLower(name)+"-", client.name+"-") && (version == "" || semver.Compare("v"+version, client.since) >= 0) {
			return client.hold
		}
	}
	return usualHold
}

// patience lengthens a wait to what the client is known to bear, unless it was set shorter than usual.
func (x *exchange) patience(wait time.Duration, meta sdk.Meta) time.Duration {
	if wait < usualHold {
		return wait
	}
	return max(wait, longestHold(x.request, x.caller.Agent, meta))
}
