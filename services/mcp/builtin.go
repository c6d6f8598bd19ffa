package mcp

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/store/intents"
)

var (
	builtinNames  = []string{api.ToolAwait, api.ToolList, api.ToolPlan, api.ToolWithdraw}
	builtinLimits = arguments.Limits{Bytes: 1 << 10, Depth: 2, ArrayLength: 1}
)

// A builtin is a tool about the caller's own intents.
type builtin struct {
	tool   *sdk.Tool
	schema *arguments.Schema
	limits arguments.Limits
	run    func(*exchange, builtinArgs, sdk.Meta) (*toolResult, error)
}

type builtinArgs struct {
	ID     string        `json:"id"`
	Status intent.Status `json:"status"`
	Cursor string        `json:"cursor"`
	Title  string        `json:"title"`
	Steps  []planStep    `json:"steps"`
}

func (s *Server) newBuiltins() (map[string]*builtin, error) {
	const byID = `{"type":"object","required":["id"],"properties":{"id":{"type":"string","description":"The intent's ID."}}}`
	statuses, err := json.Marshal(intent.Statuses)
	if err != nil {
		return nil, err
	}
	builtins := map[string]*builtin{}
	for _, b := range []struct {
		name, description, input string
		readOnly                 bool
		run                      func(*exchange, builtinArgs, sdk.Meta) (*toolResult, error)
	}{
		{api.ToolAwait, "Wait a while for one of your calls or plans that needs approval, and get its result.", byID, true, s.await},
		{api.ToolWithdraw, "Take back one of your calls that has not started to run, or what is left of a plan.", byID, false, s.withdraw},
		{api.ToolPlan, planDescription, planInput, false, s.plan},
		{
			api.ToolList, "List your calls that need or needed approval, the open ones first. A step names its plan, and a call that an approver has changed names its successor.",
			fmt.Sprintf(`{"type":"object","properties":{"status":{"type":"string","enum":%s},"cursor":{"type":"string","description":"The next of an earlier result."}}}`, statuses),
			true, s.list,
		},
	} {
		schema, err := arguments.CompileSchema(jsontext.Value(b.input))
		if err != nil {
			return nil, err
		}
		builtins[b.name] = &builtin{schema: schema, limits: builtinLimits, run: b.run, tool: &sdk.Tool{
			Name: b.name, Description: b.description, InputSchema: schema.JSON(),
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: b.readOnly, DestructiveHint: new(false), IdempotentHint: true, OpenWorldHint: new(false)},
		}}
	}
	// Each step is held to its own tool's limits.
	most := int(s.Policy.Current().Limits.RequestBytes)
	builtins[api.ToolPlan].limits = arguments.Limits{Bytes: most, Depth: 100, ArrayLength: most}
	builtins[api.ToolPlan].tool.Annotations = &sdk.ToolAnnotations{DestructiveHint: new(true)}
	return builtins, nil
}

func (b *builtin) call(x *exchange, params *sdk.CallToolParamsRaw) (*toolResult, error) {
	// The tool would otherwise act on a request to do nothing.
	if dryRun := params.Meta[api.MetaDryRun]; dryRun != nil && dryRun != false {
		return nil, intent.Refuse(intent.CodeInvalid, "%s has no dry run. Leave out _meta[%q].", params.Name, api.MetaDryRun)
	}
	canonical, err := policy.Arguments(params.Arguments, b.schema, b.limits)
	if err != nil {
		return nil, err
	}
	var args builtinArgs
	if err := json.Unmarshal(canonical, &args); err != nil {
		return nil, err
	}
	return b.run(x, args, params.Meta)
}

// ref names an intent of the caller's tenant.
func (x *exchange) ref(text string) (intent.Ref, error) {
	id, ok := intent.ParseID(text)
	if !ok {
		return intent.Ref{}, intent.ErrNotFound
	}
	return intent.Ref{Tenant: x.caller.Tenant, ID: id}, nil
}

// owns keeps somebody else's intent from being told from none.
func (x *exchange) owns(in *intent.Intent) error {
	if !in.Caller.Is(x.caller) {
		return intent.ErrNotFound
	}
	return nil
}

// own applies step to one of the caller's intents, or to what an approver has made of it.
func (s *Server) own(x *exchange, text string, step intents.Step) (*intent.Intent, error) {
	ref, err := x.ref(text)
	if err != nil {
		return nil, err
	}
	in, err := s.Intents.Change(x.connection, ref, func(in *intent.Intent) (*intent.Event, error) {
		if err := x.owns(in); err != nil {
			return nil, err
		}
		return step(in)
	})
	if err != nil {
		return nil, err
	}
	latest, err := s.latest(x.connection, in)
	if err != nil || latest == in {
		return latest, err
	}
	return s.own(x, string(latest.ID), step)
}

func (s *Server) await(x *exchange, args builtinArgs, meta sdk.Meta) (*toolResult, error) {
	wait, err := holdFor(meta, x.patience(usualHold, meta))
	if err != nil {
		return nil, err
	}
	ref, err := x.ref(args.ID)
	if err != nil {
		return nil, err
	}
	read := s.getMaybeStale
	if wait <= 0 {
		read = s.Intents.Get
	}
	in, err := read(x.connection, ref)
	if err == nil {
		err = x.owns(in)
	}
	if err != nil {
		return nil, err
	}
	if in.Place != nil && in.Place.Plan == in.ID {
		defer s.attend(x, in)()
		return s.holdPlan(x, in.Ref(), wait, false)
	}
	return s.hold(x, in, wait, false), nil
}

func (s *Server) withdraw(x *exchange, args builtinArgs, _ sdk.Meta) (*toolResult, error) {
	in, err := s.own(x, args.ID, withdrawIfWaiting)
	if err != nil {
		return nil, err
	}
	if in.Place != nil {
		return s.withdrawPlan(x, intent.Ref{Tenant: x.caller.Tenant, ID: in.Place.Plan})
	}
	if in.Status != intent.Withdrawn {
		return s.about(in, failure(fmt.Sprintf("Too late to withdraw: the intent's status is %s. Call %s for its outcome.", in.Status, api.ToolAwait))), nil
	}
	s.deliver(x, in)
	return s.about(in, &toolResult{Content: say("Withdrawn. The call will not run.")}), nil
}

func (s *Server) list(x *exchange, args builtinArgs, _ sdk.Meta) (*toolResult, error) {
	page, err := s.View.List(x.connection, intents.Query{Viewer: x.caller, Own: true, Status: args.Status, Cursor: args.Cursor, Limit: 100}, nil)
	if err != nil {
		return nil, err
	}
	type row struct {
		api.Handle
		Tool        string        `json:"tool"`
		RequestedAt time.Time     `json:"requested_at"`
		Step        *api.PlanStep `json:"step,omitzero"`
		Amends      intent.ID     `json:"amends,omitempty"`
		Successor   intent.ID     `json:"successor,omitempty"`
	}
	list := struct {
		Intents []row  `json:"intents"`
		Next    string `json:"next,omitempty"`
	}{Next: page.Next}
	for _, in := range page.Intents {
		shown := api.NewIntent(in, x.caller, s.PublicURL)
		list.Intents = append(list.Intents, row{shown.Handle, shown.Tool, shown.RequestedAt, shown.Step, shown.Amends, shown.Successor})
	}
	data, err := json.Marshal(list)
	return structured(data), err
}
