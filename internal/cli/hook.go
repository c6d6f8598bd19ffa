package cli

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/inert"
)

type hookCmd struct {
	Agent   string        `arg:"" optional:"" help:"The agent whose hook input is on standard input: claude, codex, gemini or opencode."`
	Timeout time.Duration `placeholder:"DURATION" help:"The time-out that the agent has for this hook, if not its default. The call is blocked shortly before."`
	Tools   bool          `xor:"print" help:"Print the permits that a gateway needs, and read no input."`
	Entry   bool          `xor:"print" help:"Print what makes the agent call this hook with these flags, and read no input."`
	agentFlags
}

// exitBlock is the one exit code after which no agent runs the tool. A wrong command line has it too.
const exitBlock = exitUsage

func (c *hookCmd) Run(ctx context.Context, con *console) error {
	var err error
	switch {
	case c.Tools:
		err = con.print(hook.Tools)
	case c.Entry:
		err = c.printEntry(con)
	default:
		// Without this, writing to an agent that has quit would end the process before it can withdraw.
		broken := make(chan os.Signal, 1)
		signal.Notify(broken, syscall.SIGPIPE)
		defer signal.Stop(broken)
		err = hook.Hook{Agent: c.Agent, Timeout: c.Timeout, Own: c.own(), Connect: c.connect, Version: version()}.Answer(ctx, con.in, con.out)
	}
	if err != nil {
		con.note("nodgate: %s", inert.Text(err.Error()))
		return exitBlock
	}
	return nil
}

// own lists nodgate's files: the personal gateway, a person's sign-ins and the agent's token.
func (c *hookCmd) own() (paths []string) {
	for _, dir := range []string{c.Home, ""} {
		if home, err := personal.Locate(dir); err == nil {
			paths = append(paths, string(home))
		}
	}
	if dir, err := os.UserConfigDir(); err == nil {
		paths = append(paths, filepath.Join(dir, "nodgate"))
	}
	if file, err := filepath.Abs(c.TokenFile); err == nil && c.TokenFile != "" {
		paths = append(paths, file)
	}
	return paths
}

func (c *hookCmd) printEntry(con *console) error {
	program, err := lastingPath()
	if err != nil {
		return err
	}
	if c.Token != "" && c.TokenFile == "" && c.Home == "" {
		con.note("The entry holds no token, so the agent needs NODGATE_TOKEN. --token-file names a file instead.")
	}
	var flags []string
	if c.URL != "" {
		flags = append(flags, "--url", c.URL)
	}
	for _, flag := range [][2]string{{"--token-file", c.TokenFile}, {"--home", c.Home}} {
		if path, err := filepath.Abs(flag[1]); err != nil {
			return err
		} else if flag[1] != "" {
			flags = append(flags, flag[0], path)
		}
	}
	install, err := hook.Install(c.Agent, program, flags...)
	if err != nil {
		return err
	}
	if install.Plugin != "" {
		con.note("Save this as %s:", install.File)
		return con.print(install.Plugin)
	}
	con.note("Add this to the list %s.%s in %s:", install.Path[0], install.Path[1], install.File)
	return con.print(inert.JSON(install.Entry) + "\n")
}
