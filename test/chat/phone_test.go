//go:build unix

package chat_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// It follows "From your phone" in docs/chat.md, with the real program.
func TestThePhoneRecipeDecidesOnAPersonalGateway(t *testing.T) {
	t.Parallel()
	r, s := rig.Prepare(t, ""), newFakeSlack(t)
	home := filepath.Join(r.Dir, "personal")
	read := func(path ...string) string {
		data, err := os.ReadFile(filepath.Join(path...))
		rig.Must(t, err)
		return string(data)
	}
	write := func(text string, path ...string) {
		rig.Must(t, os.WriteFile(filepath.Join(path...), []byte(text), 0o600))
	}
	binary, err := rig.Binary()
	rig.Must(t, err)
	nodgate := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = r.Dir, []string{"HOME=" + r.Dir, "NODGATE_HOME=" + home, "NODGATE_PASSPHRASE=a phrase for this test"}
		return cmd
	}
	run := func(args ...string) string {
		said, err := nodgate(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, said)
		}
		return string(said)
	}

	notes := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	notes.AddTool(&mcp.Tool{Name: "erase", InputSchema: object{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "erased"}}}, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return notes }, nil))
	t.Cleanup(func() { upstream.CloseClientConnections(); upstream.Close() })
	write(encode(object{"mcpServers": object{"notes": object{"type": "http", "url": upstream.URL}}}), r.Dir, "mcp.json")
	run("init", "--personal", "--from", "mcp.json")

	recipe := regexp.MustCompile("(?s)## From your phone.*?```yaml\n(.*?)```").FindStringSubmatch(read("../../docs/chat.md"))[1]
	write(read(home, "nodgate.yaml")+strings.ReplaceAll(recipe, "T0123", ourTeam)+"  api_url: "+s.url+"\n", home, "nodgate.yaml")
	variables := at[object](decode(read(home, "env.json")))
	variables["SLACK_BOT_TOKEN"], variables["SLACK_APP_TOKEN"] = botToken, appToken
	write(encode(variables), home, "env.json")

	var output rig.Buffer
	gateway := r.Launch(nodgate("up", "--foreground"), &output)
	conn := s.connection()
	gateway.URL = regexp.MustCompile(`http://[\d.:]+`).FindString(run("up"))
	agent := gateway.Connect(strings.TrimSpace(read(home, "agent.token")))
	h := agent.CallWith("erase", `{"note":"draft"}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Pending).Handle

	card := s.card(h, "Approval needed: erase", "draft")
	s.push(conn, s.press("USTRANGER", card, "approve"))
	s.told("USTRANGER", "not linked")
	s.push(conn, s.press("U0123", card, "approve"))
	agent.Await(h.ID).Want(intent.Succeeded, "erased")
	s.card(h, "Succeeded")
	gateway.Stop()
}
