package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/cli/personal/clients"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/services/executor"
)

// personalInit is the flags of init that make a personal gateway.
type personalInit struct {
	Personal bool   `help:"Make a gateway for yourself, in front of your agents' servers, shell and editor, or add to it."`
	Install  bool   `help:"Change your clients' settings, and trust this project's, without being asked."`
	From     string `placeholder:"FILE" help:"Take servers only from this client's file."`
	ReadOnly string `enum:"ask,gate,ungate" default:"ask" placeholder:"CHOICE" help:"What --personal does with tools that call themselves read-only: ask, gate or ungate."`
	AsUser   string `placeholder:"NAME" help:"With sudo, hand your personal gateway to this user of the system. Your own name takes it back."`
}

func (c personalInit) run(ctx context.Context, con *console, dir string) error {
	if c.AsUser != "" {
		return c.handOver(ctx, con, dir)
	}
	home, err := personal.Locate(dir)
	if err != nil {
		return err
	} else if s := home.Separation(); s != nil {
		return fmt.Errorf("the gateway is the user %s's; to add to it, take it back with sudo %s init --personal --as-user %s, and hand it over again afterwards", s.User, self(), s.Person)
	}
	// Adding a server or ungating a tool is the person's to do, so this comes before anything is started.
	var key *personal.Key
	if home.Locked() {
		if key, err = unlock(home); err != nil {
			return err
		}
	}
	found, err := c.find(ctx, con)
	if err != nil {
		return err
	}
	setup, err := home.Prepare()
	if err != nil {
		return err
	}
	if key == nil {
		if key, err = lock(con, home); err != nil {
			return err
		}
	}
	if err := errors.Join(ignore(home.Path(".gitignore"), personal.Private()...), c.extend(ctx, con, key, setup, found)); err != nil {
		return errors.Join(err, restart(ctx, home))
	}
	if err := errors.Join(restart(ctx, home), describeSetup(con, home, setup, found)); err != nil {
		return err
	}
	return c.install(ctx, con, home, setup, found)
}

// restart stops a gateway that has the old key or policy. It starts again when it is needed.
func restart(ctx context.Context, home personal.Home) (err error) {
	if home.Exists() {
		_, err = home.Down(context.WithoutCancel(ctx))
	}
	return err
}

func (c personalInit) find(ctx context.Context, con *console) (*clients.Found, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var interrupted error
	search := clients.Search{Project: here, Only: c.From, Trust: func(file string) (yes bool) {
		if !c.Install && con.inTerminal && interrupted == nil {
			yes, interrupted = con.confirm(ctx, fmt.Sprintf("Start the servers that %s names?", inert.Text(file)), nil)
		}
		return yes || c.Install
	}, Ask: func(what string) (value string) {
		if con.inTerminal && interrupted == nil {
			value, interrupted = askHidden(inert.Text(what) + " (hidden; Enter leaves its server out): ")
		}
		return value
	}}
	found, err := clients.Find(search)
	return found, cmp.Or(interrupted, err)
}

// extend adds the servers that were found to the gateway.
func (c personalInit) extend(ctx context.Context, con *console, key *personal.Key, setup *personal.Setup, found *clients.Found) (err error) {
	if len(found.Servers) > 0 {
		con.note("Asking each server for its tools...")
	}
	check := func(cfg *config.Config) error { return gateway.Check(cfg, nil) }
	if err := setup.Survey(ctx, found, personal.Probe{Check: check, List: listTools, CanConnect: executor.CanConnect}); err != nil {
		return err
	}
	for _, backend := range setup.Added {
		if backend.Ungate, err = c.offer(ctx, con, backend); err != nil {
			return err
		}
	}
	return setup.Write(key, check)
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
func (c personalInit) offer(ctx context.Context, con *console, server *personal.Backend) (ungate bool, err error) {
	names := server.ReadOnly()
	if len(names) == 0 || c.ReadOnly != "ask" || c.Install && !con.inTerminal {
		return c.ReadOnly == "ungate", nil
	}
	con.note("\n%s says that these tools only read: %s", inert.Text(server.Name), strings.Join(names, ", "))
	return con.confirm(ctx, "Let them run without approval?", nil)
}

func describeSetup(con *console, home personal.Home, setup *personal.Setup, found *clients.Found) error {
	con.say("\nWrote %s, and its secrets to %s.", home.Path(personal.ConfigFile), personal.EnvFile)
	rows := [][]string{{"SERVER", "FROM", "FOR", "TOOLS", "UNGATED", "PREFIX"}}
	notes := setup.Notes
	for _, b := range setup.Added {
		tools, ungated := "?", 0
		if b.Tools != nil {
			tools = fmt.Sprint(len(b.Tools))
		}
		if b.Ungate {
			ungated = len(b.ReadOnly())
		}
		var from []string
		for _, client := range b.Source.From() {
			if from = append(from, client.Name); client.Menus {
				notes = append(notes, fmt.Sprintf("%s is on with any tools that you switched off in the menus of %s, which nodgate cannot read.", b.Name, client.Name))
			}
		}
		rows = append(rows, []string{b.Name, strings.Join(from, ", "), cmp.Or(b.Source.Project, "all projects"), tools, fmt.Sprint(ungated), b.Prefix})
		if only := b.Source.Only; only != nil {
			notes = append(notes, fmt.Sprintf("%s offers only: %s", b.Name, strings.Join(only, ", ")))
		}
		if hidden := b.Source.Hidden; len(hidden) > 0 {
			notes = append(notes, fmt.Sprintf("%s hides: %s", b.Name, strings.Join(hidden, ", ")))
		}
	}
	if len(setup.Added) > 0 {
		con.say("Every client of the gateway gets these servers:\n")
		if err := con.print(view.Columns("  ", rows) + "\n"); err != nil {
			return err
		}
	}
	for _, note := range notes {
		con.say("%s", inert.Text(note))
	}
	if len(found.Left) > 0 {
		con.say("Left out, and not gated wherever a client still runs them:")
	}
	for _, why := range found.Left {
		con.say("  %s", inert.Text(why))
	}
	return nil
}

// install changes the clients' settings if the person wants that, and otherwise says how to.
func (c personalInit) install(ctx context.Context, con *console, home personal.Home, setup *personal.Setup, found *clients.Found) error {
	program, err := lastingPath()
	if err != nil {
		return err
	}
	var names []string
	for _, client := range found.Clients {
		names = append(names, client.Name)
	}
	if !c.Install && con.inTerminal && len(names) > 0 {
		if c.Install, err = con.confirm(ctx, fmt.Sprintf("\nInstall nodgate in %s, in place of those servers? uninstall puts everything back.", strings.Join(names, ", ")), nil); err != nil {
			return err
		}
	}
	target := clients.Target{Program: program, Home: string(home), Tools: []string{api.ToolAwait, api.ToolWithdraw, api.ToolList, api.ToolPlan}}
	for _, b := range setup.Added {
		for _, tool := range b.Tools {
			target.Tools = append(target.Tools, b.Prefix+tool.Name)
		}
	}
	switch {
	case len(names) == 0:
		con.say("\nNo client was found. Give yours the command: %s stdio --home %s", shellWord(program), shellWord(string(home)))
	case !c.Install:
		con.say("\nNo client was changed; run this again with --install. Or, without the hooks, replace those servers yourself:")
		for _, client := range found.Clients {
			file, path := client.Place()
			con.say("\n  %s in %s:\n  %s", inert.Text(strings.Join(path, ".")), inert.Text(file), inert.Text(string(target.Entry(client))))
		}
	case builtByGoRun.MatchString(filepath.ToSlash(program)):
		return errors.New("this program is a temporary build, which clients could not find again; run go install ./cmd/nodgate, and init with that")
	default:
		err = installIn(con, target, home, setup, found)
	}
	watch := self() + " watch"
	if usual, _ := personal.Locate(""); usual != home {
		watch = "NODGATE_HOME=" + shellWord(string(home)) + " " + watch
	}
	con.say("\nThe gateway starts when it is needed. Keep this open to decide on calls:\n\n  %s", watch)
	return err
}

// installIn goes on after a client that cannot be changed.
func installIn(con *console, target clients.Target, home personal.Home, setup *personal.Setup, found *clients.Found) error {
	journal, err := clients.OpenJournal(home.Path(personal.BackupsDir))
	if err != nil {
		return err
	}
	con.say("")
	for _, client := range found.Clients {
		switch changed, failure := journal.Install(client, target, setup.Served); {
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("%s is not gated: %w", client.Name, failure))
		case len(changed) == 0:
			con.say("%s has nodgate already.", client.Name)
		default:
			con.say("Installed in %s: %s", client.Name, inert.Text(strings.Join(changed, ", ")))
			if remark := client.Remark(); remark != "" {
				con.say("  %s", remark)
			}
		}
	}
	con.say("Restart them. Backups are in %s, and %s uninstall puts everything back.", home.Path(personal.BackupsDir), self())
	return err
}

// handOver runs as root, whose own configuration directory is not the one meant.
func (c personalInit) handOver(ctx context.Context, con *console, dir string) error {
	if c.Install || c.From != "" {
		return errors.New("--as-user only moves a gateway; first run init with the other flags, as yourself")
	}
	if person, err := user.Lookup(os.Getenv("SUDO_USER")); err == nil {
		dir = cmp.Or(dir, os.Getenv("NODGATE_HOME"), filepath.Join(person.HomeDir, ".config", "nodgate"))
	}
	home, err := personal.Locate(dir)
	if err == nil {
		err = home.HandTo(ctx, c.AsUser)
	}
	if err != nil {
		return err
	}
	con.say("The gateway runs as %s, and its files are in %s.", c.AsUser, home.Path("."))
	if s := home.Separation(); s != nil {
		con.say("Servers still run as %[1]s, but %[2]s has to enter their directories. If your home is closed to others: setfacl -m u:%[2]s:x ~%[1]s", s.Person, s.User)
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
