package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nodgate/nodgate/internal/cli/demo"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/gateway"
)

type devCmd struct {
	Listen string `default:"${listen}" placeholder:"ADDRESS" help:"The address to listen on, which must be on loopback. Port 0 picks a free one."`
	Dir    string `default:".nodgate-dev" placeholder:"DIR" help:"Where state and tokens are kept between runs, ignored by Git. It must be new, empty or from an earlier run. Delete it to start afresh."`
}

func (c *devCmd) Run(ctx context.Context, con *console) (err error) {
	if host, _, err := net.SplitHostPort(c.Listen); err != nil || !endpoint.IsLoopback(host) {
		return fmt.Errorf("dev listens only on loopback, and %q is no such address; write --listen %s, or use serve", c.Listen, defaultListen)
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	if err := c.claimDir(); err != nil {
		return err
	}
	stack, err := demo.Start(ctx, c.Dir, c.Listen, gateway.Options{Log: con.logger(slog.LevelWarn), Version: version()})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is taken; stop what is using it, or choose another address with --listen (127.0.0.1:0 picks a free port)", c.Listen)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close(context.WithoutCancel(ctx))) }()
	if err := c.writeTokens(stack); err != nil {
		return err
	}
	if err := c.welcome(ctx, con, stack); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-stack.Failed():
		return err
	}
}

// claimDir keeps dev out of a directory that is somebody else's: it would hide
// all of it from Git, and mint tokens with any issuer key that it found there.
func (c *devCmd) claimDir() error {
	const ignoreAll = "# The state of nodgate dev, with keys and tokens.\n*\n"
	path := filepath.Join(c.Dir, ".gitignore")
	if mark, _ := os.ReadFile(path); string(mark) == ignoreAll {
		return nil
	}
	entries, err := os.ReadDir(c.Dir)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s has files that are not dev's; name a new or empty directory with --dir", c.Dir)
	}
	return write(path, os.O_EXCL, ignoreAll)
}

func (c *devCmd) writeTokens(stack *demo.Stack) error {
	for _, who := range demo.Cast {
		token, err := stack.Token(who)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(c.Dir, who.Label+".token"), []byte(token+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *devCmd) welcome(ctx context.Context, con *console, stack *demo.Stack) error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	order, err := stack.OpenOrder(ctx)
	if err != nil {
		return err
	}
	approver, err := stack.Client(demo.Approver())
	if err != nil {
		return err
	}
	defer approver.Close()
	link, err := approver.InboxLink(ctx)
	if err != nil {
		return err
	}
	con.say("To decide in a browser, open this one-time link (\"approver inbox\", below, prints another):\n\n  %s\n", link.URL)
	con.say(`nodgate is at %[1]s, in front of a sample shop. Ctrl-C stops it.
State is in %[2]s, with tokens for: agent, approver, approver2, auditor.

Paste this into another terminal:

  cd %[3]s
  export NODGATE_URL=%[7]s NODGATE_TOKEN="$(cat %[2]s/agent.token)"
  agent()    { %[4]s "$@"; }
  approver() { NODGATE_TOKEN=$(cat %[2]s/approver.token) %[4]s "$@"; }
  auditor()  { NODGATE_TOKEN=$(cat %[2]s/auditor.token) %[4]s "$@"; }

Then, one line at a time (the second ends with status 3, for "still waiting"):

  agent call get_order '{"order_id":"%[5]s"}'
  agent call cancel_order '{"order_id":"%[5]s"}' --wait 0s
  approver list
  approver approve
  agent call get_order '{"order_id":"%[5]s"}'
  auditor audit tail

For an MCP client, with the content of %[6]s as TOKEN:

  {"mcpServers": {"nodgate": {
    "type": "http",
    "url": "%[1]s/mcp",
    "headers": {"Authorization": "Bearer TOKEN"}
  }}}`, stack.URL(), shellWord(filepath.Clean(c.Dir)), shellWord(here), self(), order, filepath.Join(c.Dir, "agent.token"), shellWord(stack.URL()))
	return nil
}

type demoCmd struct{}

func (demoCmd) Run(ctx context.Context, con *console) error {
	opts := demo.Options{Out: con.out, Log: con.logger(slog.LevelError), Version: version()}
	if con.inTerminal && con.outTerminal {
		opts.Ask = func(question string) (bool, error) { return con.confirm(ctx, question, nil) }
	}
	if err := demo.Tell(ctx, opts); err != nil {
		return err
	}
	con.say("\nTo try it yourself, or with your own agent: %s dev", self())
	return nil
}
