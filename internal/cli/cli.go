// Package cli is nodgate's commands. Each is a struct whose tags are its flags
// and whose Run method is its work, in a file of its own or of its group.
// Kong fills the parameters of Run from the Provide methods of the flags that the struct embeds.
// help.txt has its examples and longer help. After a change to either, run "go test ./schemas -update".
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/nodgate/nodgate/internal/inert"
)

type commands struct {
	Demo demoCmd `cmd:"" group:"Try it" help:"Watch calls wait, be approved and run, in a few seconds."`
	Dev  devCmd  `cmd:"" group:"Try it" help:"Run a gateway with a sample shop and ready identities."`

	Init      initCmd      `cmd:"" group:"Run a gateway" help:"Write a configuration and a local issuer."`
	Import    importCmd    `cmd:"" group:"Run a gateway" help:"Write tools from an API's description."`
	Check     checkCmd     `cmd:"" group:"Run a gateway" help:"Validate a configuration."`
	Explain   explainCmd   `cmd:"" group:"Run a gateway" help:"Say which rule a call matches, and who must approve it."`
	Test      testCmd      `cmd:"" group:"Run a gateway" help:"Run a table of calls against a configuration, offline."`
	Replay    replayCmd    `cmd:"" group:"Run a gateway" help:"Say how another configuration would have judged the stored calls."`
	Doctor    doctorCmd    `cmd:"" group:"Run a gateway" help:"Check NATS, issuers, backends, Slack, keys or a token, and say how to fix them."`
	Serve     serveCmd     `cmd:"" group:"Run a gateway" help:"Run the gateway."`
	Up        upCmd        `cmd:"" group:"Run a gateway" help:"Start your personal gateway now."`
	Down      downCmd      `cmd:"" group:"Run a gateway" help:"Stop your personal gateway."`
	Uninstall uninstallCmd `cmd:"" group:"Run a gateway" help:"Take your personal gateway out of your agents again."`
	Backup    backupCmd    `cmd:"" group:"Run a gateway" help:"Write the store to one file, without the keys."`
	Restore   restoreCmd   `cmd:"" group:"Run a gateway" help:"Fill an empty store from a backup. It starts halted."`
	Keys      keysCmd      `cmd:"" group:"Run a gateway" help:"Replace the gateway's keys, or go on without a lost one."`
	Token     tokenCmd     `cmd:"" group:"Run a gateway" help:"Mint a token of the local issuer."`
	Version   versionCmd   `cmd:"" group:"Run a gateway" help:"Print the version."`

	Credentials credentialsCmd `cmd:"" group:"Run a cluster" help:"Generate each service's keys and NATS credentials."`
	Provision   provisionCmd   `cmd:"" group:"Run a cluster" help:"Create the streams that are missing, and check the others."`

	Call     callCmd     `cmd:"" group:"Ask, as an agent" help:"Call a tool, or list the tools."`
	Await    awaitCmd    `cmd:"" group:"Ask, as an agent" help:"Wait for the outcome of one of your calls."`
	Withdraw withdrawCmd `cmd:"" group:"Ask, as an agent" help:"Take back one of your calls that has not started."`
	Run      runCmd      `cmd:"" group:"Ask, as an agent" help:"Run a command once it is permitted, and record its exit code."`
	Hook     hookCmd     `cmd:"" group:"Ask, as an agent" help:"Gate a coding agent's own shell and editor."`
	Stdio    stdioCmd    `cmd:"" group:"Ask, as an agent" help:"Connect an MCP client that speaks only stdio."`

	Login    loginCmd    `cmd:"" group:"Decide and review" help:"Sign in with your identity provider."`
	Logout   logoutCmd   `cmd:"" group:"Decide and review" help:"Forget that sign-in."`
	Accounts accountsCmd `cmd:"" group:"Decide and review" help:"List, connect and remove your accounts at backends."`
	Inbox    inboxCmd    `cmd:"" group:"Decide and review" help:"Open the web inbox."`
	List     listCmd     `cmd:"" group:"Decide and review" help:"List the calls that wait for a decision."`
	Watch    watchCmd    `cmd:"" group:"Decide and review" help:"Keep a live queue open, and decide with one key."`
	Show     showCmd     `cmd:"" group:"Decide and review" help:"Show a call and what became of it."`
	Approve  approveCmd  `cmd:"" group:"Decide and review" help:"Read calls or a plan, and approve or amend them."`
	Deny     denyCmd     `cmd:"" group:"Decide and review" help:"Deny calls or a plan."`
	Allow    allowCmd    `cmd:"" group:"Decide and review" help:"Approve matching calls in advance, for a while."`
	Grant    grantCmd    `cmd:"" group:"Decide and review" help:"Approve one exact call before it is made."`
	Resolve  resolveCmd  `cmd:"" group:"Decide and review" help:"Settle a call whose outcome is unknown or errored."`
	Tools    toolsCmd    `cmd:"" group:"Decide and review" help:"List the tools and their policy, and review changed ones."`
	Audit    auditCmd    `cmd:"" group:"Decide and review" help:"Read the audit log."`

	Halt   haltCmd   `cmd:"" group:"In an emergency" help:"Stop the calls of a tool, a caller or the whole tenant."`
	Resume resumeCmd `cmd:"" group:"In an emergency" help:"Lift a halt."`
	Revoke revokeCmd `cmd:"" group:"In an emergency" help:"Void somebody's tokens, calls and decisions so far."`
}

// A word is trimmed, and cannot be empty. An unset variable in a script is therefore never taken for a flag that was left out.
type word string

func (w *word) UnmarshalText(text []byte) error {
	if *w = word(strings.TrimSpace(string(text))); *w == "" {
		return errors.New("cannot be empty")
	}
	return nil
}

// An exit ends a command that has already said why.
type exit int

// The exit codes, which help.txt lists.
const (
	exitFailed      exit = 1
	exitUsage       exit = 2
	exitOpen        exit = 3
	exitUnknown     exit = 4
	exitInterrupted exit = 130
)

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Parser returns the parser of a command line whose first word is given.
func Parser(first string, options ...kong.Option) *kong.Kong {
	var grammar any = &commands{}
	if first == "hook" {
		// It runs before each of an agent's tools, and has no time for the other commands' flags.
		grammar = &struct {
			Hook hookCmd `cmd:"" help:"Gate a coding agent's own shell and editor."`
		}{}
	}
	return kong.Must(grammar, append(options,
		kong.Name("nodgate"), kong.Description("An approval gateway: an agent asks, a person decides, the call runs once."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, ValueFormatter: Describe}),
		kong.Vars{"listen": defaultListen}, kong.PostBuild(addDetails),
	)...)
}

// Main runs the command that args name, and returns its exit code. Ending ctx asks it to stop.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 || args[0] == "help" {
		args = append(append([]string{}, args[min(len(args), 1):]...), "--help")
	} else if args[0] == "--version" {
		args = []string{"version"}
	}
	helped := false
	parser := Parser(args[0], kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }), kong.BindTo(ctx, (*context.Context)(nil)))
	con := newConsole(stdin, stdout, stderr)
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		con.note("nodgate: %s; see %s --help", inert.Text(err.Error()), attempted(err))
		return int(exitUsage)
	}
	if err = command.Run(con); err == nil {
		err = con.out.err
	}
	code, said := errors.AsType[exit](err)
	switch {
	case err == nil || said:
		return int(code)
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		con.note("nodgate: interrupted")
		return int(exitInterrupted)
	}
	con.note("nodgate: %s", inert.Lines(err.Error()))
	return int(exitFailed)
}

// attempted names the command whose arguments did not parse.
func attempted(err error) string {
	if failure, ok := errors.AsType[*kong.ParseError](err); ok && failure.Context != nil && failure.Context.Selected() != nil {
		return failure.Context.Selected().FullPath()
	}
	return "nodgate"
}
