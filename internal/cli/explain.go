package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor"
)

type explainCmd struct {
	Tool      string            `arg:"" help:"The tool."`
	Arguments string            `arg:"" optional:"" default:"{}" help:"A JSON object, or - to read it from standard input."`
	Config    string            `short:"c" env:"NODGATE_CONFIG" placeholder:"FILE" help:"Answer from this file. By default the gateway answers if there is a token, and else nodgate.yaml."`
	As        string            `placeholder:"SUBJECT" help:"From a file: the caller's subject."`
	Roles     []string          `placeholder:"ROLE" help:"From a file: the caller's roles; the tool's by default."`
	Tenant    string            `help:"From a file: the caller's tenant."`
	Client    string            `help:"From a file: the caller's client."`
	Name      string            `help:"From a file: the caller's name."`
	Email     string            `help:"From a file: the caller's email address."`
	Claims    map[string]string `placeholder:"NAME=TEXT" help:"From a file: the caller's claims."`
	App       bool              `help:"From a file: the caller acts for nobody."`
	Preview   string            `placeholder:"JSON" help:"From a file: what the backend would answer to the tool's preview."`
	remote
}

func (c *explainCmd) offline() bool {
	return c.Token == "" && !c.onlyPersonal() || c.Config+c.As+c.Tenant+c.Client+c.Name+c.Email+c.Preview != "" || c.Claims != nil || c.Roles != nil || c.App
}

func (c *explainCmd) Run(ctx context.Context, con *console) error {
	arguments, err := readArguments(ctx, con, c.Arguments)
	if err != nil {
		return err
	}
	if !c.offline() {
		return c.withAgent(ctx, func(_ *client.Client, agent *client.Agent) error {
			return c.dryRun(ctx, con, agent, c.Tool, arguments)
		})
	}
	tool, err := c.tool()
	if err != nil {
		return err
	}
	request, err := c.assess(con, tool, arguments)
	refusal := intent.AsRefusal(err)
	if refusal == nil && err != nil {
		return err
	}
	verdict := api.NewVerdict(request, tool.Gated(), refusal)
	// A call that was not admitted has no definition, and no request.
	if request.Definition != "" && tool.Call.Backend.HTTP != nil {
		if verdict.Request, err = executor.Describe(tool, request.Call); err != nil {
			return err
		}
	}
	return c.verdict(con, verdict)
}

func (c *explainCmd) tool() (*policy.Tool, error) {
	cfg, err := policy.Load(cmp.Or(c.Config, "nodgate.yaml"))
	if err != nil {
		return nil, err
	}
	compiled, err := policy.Compile(cfg)
	if err != nil {
		return nil, err
	}
	if tool := compiled.Tool(c.Tool); tool != nil {
		return tool, nil
	}
	var names []string
	for _, tool := range compiled.Tools() {
		names = append(names, tool.Name)
	}
	return nil, fmt.Errorf("the file has no tool %q; it has: %s", c.Tool, strings.Join(names, ", "))
}

func (c *explainCmd) caller(tool *policy.Tool) intent.Principal {
	caller := intent.Principal{
		Tenant: identity.CanonicalID(c.Tenant), Subject: identity.CanonicalID(cmp.Or(c.As, "requester")),
		Client: identity.CanonicalID(c.Client), Kind: intent.Agent, Name: c.Name, Email: c.Email,
	}
	caller.Claims, _ = json.Marshal(c.Claims) // What is not text gives no claims.
	for _, role := range c.Roles {
		caller.Roles = append(caller.Roles, strings.TrimSpace(role))
	}
	if c.Roles == nil {
		caller.Roles = tool.Spec.Roles
	}
	if c.App {
		caller.Kind = intent.App
	}
	return caller
}

// assess is the gateway's dry run, less what takes its state: halts, rate limits and what budgets hold.
func (c *explainCmd) assess(con *console, tool *policy.Tool, arguments jsontext.Value) (request intent.Request, err error) {
	if request.Call, err = tool.Admit(c.caller(tool), arguments); err != nil {
		return intent.Request{Call: intent.Call{Tool: tool.Name, Arguments: arguments}}, err
	}
	switch answer := jsontext.Value(c.Preview); {
	case c.Preview == "" && tool.Preview != nil:
		con.note("%s has a preview. If its summary or rules use that, give the backend's answer with --preview.", tool.Name)
	case c.Preview == "":
	case tool.Preview == nil:
		return request, fmt.Errorf("%s has no preview; leave out --preview", tool.Name)
	case !answer.IsValid():
		return request, errors.New(`--preview is not valid JSON; write the backend's answer in single quotes, such as '{"status":"open"}'`)
	default:
		sight, err := tool.Preview.Read(policy.Scope(request.Call, ""), intent.Outcome{Status: intent.Succeeded, Result: intent.Result{JSON: answer}})
		if err != nil {
			return request, err
		}
		request.Preview, request.Shown = sight.Bound, sight.Shown
	}
	if !tool.Gated() {
		return request, nil
	}
	request.Summary = tool.Summarize(request.Call)
	if request.Terms, err = tool.Terms(&request, time.Now(), time.Now()); err != nil {
		return request, err
	}
	return request, tool.FitsEmptyBudgets(request.Call)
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
