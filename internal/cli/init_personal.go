package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/services/executor"
)

// personalInit is the flags of init that make a personal gateway.
type personalInit struct {
	Personal bool   `and:"personal" help:"Make a gateway for yourself, in front of your MCP client's servers."`
	From     string `and:"personal" placeholder:"FILE" help:"The MCP configuration of Claude Desktop, Claude Code, Cursor or VS Code. It is only read."`
	ReadOnly string `enum:"ask,gate,ungate" default:"ask" help:"What --personal does with tools that call themselves read-only: ask, gate or ungate."`
}

func (c personalInit) run(ctx context.Context, con *console, dir string) (err error) {
	home, err := personal.Locate(dir)
	if err != nil {
		return err
	}
	im, err := personal.ReadClient(c.From)
	if err != nil {
		return err
	}
	undo, err := home.Create()
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			undo()
		}
	}()
	if err := ignore(home.Path(".gitignore"), personal.Private()...); err != nil {
		return err
	}
	if err := askForSecrets(ctx, con, im); err != nil {
		return err
	}
	con.note("Asking each server for its tools...")
	unlisted, err := im.Survey(ctx, home, personal.Probe{Check: func(cfg *config.Config) error { return gateway.Check(cfg, nil) }, List: listTools})
	if err != nil {
		return err
	}
	for _, why := range im.Skipped {
		con.note("Left out %s", inert.Text(why))
	}
	for _, why := range unlisted {
		con.note("Gated every tool, without a list, of %s", inert.Text(why))
	}
	if len(im.Servers) == 0 {
		return fmt.Errorf("%s has no server that can be put behind nodgate, so no gateway was made", c.From)
	}
	for _, server := range im.Servers {
		if server.Ungate, err = c.offer(ctx, con, server); err != nil {
			return err
		}
	}
	if err := im.Write(home); err != nil {
		return err
	}
	return c.explain(con, home, im)
}

// askForSecrets asks for what the client would have, if there is a terminal to ask in.
func askForSecrets(ctx context.Context, con *console, im *personal.Import) error {
	if !con.inTerminal {
		return nil
	}
	terminal := int(os.Stdin.Fd())
	if before, err := term.GetState(terminal); err == nil {
		defer term.Restore(terminal, before) //nolint:errcheck // It matters only after Ctrl-C, which leaves echo off.
	}
	for _, name := range im.Missing() {
		fmt.Fprintf(con.err, "Value of %s (hidden; Enter leaves it for later): ", inert.Text(strings.TrimSpace(name+" "+im.Asks[name])))
		value, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
		if con.note(""); err != nil {
			return err
		}
		im.Variables[name] = strings.TrimSpace(string(value))
	}
	return nil
}

func listTools(ctx context.Context, cfg *config.Config, backend string) ([]personal.Tool, error) {
	listed, err := executor.ListTools(ctx, *cfg.Backends[backend].MCP)
	if err != nil {
		return nil, err
	}
	tools := []personal.Tool{}
	for _, tool := range listed {
		var schema struct {
			Properties map[string]jsontext.Value `json:"properties"`
		}
		// A schema that cannot be read costs its tool a preview, no more.
		if data, err := json.Marshal(tool.InputSchema); err == nil {
			_ = json.Unmarshal(data, &schema)
		}
		tools = append(tools, personal.Tool{
			Name: tool.Name, ReadOnly: tool.Annotations != nil && tool.Annotations.ReadOnlyHint, Arguments: slices.Collect(maps.Keys(schema.Properties)),
		})
	}
	return tools, nil
}

// offer leaves it to the person whether to believe a server about its read-only tools.
func (c personalInit) offer(ctx context.Context, con *console, server *personal.Server) (ungate bool, err error) {
	names := server.ReadOnly()
	if len(names) == 0 || c.ReadOnly != "ask" {
		return c.ReadOnly == "ungate", nil
	}
	con.note("\n%s says that these tools only read: %s", inert.Text(server.Entry), strings.Join(names, ", "))
	return con.confirm(ctx, "Let them run without approval?", nil)
}

func (c personalInit) explain(con *console, home personal.Home, im *personal.Import) error {
	program, err := lastingPath()
	if err != nil {
		return err
	}
	rows := [][]string{{"SERVER", "TOOLS", "UNGATED", "PREFIX"}}
	for _, s := range im.Servers {
		tools, ungated := "?", 0
		if s.Tools != nil {
			tools = fmt.Sprint(len(s.Tools))
		}
		if s.Ungate {
			ungated = len(s.ReadOnly())
		}
		rows = append(rows, []string{s.Entry, tools, fmt.Sprint(ungated), s.Prefix})
	}
	con.say("\nWrote %s, and its secrets to %s.\n", home.Path(personal.ConfigFile), personal.EnvFile)
	if err := con.print(view.Columns("  ", rows)); err != nil {
		return err
	}
	if missing := im.Missing(); len(missing) > 0 {
		con.say("\nThe gateway cannot start until %s has values for: %s", home.Path(personal.EnvFile), strings.Join(missing, ", "))
	}
	type entry struct {
		Type    string   `json:"type,omitempty"`
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	nodgate := entry{Command: program, Args: []string{"stdio", "--home", string(home)}}
	if im.Key == "servers" {
		nodgate.Type = "stdio"
	}
	con.say("\nIn %s, replace those servers with this one, and restart the client:\n", inert.Text(c.From))
	if err := sayJSON(con, map[string]map[string]entry{im.Key: {"nodgate": nodgate}}); err != nil {
		return err
	}
	watch := self() + " watch"
	if usual, _ := personal.Locate(""); usual != home {
		watch = "NODGATE_HOME=" + shellWord(string(home)) + " " + watch
	}
	con.say("\nThe gateway starts when it is needed. Keep this open to decide on calls:\n\n  %s", watch)
	if builtByGoRun.MatchString(filepath.ToSlash(program)) {
		con.note("\nThat command is a temporary build. Run go install ./cmd/nodgate, and give the client that program's path.")
	}
	return nil
}

// lastingPath prefers the name that this program was run by, since a package manager's link outlives the version behind it.
func lastingPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		return filepath.Abs(path)
	}
	return os.Executable()
}
