package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
)

// A timing is one feature through one interface.
type timing struct {
	name string
	runs int
	do   func() error
}

// interfaces times the features at a usual size and at ten times that: of
// arguments, of the queue and of the history.
func (b *bench) interfaces() error {
	names, usual, err := b.timeInterfaces(1)
	if err != nil {
		return err
	}
	_, large, err := b.timeInterfaces(10)
	for i := range large {
		report(names[i]+", p50 ms", "%7.2f usual, %8.2f at ten times", usual[i], large[i])
	}
	return err
}

func (b *bench) timeInterfaces(scale int) (names []string, times []float64, err error) {
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return nil, nil, err
	}
	defer g.remove()
	// The oldest intent is the worst to look for.
	oldest, err := ask(g.agent("early"))
	if err == nil {
		err = g.approver().approve(oldest)
	}
	if err == nil {
		err = errors.Join(succeed(g.agent("early"), api.ToolAwait, `{"id":"`+string(oldest.ID)+`"}`)(), b.sink.settle(1))
	}
	if err == nil {
		_, err = g.flows(b.ctx, 2000*scale, 64)
	}
	agents := g.callers(100 * scale)
	if err == nil {
		err = each(b.ctx, 100*scale, 64, func(i int) error { _, err := ask(agents[i/openPerCaller]); return err })
	}
	if err != nil {
		return nil, nil, err
	}
	for _, t := range g.timings(oldest, 6000*scale) {
		ms, err := median(t.runs, t.do)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", t.name, err)
		}
		names, times = append(names, t.name), append(times, ms)
	}
	return names, times, b.sink.settle(50)
}

func (g *gateway) timings(oldest api.Handle, argumentBytes int) []timing {
	agent, approver, export := g.agent("requester"), g.approver(), filepath.Join(g.dir, "export.jsonl")
	route := func(path string) func() error {
		return func() error { _, err := approver.send(http.MethodGet, path, nil, nil); return err }
	}
	key, _ := approver.send(http.MethodGet, "/v1/audit/key", nil, nil) // Without it, verify fails.
	page := g.inbox(approver)
	return []timing{
		{"MCP: a flow with large arguments", 50, func() error {
			asked, err := agent.call("refund", `{"reference":"`+rand.Text()+`","note":"`+strings.Repeat("é<", argumentBytes/3)+`"}`)
			handle := asked.Meta.Intent
			return errors.Join(err, approver.approve(handle), succeed(agent, api.ToolAwait, `{"id":"`+string(handle.ID)+`"}`)())
		}},
		{"MCP: list_intents", 10, succeed(agent, api.ToolList, `{}`)},
		{"stdio: an ungated call", 500, g.bridge(agent)},
		{"API: a page of pending", 50, route("/v1/intents?status=pending")},
		{"API: a page of history", 10, route("/v1/intents?status=succeeded")},
		{"API: an old intent", 50, route("/v1/intents/" + string(oldest.ID))},
		{"CLI: an ungated call", 10, g.command(agent, nil, "call", "get_refund", `{"reference":"r"}`)},
		{"CLI: list", 10, g.command(approver, nil, "list")},
		{"CLI: show an old intent by prefix", 3, g.command(approver, nil, "show", oldest.ID.Short())},
		{"CLI: audit search for an old intent", 5, g.command(approver, nil, "audit", "search", "--intent", string(oldest.ID))},
		{"CLI: audit receipt", 5, g.command(approver, nil, "audit", "receipt", string(oldest.ID))},
		{"CLI: audit export", 3, func() error {
			var out bytes.Buffer
			err := g.command(approver, &out, "audit", "export")()
			return errors.Join(err, os.WriteFile(export, out.Bytes(), 0o600))
		}},
		{"CLI: audit verify", 3, g.command(approver, nil, "audit", "verify", "--key", strings.TrimSpace(string(key)), export)},
		{"inbox: what waits", 20, page("/inbox")},
		{"inbox: history", 10, page("/inbox/history")},
		{"inbox: one intent", 20, page("/inbox/intents/" + string(oldest.ID))},
	}
}

func (g *gateway) cli(u user, args ...string) *exec.Cmd {
	command := exec.Command(g.binary, args...)
	command.Env = append(os.Environ(), "NODGATE_URL="+g.url, "NODGATE_TOKEN="+strings.TrimPrefix(u.authorization, "Bearer "))
	return command
}

func (g *gateway) command(u user, out io.Writer, args ...string) func() error {
	return func() error {
		var complaint bytes.Buffer
		command := g.cli(u, args...)
		command.Stdout, command.Stderr = out, &complaint
		if err := command.Run(); err != nil {
			return fmt.Errorf("%w: %s", err, &complaint)
		}
		return nil
	}
}

// bridge starts nodgate stdio, which ends when this process does.
func (g *gateway) bridge(agent user) func() error {
	command := g.cli(agent, "stdio")
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	failed, lines := errors.Join(inErr, outErr, command.Start()), bufio.NewReader(out)
	return func() error {
		if failed != nil {
			return failed
		}
		_, err := io.WriteString(in, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_refund","arguments":{"reference":"r"}}}`+"\n")
		if err != nil {
			return err
		}
		line, err := lines.ReadString('\n')
		if err == nil && !strings.Contains(line, `"done"`) {
			err = errors.New(line)
		}
		return err
	}
}

// inbox signs in, and returns a way to fetch pages.
func (g *gateway) inbox(u user) func(path string) func() error {
	jar, _ := cookiejar.New(nil) // It has no way to fail.
	browser := &http.Client{Jar: jar, Transport: transport}
	visit := func(response *http.Response, err error) error {
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.StatusCode != http.StatusOK || strings.Contains(response.Request.URL.Path, "signin") {
			err = fmt.Errorf("%s: %s", response.Request.URL.Path, response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
	var link api.InboxLink
	data, failed := u.send(http.MethodPost, "/v1/inbox/links", nil, []byte("{}"))
	if failed == nil {
		failed = json.Unmarshal(data, &link)
	}
	if failed == nil {
		failed = visit(browser.Post(link.URL, "application/x-www-form-urlencoded", nil)) //nolint:bodyclose // visit closes it.
	}
	site, _, _ := strings.Cut(link.URL, "/inbox/")
	return func(path string) func() error {
		return func() error { return errors.Join(failed, visit(browser.Get(site+path))) } //nolint:bodyclose // visit closes it.
	}
}
