package upstream_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/test/rig"
)

const listChanged = "notifications/tools/list_changed"

// until returns the first line that has the phrase.
func until(t *testing.T, lines *bufio.Scanner, phrase string) string {
	t.Helper()
	for lines.Scan() {
		if strings.Contains(lines.Text(), phrase) {
			return lines.Text()
		}
	}
	t.Fatalf("the stream ended without %q", phrase)
	return ""
}

// stream listens as a client of revision 2025-11-25 does.
func stream(ctx context.Context, r *rig.Rig, lastEvent string) *bufio.Scanner {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/mcp", nil)
	rig.Must(r.T, err)
	request.Header = http.Header{"Accept": {"text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}, "Last-Event-Id": {lastEvent}}
	response, err := r.User(r.Token("requester", nil, nil)).RoundTrip(request)
	rig.Must(r.T, err)
	r.T.Cleanup(func() { _ = response.Body.Close() })
	return bufio.NewScanner(response.Body)
}

// bridged starts nodgate stdio, and greets it as an older client does.
func bridged(ctx context.Context, r *rig.Rig) *bufio.Scanner {
	input, typing := io.Pipe()
	reading, output := io.Pipe()
	context.AfterFunc(ctx, func() { _, _ = typing.Close(), output.Close() })
	go cli.Main(ctx, []string{"stdio", "--url", r.URL, "--token", r.Token("requester", nil, nil)}, input, output, io.Discard)
	fmt.Fprintln(typing, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"old","version":"1"}}}`)
	return bufio.NewScanner(reading)
}

func TestWhatIsReadyIsServedAndClientsHearOfTheRest(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	quick, slow := newProgram(t, tool("announce", "")), newProgram(t, tool("late", ""))
	slow.write("stall", "yes")
	r := rig.New(t, `backends: {quick: {mcp: `+quick.yaml("2m")+`, expose: [{match: "*", `+ungated+`}]}, slow: {mcp: `+slow.yaml("2m")+`, expose: [{match: "*", `+ungated+`}]}}`)
	stdio, older := bridged(ctx, r), stream(ctx, r, "")
	until(t, stdio, `"listChanged":true`)
	first := strings.TrimPrefix(until(t, older, "id: "), "id: ")
	changes := make(chan struct{}, 10)
	newest, err := mcp.NewClient(&mcp.Implementation{Name: "new", Version: "1"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	}).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: r.URL + "/mcp", HTTPClient: &http.Client{Transport: r.User(r.Token("requester", nil, nil))}}, nil)
	rig.Must(t, err)
	defer newest.Close()
	agent := r.Agent("requester")
	agent.Call("announce", `{}`).WantText("announce got")
	allHear := func(want ...string) {
		t.Helper()
		until(t, stdio, listChanged)
		until(t, older, listChanged)
		select {
		case <-changes:
		case <-ctx.Done():
			t.Fatal("the subscription was told nothing")
		}
		rig.Equal(t, names(t, agent), want)
	}
	slow.write("stall", "")
	allHear("announce", "late")
	until(t, stream(ctx, r, first), listChanged)

	quick.list(tool("announce", ""), tool("extra", ""))
	agent.Call("announce", `{}`)
	rig.Eventually(t, "it awaits review", func() bool { return len(inventory(r).Changes) == 1 })
	admin(r, "y\n", 0, "tools", "accept", "extra")
	allHear("announce", "extra", "late")

	r.YAML = ""
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	rig.Must(t, r.Gateway.Reload(cfg))
	allHear()
	r.Stop() // Open streams do not hold it up.
}

func TestAClientThatAcceptsOnlyJSON(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `backends: {up: {mcp: `+newProgram(t, tool("read", "")).yaml("30s")+`, expose: [{match: "*", `+ungated+`}]}}`)
	call := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","_meta":{"progressToken":1}}}`)
	for accept, want := range map[string]string{
		"application/json": "application/json", "Application/JSON; charset=utf-8": "application/json", "": "application/json",
		"text/event-stream": "text/event-stream", "*/*": "text/event-stream",
	} {
		got := r.User(r.Token("requester", nil, nil)).Do(http.MethodPost, "/mcp", call, func(r *http.Request) { r.Header.Set("Accept", accept) })
		rig.Equal(t, got.Header.Get("Content-Type"), want)
		rig.Contains(t, string(got.Body), "read got")
	}
}
