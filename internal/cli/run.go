package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// exitCannotStart is what shells give for a program that could not be started.
const exitCannotStart = 126

type runCmd struct {
	Tool      string        `arg:"" help:"The permit."`
	Arguments string        `arg:"" optional:"" help:"A JSON object."`
	Command   []string      `arg:"" optional:"" help:"After --, the command."`
	Wait      time.Duration `placeholder:"DURATION" help:"Give up and withdraw after this long; by default, wait until the call expires."`
	agentFlags
}

func (c *runCmd) Run(ctx context.Context, con *console, line *kong.Context) error {
	// The parser drops the dashes, and without arguments takes the command's first word for them.
	dashes := slices.Index(line.Args, "--")
	command := line.Args[dashes+1:]
	given := 1 + len(c.Command) - len(command)
	if dashes < 0 || len(command) == 0 || c.Arguments == "" || given < 0 || given > 1 || c.Wait < 0 {
		con.note("nodgate: write run TOOL [ARGUMENTS] -- COMMAND, and no negative --wait; see nodgate run --help")
		return exitUsage
	}
	arguments, err := withCommand(ctx, con, []string{c.Arguments}[:given], command)
	if err != nil {
		return err
	}
	// Nobody should be asked about a command that cannot start.
	if _, err := exec.LookPath(command[0]); err != nil {
		return err
	}
	gate, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer gate.Close()
	permit, err := c.permit(ctx, con, gate, arguments)
	if err != nil {
		return fmt.Errorf("the command was not run: %w", err)
	}
	if permit.Amends != "" {
		if command, err = amendedCommand(permit, command); err != nil {
			return err
		}
		con.note("An approver changed the call. Running instead: %s", inert.Text(commandLine(command)))
	}
	code := execute(con, command, permit.ID)

	// The exit code of an interrupted command belongs on record too. A personal gateway may have moved meanwhile.
	ctx = context.WithoutCancel(ctx)
	if gate, err = c.connect(ctx); err == nil {
		defer gate.Close()
		err = gate.Report(ctx, permit.ID, code)
	}
	if err != nil {
		con.note("nodgate: the command ended with %d, but that could not be recorded: %s", code, inert.Text(err.Error()))
	}
	if code != 0 {
		return exit(code)
	}
	return nil
}

func (c *runCmd) permit(ctx context.Context, con *console, gate *client.Client, arguments jsontext.Value) (api.Intent, error) {
	if c.Wait > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, c.Wait, fmt.Errorf("no decision came within %s", c.Wait))
		defer stop()
	}
	permit, err := gate.Permit(ctx, api.CallRequest{Tool: c.Tool, Arguments: arguments}, func(in api.Intent) {
		con.note("Waiting for approval of intent %s: %s", short(in.ID), inert.Text(in.URL))
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return permit, context.Canceled
	} else if client.Code(err) == intent.CodeInvalid && strings.Contains(err.Error(), "command") {
		err = fmt.Errorf("%w (run adds the argument command, so the tool's input needs command: {type: array, items: {type: string}})", err)
	}
	return permit, err
}

// withCommand returns the given arguments, if any, with the command among them, so that the decision is bound to it.
func withCommand(ctx context.Context, con *console, given, command []string) (jsontext.Value, error) {
	members := map[string]jsontext.Value{}
	for _, text := range given {
		arguments, err := readArguments(ctx, con, text)
		if err == nil {
			err = json.Unmarshal(arguments, &members)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, taken := members["command"]; taken {
		return nil, errors.New("the arguments have a command, which run fills in with what follows --; leave it out")
	}
	var err error
	if members["command"], err = json.Marshal(command); err != nil {
		return nil, errors.New("the command is not UTF-8 text, so approvers could not read it")
	}
	return json.Marshal(members)
}

// amendedCommand never returns the original, which would not do what the amended arguments say.
func amendedCommand(permit api.Intent, original []string) ([]string, error) {
	var amended struct {
		Command []string `json:"command"`
	}
	if json.Unmarshal(permit.Arguments, &amended) != nil || len(amended.Command) == 0 || slices.Equal(amended.Command, original) {
		return nil, fmt.Errorf("the command was not run: an approver permitted %s instead, and gave no new command for that", inert.JSONLine(permit.Arguments))
	}
	return amended.Command, nil
}

func commandLine(command []string) string {
	var words []string
	for _, word := range command {
		words = append(words, shellWord(word))
	}
	return strings.Join(words, " ")
}

// execute runs a command on this process's streams, and returns its exit code as a shell would.
func execute(con *console, command []string, id intent.ID) int {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, con.out.to, con.err
	cmd.Env = append(os.Environ(), "NODGATE_INTENT="+string(id))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer func() { signal.Stop(signals); close(signals) }()
	if err := cmd.Start(); err != nil {
		con.note("nodgate: %s", inert.Text(err.Error()))
		return exitCannotStart
	}
	go func() {
		for s := range signals {
			// A terminal has sent its Ctrl-C to the command too, and a second one makes many programs abort.
			if s != os.Interrupt || !con.inTerminal && !con.errTerminal {
				_ = cmd.Process.Signal(s) // It may have ended.
			}
		}
	}()
	_ = cmd.Wait() // The state says how it ended.
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}
