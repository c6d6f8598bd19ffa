package cli

import (
	"bytes"
	"context"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxArgumentBytes is above what any tool can be configured to take.
const maxArgumentBytes = 16 << 20

// callArguments is the argument that follows a tool's name.
type callArguments struct {
	Arguments string `arg:"" optional:"" default:"{}" help:"A JSON object, or - to read it from standard input, up to 16 MiB."`
}

func (c callArguments) ProvideArguments(ctx context.Context, con *console) (jsontext.Value, error) {
	return readArguments(ctx, con, c.Arguments)
}

type callCmd struct {
	Tool string `arg:"" optional:"" help:"The tool. Without one, the tools are listed."`
	callArguments
	IdempotencyKey string         `placeholder:"KEY" help:"Calls under one key share one intent, and so one effect. Other arguments under it are refused."`
	Wait           *time.Duration `placeholder:"DURATION" help:"How long to wait for approval and outcome, such as 0s or 10m; the tool's wait by default."`
	DryRun         bool           `help:"Show the preview and who would have to approve, and create nothing."`
	remote
}

func (c *callCmd) Run(ctx context.Context, con *console, arguments jsontext.Value, agent *client.Agent) error {
	defer agent.Close()
	if c.Tool == "" {
		return c.listTools(ctx, con, agent)
	}
	if c.DryRun {
		return c.dryRun(ctx, con, agent, c.Tool, arguments)
	}
	result, err := c.call(ctx, con, agent, client.Call{Tool: c.Tool, Arguments: arguments, IdempotencyKey: c.IdempotencyKey})
	if errors.Is(err, context.Canceled) {
		con.note("Stopping here does not withdraw the call. To find it: %s list --all", self())
	}
	if err != nil {
		return err
	}
	return c.report(con, result)
}

func (c *callCmd) call(ctx context.Context, con *console, agent *client.Agent, call client.Call) (client.Result, error) {
	if c.Wait == nil {
		if con.errTerminal {
			defer time.AfterFunc(time.Second, func() { con.note("Waiting. If the call needs approval, approvers see it in: %s list", self()) }).Stop()
		}
		return agent.Call(ctx, call)
	}
	// Asking first and waiting afterwards gives an ID to show, and a wait longer than the tool's.
	call.Wait = new(time.Duration(0))
	result, err := agent.Call(ctx, call)
	if err != nil || !result.Status().Open() || *c.Wait <= 0 {
		return result, err
	}
	con.note("Waiting up to %s for intent %s.", *c.Wait, short(result.Intent.ID))
	return agent.Await(ctx, result.Intent.ID, *c.Wait)
}

// readArguments returns the JSON object that was given, or for "-" the one on standard input.
func readArguments(ctx context.Context, con *console, given string) (arguments jsontext.Value, err error) {
	text := []byte(given)
	if given == "-" {
		text, err = interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(con.in, maxArgumentBytes+1)) })
		if err != nil {
			return nil, fmt.Errorf("read the arguments: %w", err)
		}
	}
	if len(text) > maxArgumentBytes {
		return nil, errors.New("the arguments are larger than 16 MiB, which no tool takes; send less")
	}
	const fix = `write one object in single quotes, such as '{"order_id":"A-17"}'`
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &arguments); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset)
		}
		return nil, fmt.Errorf("the arguments are not valid JSON (%w); %s", err, fix)
	}
	if arguments.Kind() != '{' {
		return nil, errors.New("the arguments are not a JSON object; " + fix)
	}
	return arguments, nil
}

func (c *callCmd) listTools(ctx context.Context, con *console, agent *client.Agent) error {
	tools, err := agent.Tools(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		// The SDK's types are written for encoding/json.
		encoded, err := jsonv1.Marshal(map[string]any{"tools": tools})
		if err != nil {
			return err
		}
		return sayJSON(con, jsontext.Value(encoded))
	}
	rows := [][]string{{"TOOL", "DESCRIPTION"}}
	for _, tool := range tools {
		rows = append(rows, []string{tool.Name, view.Clip(strings.Join(strings.Fields(tool.Description), " "), 100)})
	}
	return con.print(view.Columns("", rows))
}

// report writes a tool's result, and returns the exit code that goes with it.
func (r remote) report(con *console, result client.Result) error {
	status := result.Status()
	switch {
	case r.JSON:
		if err := sayJSON(con, result); err != nil {
			return err
		}
	case status.Open():
		id := short(result.Intent.ID)
		if status == intent.Pending {
			con.say("Not run yet: intent %s is waiting for approval.", id)
			con.say("  With an approver's token:  %s approve %s", self(), id)
		} else {
			con.say("Not finished yet: intent %s is %s.", id, status)
		}
		con.say("  To wait for the outcome:   %s await %s", self(), id)
	case result.IsError && result.Intent != nil:
		con.note("nodgate: intent %s: %s", short(result.Intent.ID), inert.Text(result.Text))
	case result.IsError:
		con.note("nodgate: %s", inert.Text(result.Text))
	case jsontext.Value(result.Text).IsValid():
		con.say("%s", inert.JSON(jsontext.Value(result.Text)))
	default:
		con.say("%s", inert.Lines(result.Text))
	}
	switch {
	case status.Open():
		return exitOpen
	case status.Resolvable():
		return exitUnknown
	case result.IsError:
		return exitFailed
	}
	return nil
}

func short(id intent.ID) string { return inert.Text(id.Short()) }

// named is the argument of the commands about one intent.
type named struct {
	ID string `arg:"" help:"The intent's ID, or its first four or more characters."`
}

type awaitCmd struct {
	named
	Wait time.Duration `default:"45s" placeholder:"DURATION" help:"How long to wait."`
	remote
}

func (c *awaitCmd) Run(ctx context.Context, con *console, agent *client.Agent) error {
	defer agent.Close()
	id, err := agent.Client.ID(ctx, c.ID)
	if err != nil {
		return err
	}
	result, err := agent.Await(ctx, id, c.Wait)
	if err != nil {
		return err
	}
	return c.report(con, result)
}

type withdrawCmd struct {
	named
	remote
}

func (c *withdrawCmd) Run(ctx context.Context, con *console, agent *client.Agent) error {
	defer agent.Close()
	id, err := agent.Client.ID(ctx, c.ID)
	if err != nil {
		return err
	}
	result, err := agent.Withdraw(ctx, id)
	if err != nil {
		return err
	}
	if !result.IsError || result.Intent == nil {
		return c.report(con, result)
	}
	// However the intent stands, it is the withdrawal that failed.
	con.note("nodgate: too late to withdraw: the status is %s; see %s show %s", inert.Text(string(result.Status())), self(), short(id))
	return exitFailed
}
