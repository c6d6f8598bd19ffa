//go:build linux

package clients_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
)

func (l laptop) intents() []api.Intent {
	var list api.IntentList
	rig.Must(l.t, json.Unmarshal([]byte(l.run("", "list", "--json")), &list))
	return list.Intents
}

func (l laptop) awaitPending(n int) []api.Intent {
	awaitPhrase(l.t, func() string { return fmt.Sprintf("<%d>", len(l.intents())) }, fmt.Sprintf("<%d>", n))
	return l.intents()
}

func (l laptop) address() string { return strings.TrimSuffix(strings.Fields(l.run("", "up"))[4], ",") }

func TestOnlyThePassphraseDecides(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	files, err := rig.FilesServer()
	rig.Must(t, err)
	l.write(".cursor/mcp.json", fmt.Sprintf(`{"mcpServers": {"files": {"command": %q}}}`, files))
	made := regexp.MustCompile(`only this once.*\n\n  (\S+)`).FindStringSubmatch(l.run("", "init", "--personal", "--install"))[1]
	person := l
	person.env = []string{"NODGATE_PASSPHRASE=" + made + "\r\n"}
	address := person.address()
	rig.Contains(t, l.refused("call", "write_file", `{"path":"a","content":"b"}`, "--wait", "0s"), "waiting for approval")
	id := string(l.intents()[0].ID)

	for _, command := range []string{
		"approve -y " + id, "deny " + id, "allow write_file --when true --for 1h", "resume", "halt --reason x", "token me --approver",
		"inbox", "inbox code", "init --personal --read-only ungate", "uninstall",
	} {
		rig.Contains(t, l.refused(strings.Fields(command)...), "passphrase")
	}
	rig.Contains(t, l.asPerson().refused("approve", "-y", id), "is not the passphrase")
	for _, token := range []string{"agent.token", "reader.token"} {
		rig.Contains(t, l.refused("approve", "-y", id, "--url", address, "--token", read(filepath.Join(l.state, token))), "Only a person")
	}
	// A gateway of the agent's own does not take this one's place.
	rig.Contains(t, l.refused("init", "--personal", "--install", filepath.Join(l.user, "other")), "for another gateway")
	rig.Contains(t, l.run("", "show", id)+l.run("", "tools")+l.run("", "audit", "tail"), "pending", "agent_shell", "requested")
	rig.Contains(t, l.run("", "audit", "key"), "nodgate")
	rig.Contains(t, person.run("", "approve", "-y", id), "Approved")
	rig.Contains(t, person.run("", "inbox", "code"), "eyJ")
	rig.Must(t, filepath.WalkDir(l.state, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && (strings.Contains(read(path), made) || entry.Name() == "issuer.key") {
			t.Errorf("%s gives the person's authority away", path)
		}
		return err
	}))

	// The address outlives a restart, and a public URL does not reroute commands.
	config := filepath.Join(l.state, "nodgate.yaml")
	rig.Must(t, os.WriteFile(config, []byte(read(config)+"public_url: https://gate.invalid\n"), 0o600))
	l.run("", "down")
	rig.Equal(t, l.address(), address)
	rig.Contains(t, person.run("", "inbox"), "https://gate.invalid/inbox/enter/")
}

func TestInitWritesCasesThatReachEveryRule(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.asPerson().run("", "init", "--personal")
	rig.Contains(t, l.run("", "test", "--strict"), "9 passed, 0 failed, 0 rules not reached")
	project := l.in("project")
	rig.Must(t, os.WriteFile(filepath.Join(project.dir, "nodgate.yaml"), nil, 0o600))
	rig.Contains(t, project.refused("test"), "read the tests")
	rig.Contains(t, l.refused("test", "-c", filepath.Join(project.dir, "nodgate.yaml")), "read the tests")

	config, cases := filepath.Join(l.state, "nodgate.yaml"), filepath.Join(l.state, "nodgate.test.yaml")
	rig.Must(t, os.WriteFile(config, []byte(strings.Replace(read(config), "commands.all(", "commands.exists(", 1)), 0o600))
	rig.Contains(t, l.refused("test"), "one other command makes the whole line wait: expect.verdict: got runs")

	edited := read(cases) + "# My own.\n"
	rig.Must(t, os.WriteFile(cases, []byte(edited), 0o600))
	l.asPerson().run("", "init", "--personal")
	rig.Equal(t, read(cases), edited)
}

func TestEachProjectHasItsOwnServers(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	files, err := rig.FilesServer()
	rig.Must(t, err)
	one, two := l.in("one é"), l.in("two")
	l.write(".gemini/settings.json", fmt.Sprintf(`{"mcpServers": {"files": {"command": %q, "args": ["."]}}}`, files))
	l.asPerson().run("", "init", "--personal", "--install")
	// A second init adds a server that only one project has, and of which a tool is denied.
	l.write(".claude.json", fmt.Sprintf(`{"projects": {%q: {"mcpServers": {"own": {"command": %q}}}}}`, two.dir, files))
	l.write(".claude/settings.json", `{"permissions": {"deny": ["mcp__own__write_file"]}}`)
	rig.Contains(t, l.asPerson().run("", "init", "--personal", "--install"), "own hides: write_file", "Gemini CLI has nodgate already")
	rig.Equal(t, strings.Contains(one.run("", "call"), "own_"), false)
	listed := two.run("", "call")
	rig.Contains(t, listed, "own_read_text_file")
	rig.Equal(t, strings.Contains(listed, "own_write_file"), false)

	const hello = `"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"some agent","version":"1"}`
	const write = `"name":"write_file","arguments":{"path":"note","content":"x"}`
	var answers []func() message
	for _, project := range []laptop{one, two} {
		send, next := project.client([]string{"stdio"})
		send(request(1, "initialize", hello))
		next()
		send(request(2, "tools/call", write))
		answers = append(answers, next)
	}
	for _, in := range l.awaitPending(2) {
		if rig.Equal(t, in.Caller.Agent, "some agent"); in.Caller.Project == one.dir {
			l.asPerson().run("", "approve", "-y", string(in.ID))
		}
	}
	rig.Equal(t, answer(answers[0]).Result.Meta.Intent.Status, intent.Succeeded)
	rig.Equal(t, []string{read(filepath.Join(one.dir, "note")), read(filepath.Join(two.dir, "note"))}, []string{"x", ""})

	// A bridge that ends withdraws its own calls, held or answered, and no others.
	for _, signalled := range []bool{false, true} {
		bridge := two.command("stdio")
		in, err := bridge.StdinPipe()
		rig.Must(t, err)
		out, err := bridge.StdoutPipe()
		rig.Must(t, err)
		rig.Must(t, bridge.Start())
		send, next := lines(t, in, out)
		send(request(1, "initialize", hello))
		next()
		send(request(2, "tools/call", `"name":"write_file","arguments":{"content":"x", "path":"answered"},"_meta":{"nodgate/wait":"0s"}`))
		rig.Equal(t, answer(next).Result.Meta.Intent.Status, intent.Pending)
		send(request(3, "tools/call", `"name":"write_file","arguments":{"path":"held","content":"x"}`))
		l.awaitPending(3)
		if rig.Must(t, out.Close()); signalled {
			rig.Must(t, bridge.Process.Signal(syscall.SIGTERM))
		} else {
			rig.Must(t, in.Close())
		}
		_ = bridge.Wait() // It may complain of its output.
		left := l.intents()
		rig.Equal(t, len(left), 1)
		rig.Contains(t, string(left[0].Arguments), "note")
	}

	// The person's own call runs where it is typed, and can be awaited anywhere.
	l.asPerson().run("", "deny", string(l.intents()[0].ID))
	rig.Contains(t, one.refused("call", "write_file", `{"path":"typed","content":"x"}`, "--wait", "0s"), "waiting for approval")
	id := string(l.intents()[0].ID)
	l.asPerson().run("", "approve", "-y", id)
	l.run("", "await", id)
	rig.Equal(t, read(filepath.Join(one.dir, "typed")), "x")
}

func TestAServerWithASignInGoesBehindTheGate(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	idp := standin.New(t, rig.Prepare(t, "").Provider)
	idp.With(func(state *standin.State) { state.User = "ada" })
	address := standin.Upstream(t, idp.URL, func(header http.Header, _ string) string { return idp.Who(header) })
	l.write(".cursor/mcp.json", fmt.Sprintf(`{"mcpServers": {"notes": {"url": %q}, "stale": {"url": %[1]q, "headers": {"authorization": "Bearer old"}}}}`, address))
	rig.Contains(t, l.asPerson().run("", "init", "--personal", "--install"), "nodgate accounts connect notes", "stale (Cursor): it may need")

	var said rig.Buffer
	connect := l.asPerson().command("accounts", "connect", "notes")
	connect.Stdout, connect.Stderr = &said, &said
	rig.Must(t, connect.Start())
	awaitPhrase(t, said.String, "signs in whoever")
	rig.NewBrowser(t).Open(regexp.MustCompile(`http\S+`).FindString(said.String())).Press("Open the inbox").Press("Connect")
	rig.Must(t, connect.Wait())
	awaitPhrase(t, func() string { return l.run("", "call") }, "whoami")
	rig.Contains(t, l.refused("call", "whoami", "--wait", "0s"), "waiting for approval")
	id := string(l.intents()[0].ID)
	l.asPerson().run("", "approve", "-y", id)
	rig.Contains(t, l.run("", "await", id), "whoami ran as ada")
}
