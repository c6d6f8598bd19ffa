package clients_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// pipes runs nodgate stdio in this process, so that the race detector sees it.
func pipes(t *testing.T, flags ...string) (in io.WriteCloser, out io.ReadCloser) {
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	go func() {
		cli.Main(t.Context(), append([]string{"stdio"}, flags...), stdin, stdout, io.Discard)
		_, _ = stdin.Close(), stdout.Close()
	}()
	return in, out
}

func lines(t *testing.T, in io.Writer, out io.Reader) (send func(string), next func() message) {
	return func(line string) {
		t.Helper()
		_, err := io.WriteString(in, line+"\r\n")
		rig.Must(t, err)
	}, reader(t, bufio.NewScanner(out), false)
}

func TestStdio(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	start := func(t *testing.T, r *rig.Rig) (io.WriteCloser, io.ReadCloser) {
		return pipes(t, "--url", r.URL, "--token", r.Token("requester", []string{"Ask"}, nil))
	}
	open := func(t *testing.T, r *rig.Rig) (func(string), func() message) {
		in, out := start(t, r)
		return lines(t, in, out)
	}

	for _, revision := range mcp.SupportedProtocolVersions() {
		r.Scene("serves revision "+revision, func(t *testing.T, r *rig.Rig) {
			in, out := start(t, r)
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).
				Connect(t.Context(), &mcp.IOTransport{Reader: out, Writer: in}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
			rig.Must(t, err)
			rig.Equal(t, session.InitializeResult().ProtocolVersion, revision)
			result, err := (&rig.Agent{ClientSession: session}).Try(t.Context(), "pay", `{}`, nil)
			rig.Must(t, err)
			rig.Equal(t, result.Status, intent.Pending)
		})
	}

	r.Scene("passes numbers, progress and calls made meanwhile", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.Reply(http.StatusOK, `{"n":12345678901234567891}`))
		send, next := open(t, r)
		send(request(1, "tools/call", `"name":"held","arguments":{"n":9007199254740993},"_meta":{"progressToken":"p"}`))
		rig.Equal(t, next().Method, "notifications/progress")
		send(request(2, "tools/call", `"name":"read","arguments":{}`))
		rig.Equal(t, string(answer(next).ID), "2")
		approver := r.Person("approver", "Approve")
		approver.Approve(approver.Intents("status=pending")[0].Handle)
		rig.Contains(t, answer(next).raw, `"id":1`, `"structuredContent":{"n":12345678901234567891}`)
		rig.Equal(t, r.Backend.WantEffects(1)[0].Body, `{"n":9007199254740993}`)
	})

	r.Scene("does not answer a cancelled call, whose retry gets the outcome", func(t *testing.T, r *rig.Rig) {
		send, next := open(t, r)
		call := `"name":"held","arguments":{},"_meta":{"progressToken":"p"}`
		send(request(1, "tools/call", call))
		next()
		send(cancellation(1))
		send(request(2, "ping", ""))
		rig.Equal(t, string(answer(next).ID), "2")
		approver := r.Person("approver", "Approve")
		asked := approver.Approve(approver.Intents("status=pending")[0].Handle)
		r.Backend.AwaitEffects(1)
		send(request(3, "tools/call", call))
		retried := answer(next)
		rig.Equal(t, string(retried.ID), "3")
		rig.Equal(t, retried.Result.Meta.Intent.ID, asked.ID)
	})

	r.Scene("answers what it cannot pass, and goes on", func(t *testing.T, r *rig.Rig) {
		send, next := open(t, r)
		send("not JSON")
		rig.Equal(t, next().Error.Code, -32700)
		send(request(1, "tools/call", fmt.Sprintf(`"name":"pay","arguments":{"n":%q}`, strings.Repeat("x", 4<<20))))
		rig.Equal(t, next().Error.Code, -32603)
		send(request(2, "tools/call", `"name":"pay","arguments":{"n":1,"n":2}`))
		rig.Contains(t, next().raw, `"id":2`, "Refused")
		send(request(3, "tools/call", `"name":"no such é","arguments":{},`+modern))
		rig.Contains(t, next().Error.Message, "unknown tool")
		send(request(4, "tools/call", `"name":"pay","arguments":{},`+withTasks))
		send(request(5, "tasks/get", fmt.Sprintf(`"taskId":%q,%s`, next().Result.TaskID, withTasks)))
		rig.Equal(t, next().Result.Status, "working")
	})

	r.Scene("picks up a renewed token", func(t *testing.T, r *rig.Rig) {
		file := filepath.Join(t.TempDir(), "token")
		rig.Must(t, os.WriteFile(file, []byte("stale\n"), 0o600))
		in, out := pipes(t, "--url", r.URL, "--token-file", file)
		send, next := lines(t, in, out)
		send(request(1, "tools/list", ""))
		rig.Contains(t, next().Error.Message, "the token was refused")
		rig.Must(t, os.WriteFile(file, []byte(r.Token("requester", []string{"Ask"}, nil)+"\r\n"), 0o600))
		send(request(2, "tools/list", ""))
		rig.Contains(t, next().raw, `"name":"held"`)
	})
}

func TestStdioNeverRepeatsWhatMayHaveArrived(t *testing.T) {
	t.Parallel()
	gateway := rig.NewBackend(t)
	gateway.Handle(rig.Drop,
		rig.Reply(http.StatusOK, ": keep-alive\n\n", "Content-Type", "text/event-stream"),
		rig.Reply(http.StatusBadGateway, "<html>\nBad gateway</html>"),
		rig.Reply(http.StatusOK, "{\n\"jsonrpc\": \"2.0\", \"id\": 3, \"result\": {}\n}", "Content-Type", "application/json"))
	in, out := pipes(t, "--url", gateway.URL, "--token", "token")
	send, next := lines(t, in, out)
	for id, want := range []string{"no usable answer", "may or may not", "HTTP 502", `"result":{}`} {
		send(request(id, "tools/call", `"name":"pay"`))
		rig.Contains(t, next().raw, fmt.Sprintf(`"id":%d`, id), want)
		rig.Equal(t, len(gateway.Requests()), id+1)
	}
}
