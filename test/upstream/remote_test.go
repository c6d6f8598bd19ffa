package upstream_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A remote is a server of revision 2025-06-18 with sessions. It writes its messages by hand, to go wrong as real ones are reported to.
type remote struct {
	// quirk answers a request in the server's place, if it returns true.
	quirk func(w http.ResponseWriter, r *http.Request, method string) bool
	// A request in a session that is gone gets status and body, in which $ID stands for its own.
	status int
	body   string
	cursor func() string

	epoch, calls atomic.Int32
	// dropAtCall forgets all sessions just as the next call arrives.
	dropAtCall atomic.Bool
}

func (s *remote) start(t *testing.T) string {
	web := httptest.NewServer(s)
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	return web.URL
}

func (s *remote) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params jsontext.Value `json:"params"`
	}
	_ = json.UnmarshalRead(r.Body, &request)
	if s.quirk != nil && s.quirk(w, r, request.Method) {
		return
	}
	if request.Method == "tools/call" && s.dropAtCall.Swap(false) {
		s.epoch.Add(1)
	}
	w.Header().Set("Content-Type", "application/json")
	reply := func(member, value string) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%q:%s}`, request.ID, member, value)
	}
	switch session := fmt.Sprint("s", s.epoch.Load()); {
	case request.Method == "initialize":
		w.Header().Set("Mcp-Session-Id", session)
		reply("result", `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"remote","version":"1"}}`)
	case r.Header.Get("Mcp-Session-Id") == "":
		http.Error(w, "Bad Request: Missing session ID", http.StatusBadRequest)
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case r.Header.Get("Mcp-Session-Id") != session:
		w.WriteHeader(s.status)
		fmt.Fprint(w, strings.ReplaceAll(s.body, "$ID", string(request.ID)))
	case request.Method == "tools/list" && s.cursor != nil:
		reply("result", `{"tools":[`+tool("read", "")+`],"nextCursor":"`+s.cursor()+`"}`)
	case request.Method == "tools/list":
		reply("result", `{"tools":[`+tool("read", "")+`,`+tool("write", "")+`]}`)
	case strings.Contains(string(request.Params), "complain"):
		s.calls.Add(1)
		w.WriteHeader(s.status)
		reply("error", `{"code":-32000,"message":"Browser session not found"}`)
	default:
		s.calls.Add(1)
		reply("result", `{"content":[{"type":"text","text":"done"}]}`)
	}
}

func remoteYAML(name, url, keys string) string {
	return `
  ` + name + `: {mcp: {url: "` + url + `", ` + keys + `}, prefix: ` + name + `_, expose: [{match: write, ` + gated + `}, {match: read, ` + ungated + `}]}`
}

func TestALostSessionCostsNoCallAndRepeatsNone(t *testing.T) {
	t.Parallel()
	rpc := func(id string, code int, message string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
	}
	remotes, yaml := map[string]*remote{
		"bare":       {status: 404},
		"shared":     {status: 404},
		"gone":       {status: 410},
		"typescript": {status: 404, body: rpc("null", -32001, "Session not found")},
		"python":     {status: 404, body: rpc(`"server-error"`, -32600, "Session not found")},
		"example":    {status: 400, body: rpc("$ID", -32000, "Bad Request: No valid session ID provided")},
		"restarted":  {status: 400, body: rpc("null", -32000, "Bad Request: Server not initialized")},
		"text":       {status: 400, body: "Invalid session ID"},
		"rust":       {status: 401, body: "Unauthorized: Session not found"},
		"inband":     {status: 200, body: rpc("$ID", -32001, "Session expired")},
		"internal":   {status: 500, body: "Session 17 not found"},
	}, "backends:"
	for name, s := range remotes {
		yaml += remoteYAML(name, s.start(t), fmt.Sprint("shared: ", name == "shared"))
	}
	r := rig.New(t, yaml)
	for name, s := range remotes {
		r.Scene(name, func(t *testing.T, r *rig.Rig) {
			agent := r.Agent("requester")
			agent.Call(name+"_read", `{}`).WantText("done")
			s.epoch.Add(1)
			agent.Call(name+"_read", `{}`).WantText("done")
			s.epoch.Add(1)
			approved(r, agent, agent.Ask(name+"_write", `{"n":1}`)).Want(intent.Succeeded)
			rig.Equal(t, s.calls.Load(), 3)

			s.dropAtCall.Store(true)
			got := approved(r, agent, agent.Ask(name+"_write", `{"n":2}`))
			if s.status/100 == 4 {
				got.Want(intent.Succeeded)
			} else {
				got.Want(intent.Unknown)
			}
			// A tool's complaint about sessions of its own is no reason to call it again.
			if before := s.calls.Load(); s.status == 200 || s.status == 400 {
				agent.Call(name+"_read", `{"complain":1}`).WantText("Browser session")
				approved(r, agent, agent.Ask(name+"_write", `{"complain":1}`)).Want(intent.Errored)
				rig.Equal(t, s.calls.Load(), before+2)
			}
		})
	}
}

func TestWaysToBeReached(t *testing.T) {
	t.Parallel()
	redirect := func(status int, to string) *remote {
		return &remote{quirk: func(w http.ResponseWriter, r *http.Request, _ string) bool {
			if r.URL.Path != "/mcp/" {
				http.Redirect(w, r, to, status)
			}
			return r.URL.Path != "/mcp/"
		}}
	}
	discovery := func(answer http.HandlerFunc) *remote {
		return &remote{quirk: func(w http.ResponseWriter, r *http.Request, method string) bool {
			if method == "server/discover" {
				answer(w, r)
			}
			return method == "server/discover"
		}}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "old", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "read", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
	})
	old := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(old.Close)
	elsewhere := rig.NewBackend(t)
	pointer := &remote{quirk: func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s/messages\n\n", elsewhere.URL)
		return true
	}}
	working := map[string]string{
		"temporary": redirect(307, "/mcp/").start(t) + "/mcp",
		"moved":     redirect(301, "mcp/").start(t) + "/mcp",
		"sse":       old.URL + "/sse",
		"events":    old.URL + "/a/events?key=1",
		"deaf":      discovery(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).start(t),
		"html":      discovery(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }).start(t),
		"circle":    (&remote{cursor: func() string { return "same" }}).start(t),
		"proxied":   strings.Replace(new(remote).start(t), "127.0.0.1", "upstream.invalid", 1),
	}
	failing := map[string]string{
		"away":    redirect(307, elsewhere.URL+"/mcp/").start(t),
		"loop":    redirect(307, "/again").start(t),
		"pointer": pointer.start(t) + "/sse",
		"endless": (&remote{cursor: rand.Text}).start(t),
	}
	yaml := "backends:"
	for _, urls := range []map[string]string{working, failing} {
		for name, url := range urls {
			yaml += remoteYAML(name, url, "timeout: 6s")
		}
	}
	r := rig.New(t, yaml)
	agent := r.Agent("requester")
	for name := range working {
		rig.Eventually(t, name+" is served", func() bool { return slices.Contains(names(t, agent), name+"_read") })
		agent.Call(name+"_read", `{}`).WantText("done")
	}
	for name, why := range map[string]string{"away": "another origin", "loop": "without end", "pointer": "", "endless": "1000 pages"} {
		rig.Eventually(t, name+" is given up", func() bool { return regexp.MustCompile(`backend=` + name + `.*` + why).MatchString(r.Logs()) })
	}
	rig.Equal(t, len(elsewhere.Requests()), 0)
}
