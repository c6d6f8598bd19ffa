package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/trial"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

type explainCmd struct {
	Tool string `arg:"" help:"The tool."`
	callArguments
	Config  string            `short:"c" env:"NODGATE_CONFIG" placeholder:"FILE" help:"Answer from this file. By default the gateway answers if there is a token, and else nodgate.yaml."`
	As      string            `placeholder:"SUBJECT" help:"From a file: the caller's subject; requester by default."`
	Roles   []string          `placeholder:"ROLE" help:"From a file: the caller's roles; the tool's by default."`
	Tenant  string            `help:"From a file: the caller's tenant."`
	Client  string            `help:"From a file: the caller's client."`
	Name    string            `help:"From a file: the caller's name."`
	Email   string            `help:"From a file: the caller's email address."`
	Claims  map[string]string `placeholder:"NAME=TEXT" help:"From a file: the caller's claims."`
	App     bool              `help:"From a file: the caller acts for nobody."`
	Preview string            `placeholder:"JSON" help:"From a file: what the backend would answer to the tool's preview."`
	At      string            `placeholder:"TIME" help:"From a file: when the call is made, in RFC 3339 or as a date in UTC; now by default."`
	remote
}

func (c *explainCmd) offline() bool {
	return c.Token == "" && !c.onlyPersonal() || c.Config+c.As+c.Tenant+c.Client+c.Name+c.Email+c.Preview+c.At != "" || c.Claims != nil || c.Roles != nil || c.App
}

func (c *explainCmd) Run(ctx context.Context, con *console, arguments jsontext.Value) error {
	if !c.offline() {
		agent, err := c.ProvideAgent(ctx)
		if err != nil {
			return err
		}
		defer agent.Close()
		return c.dryRun(ctx, con, agent, c.Tool, arguments)
	}
	call, err := c.asCase(arguments)
	if err != nil {
		return err
	}
	bench, err := loadBench(cmp.Or(c.Config, "nodgate.yaml"))
	if err != nil {
		return err
	}
	result, err := bench.Try(call)
	if mistake, ok := errors.AsType[trial.Mistake](err); ok && (mistake.Key == "at" || mistake.Key == "preview") {
		return fmt.Errorf("--%s: %w", mistake.Key, err)
	} else if err != nil {
		return err
	}
	if result.Blind {
		con.note("%s has a preview. If its summary, rules or request use that, give the backend's answer with --preview.", inert.Text(result.Tool))
	}
	return c.verdict(con, result.Verdict)
}

func (c *explainCmd) asCase(arguments jsontext.Value) (config.Case, error) {
	call := config.Case{Tool: c.Tool, Arguments: arguments, At: c.At, Caller: config.Caller{
		Subject: c.As, Roles: c.Roles, Tenant: c.Tenant, Client: c.Client, Name: c.Name, Email: c.Email,
	}}
	call.Caller.Claims, _ = json.Marshal(c.Claims) // What is not text gives no claims.
	if c.App {
		call.Caller.Kind = string(intent.App)
	}
	if c.Preview != "" {
		if call.Preview = jsontext.Value(c.Preview); !call.Preview.IsValid() {
			return call, errors.New(`--preview is not valid JSON; write the backend's answer in single quotes, such as '{"status":"open"}'`)
		}
	}
	return call, nil
}

// dryRun reports the gateway's verdict on a call.
func (r remote) dryRun(ctx context.Context, con *console, agent *client.Agent, tool string, arguments jsontext.Value) error {
	result, err := agent.Call(ctx, client.Call{Tool: tool, Arguments: arguments, DryRun: true})
	if err != nil {
		return err
	}
	if result.Verdict == nil {
		return r.report(con, result)
	}
	return r.verdict(con, *result.Verdict)
}

func (r remote) verdict(con *console, v api.Verdict) error {
	if err := r.answer(con, v, "%s", view.Verdict(v)); err != nil || v.Refusal == nil {
		return err
	}
	return exitFailed
}
