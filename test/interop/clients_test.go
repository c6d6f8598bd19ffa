package interop_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A client is a TypeScript SDK's, in a process of its own.
type client struct {
	t       *testing.T
	input   io.Writer
	answers *bufio.Scanner
}

type answer struct {
	Tools    []string `json:"tools"`
	Error    string   `json:"error"`
	Progress int      `json:"progress"`
	Result   struct {
		Content    jsontext.Value `json:"content"`
		Structured jsontext.Value `json:"structuredContent"`
		IsError    bool           `json:"isError"`
		Meta       struct {
			Intent api.Handle `json:"nodgate/intent"`
		} `json:"_meta"`
	} `json:"result"`
}

func startClient(t *testing.T, r *rig.Rig, p programs, flavour string) *client {
	cmd := exec.CommandContext(t.Context(), p.node(), "testdata/client.mjs", string(p), flavour, r.URL+"/mcp")
	cmd.Env, cmd.Stderr = []string{"TOKEN=" + r.Token("requester", nil, nil), p.codeCache()}, t.Output()
	input, err := cmd.StdinPipe()
	rig.Must(t, err)
	output, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &client{t: t, input: input, answers: bufio.NewScanner(output)}
}

func (c *client) send(timeout time.Duration, tool, arguments string) *client {
	_, err := fmt.Fprintf(c.input, `{"timeout":%d,"params":{"name":%q,"arguments":%s}}`+"\n", timeout.Milliseconds(), tool, arguments)
	rig.Must(c.t, err)
	return c
}

func (c *client) answer() (a answer) {
	c.t.Helper()
	if !c.answers.Scan() {
		c.t.Fatal("the client has ended")
	}
	rig.Must(c.t, json.Unmarshal(c.answers.Bytes(), &a))
	return a
}

// want takes the next answer, which has to be a result with the phrase, about an intent with the status or about none.
func (c *client) want(status intent.Status, isError bool, phrase string) answer {
	c.t.Helper()
	a := c.answer()
	if got := a.Result; a.Error != "" || got.Meta.Intent.Status != status || got.IsError != isError || !strings.Contains(string(got.Content)+string(got.Structured), phrase) {
		c.t.Fatalf("want status %q, isError %v and %q, got %s", status, isError, phrase, c.answers.Text())
	}
	return a
}

// pending waits for the one call that awaits a decision.
func pending(t *testing.T, approver *rig.User) api.Handle {
	t.Helper()
	for giveUp := time.Now().Add(rig.Patience); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		if list := approver.Intents("status=pending"); len(list) == 1 {
			return list[0].Handle
		}
	}
	t.Fatal("there is not exactly one pending call")
	return api.Handle{}
}

func TestTypeScriptClients(t *testing.T) {
	t.Parallel()
	p := installed(t)
	root, err := filepath.EvalSymlinks(t.TempDir())
	rig.Must(t, err)
	r := rig.New(t, `
backends:
  files:
    mcp: {command: `+p.command("mcp-server-filesystem", root)+`}
    expose:
      - {match: "read_*", roles: [], approval: none}
      - match: write_file
        roles: []
        approval: {roles: [Approve]}
        preview: {tool: read_text_file, arguments: {path: args.path}, bind_error: true}
      - {match: "*", roles: [], wait: 0s, approval: {roles: [Approve]}}
  everything:
    mcp: {command: `+p.command("mcp-server-everything", "stdio")+`}
    prefix: all_
    expose:
      - {match: echo, roles: [], approval: {roles: [Approve]}}
      - {match: "*", roles: [], approval: none}
`)
	rig.Eventually(t, "both servers have started", func() bool {
		return strings.Count(r.Agent("requester").InitializeResult().Instructions, "Its tools here") == 2
	})
	for _, flavour := range []string{"v1", "v2", "v2-stateless"} {
		r.Scene(flavour, func(t *testing.T, r *rig.Rig) {
			c, approver := startClient(t, r, p, flavour), r.Person("approver", "Approve", intent.RoleAdmin)
			tools := c.answer().Tools
			for _, tool := range rig.As[api.Inventory](approver.Do("GET", "/v1/tools", nil)).Tools {
				if tool.State != api.Served || !slices.Contains(tools, tool.Name) {
					t.Errorf("the client was not given %+v", tool)
				}
			}
			path := filepath.Join(root, flavour+".txt")
			write := func(content string) string { return fmt.Sprintf(`{"path":%q,"content":%q}`, path, content) }
			holds := func(want string) {
				t.Helper()
				if got, _ := os.ReadFile(path); string(got) != want {
					t.Fatalf("the file holds %q, want %q", got, want)
				}
			}
			read := fmt.Sprintf(`{"path":%q}`, path)

			// A write waits, and approval writes the file.
			c.send(rig.Patience, "read_text_file", read).want("", true, "ENOENT")
			c.send(rig.Patience, "write_file", write("first"))
			asked := pending(t, approver)
			holds("")
			approver.Approve(asked)
			c.want(intent.Succeeded, false, "Successfully wrote")
			holds("first")
			c.send(rig.Patience, "read_text_file", read).want("", false, `{"content":"first"}`)

			// Denial does not.
			c.send(rig.Patience, "write_file", write("denied"))
			rig.As[api.Intent](approver.Decide(pending(t, approver), intent.Deny, "no"))
			c.want(intent.Denied, true, "Denied")
			holds("first")

			// The client gives up twice, and its third try gets the outcome of the one intent.
			for range 2 {
				if got := c.send(500*time.Millisecond, "write_file", write("retried")).answer(); !strings.Contains(got.Error, "timed out") {
					t.Fatalf("got %+v", got)
				}
			}
			asked = pending(t, approver)
			holds("first")
			approver.Approve(asked)
			if got := c.send(rig.Patience, "write_file", write("retried")).want(intent.Succeeded, false, "Successfully wrote"); got.Result.Meta.Intent.ID != asked.ID {
				t.Errorf("the retry became another intent")
			}
			holds("retried")

			// A client accepts "not run yet" from a tool that has an output schema.
			asked = c.send(rig.Patience, "create_directory", fmt.Sprintf(`{"path":%q}`, path+".d")).want(intent.Pending, true, "Not run yet").Result.Meta.Intent
			approver.Approve(asked)
			c.send(rig.Patience, api.ToolAwait, rig.ByID(asked.ID)).want(intent.Succeeded, false, "Successfully created")

			// A gated tool's error is the server's own.
			asked = c.send(rig.Patience, "edit_file", fmt.Sprintf(`{"path":%q,"edits":[{"oldText":"absent","newText":""}]}`, path)).want(intent.Pending, true, "Not run yet").Result.Meta.Intent
			approver.Approve(asked)
			c.send(rig.Patience, api.ToolAwait, rig.ByID(asked.ID)).want(intent.Errored, true, `Could not find exact match for edit:\nabsent`)

			c.send(rig.Patience, "all_get-tiny-image", `{}`).want("", false, `"image/png"`)
			c.send(rig.Patience, "all_get-structured-content", `{"location":"Chicago"}`).want("", false, `"humidity":`)
			if got := c.send(rig.Patience, "all_trigger-long-running-operation", `{"duration":0.4,"steps":4}`).want("", false, "completed"); got.Progress == 0 {
				t.Error("no progress came through")
			}
			c.send(rig.Patience, "all_echo", `{"message":"hello"}`)
			approver.Approve(pending(t, approver))
			c.want(intent.Succeeded, false, "Echo: hello")
		})
	}
}
