package policy

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
	"github.com/nodgate/nodgate/internal/policy/route"
)

// A Tool is a configured tool, ready for use.
type Tool struct {
	Name string
	// Names lists all that it has had, oldest first. Name is the last.
	Names       []string
	Description string
	Schema      *arguments.Schema
	// Listed and Input are the description and the schema that clients get.
	Listed string
	Input  jsontext.Value
	Hints  Hints
	// Unlisted is set if MCP clients are not shown the tool.
	Unlisted bool
	// Output is nil unless the tool declares the schema of its results.
	Output *Output
	// Advertised is an upstream's tool as clients are to see it, and Offers
	// the definitions that it rests on. Both are nil for a tool defined here.
	Advertised jsontext.Value
	Offers     []*catalog.Offer
	// Spec is the tool's policy as it was written.
	Spec config.ToolPolicy

	Call *Operation
	// Preview and Reconcile are nil if the tool has none.
	Preview   *Preview
	Reconcile *Reconcile
	// Rate is the limit that Spec.RateLimit names, if it names one.
	Rate config.RateLimit

	// Definition changes with whatever changes the meaning of a call, and voids the decisions made before.
	Definition string
	// Version changes with any of the tool's settings.
	Version string
	// Text is the policy that Version names.
	Text string

	// args is the shape of the arguments in expressions.
	args    arguments.Shape
	audited fields.Set
	panel   panel
	rules   []rule
	// amend is nil if nothing can be.
	amend   *amend
	summary *expr.Template
	budgets []budget
	unique  *expr.Expr
	// conditions compiles those of allowances.
	conditions *expr.Env
}

// Hints are what a tool tells clients about itself.
type Hints struct{ ReadOnly, Destructive, Idempotent bool }

func (c compiler) tool(name string, spec config.Tool, backend *Backend) *Tool {
	t := &Tool{Name: name, Names: namesOf(name, spec.Was, ""), Description: spec.Description, Unlisted: spec.Unlisted, Spec: spec.ToolPolicy}
	var err error
	if t.Schema, err = arguments.CompileSchema(spec.Input); !c.at("input").ok(err) {
		if _, err = route.Parse(config.Operation{Request: spec.Request}, expr.NewEnv(), route.Rest{}); !spec.Permit {
			c.routed(err)
		}
		return t
	}
	t.args = t.Schema.Shape()
	t.Call = c.call(t, spec, backend)
	t.Hints = hints(or(t.Call.Route, route.Template{}).Method, spec.Annotations)
	t.Call.ReadOnly = t.Hints.ReadOnly && !t.Gated()
	c.govern(t, intent.Hash(spec.Description, settings(spec.Operation), string(spec.Input), settings(spec.Unsent), settings(spec.Result)))
	return t
}

// govern compiles the policy of a tool whose schema and call are set. does is a hash of what the call does.
func (c compiler) govern(t *Tool, does string) {
	spec := t.Spec
	t.Listed, t.Input = t.Description, t.Schema.JSON()
	t.Rate = c.cfg.RateLimits[spec.RateLimit]
	t.Definition = intent.Hash(t.Name, does, t.Call.Backend.Identity, previewSettings(spec.Preview), spec.Summary)[:32]
	t.Text = t.text()
	t.Version = intent.PolicyVersion(t.Text)
	t.audited = c.at("audit_fields").fields(spec.AuditFields)
	if !t.Gated() {
		return
	}
	plain, previewed := expr.NewEnv(t.callShapes()), t.previewed()
	if spec.Preview != nil {
		t.Preview = c.at("preview").preview(t, plain)
	}
	c.at("approval").approval(t, previewed)
	t.budgets = c.at("budgets").budgets(t, previewed)
	if spec.Unique != nil {
		t.unique = c.at("unique", "key").expr(plain, spec.Unique.Key, expr.Scalar)
	}
	if spec.Summary != "" {
		var err error
		t.summary, err = previewed.Template(spec.Summary)
		c.at("summary").ok(err)
	}
	if spec.Reconcile != nil {
		t.Reconcile = c.at("reconcile").reconcile(t)
	}
}

func (t *Tool) callShapes() expr.Shapes {
	return expr.Shapes{"args": t.args, "caller": principal}
}

// hints follow from the method, unless the configuration says otherwise. A
// backend that honours idempotency keys does not make a tool idempotent: each intent has its own key.
func hints(method string, set config.Annotations) Hints {
	readOnly := or(set.ReadOnly, method == http.MethodGet)
	return Hints{
		ReadOnly:    readOnly,
		Destructive: or(set.Destructive, !readOnly),
		Idempotent:  or(set.Idempotent, readOnly || method == http.MethodPut || method == http.MethodDelete),
	}
}

func or[T any](set *T, otherwise T) T {
	if set != nil {
		return *set
	}
	return otherwise
}

// Permit reports whether the tool has no backend, so that its caller acts.
func (t *Tool) Permit() bool { return t.Call.Backend.Permits }

// Gated reports whether calls become intents.
func (t *Tool) Gated() bool { return t.Spec.Approval != nil }

// Allows reports whether the caller holds every role that the tool requires.
func (t *Tool) Allows(caller intent.Principal) bool { return caller.Has(t.Spec.Roles...) }

// Admit checks a call and returns it with canonical arguments. Any error is a Refusal.
func (t *Tool) Admit(caller intent.Principal, raw []byte) (intent.Call, error) {
	if !t.Gated() || !t.Spec.Approval.RequireReason || !t.Allows(caller) {
		return t.Readmit(intent.Call{Caller: caller, Arguments: raw})
	}
	rest, why, err := t.takeWhy(raw)
	if err != nil {
		return intent.Call{}, err
	}
	return t.Readmit(intent.Call{Caller: caller, Arguments: rest, Why: why})
}

func (t *Tool) limits() arguments.Limits {
	return arguments.Limits{Bytes: int(t.Spec.Limits.ArgumentBytes), Depth: t.Spec.Limits.Depth, ArrayLength: t.Spec.Limits.ArrayLength}
}

// Readmit is Admit for a call whose arguments no longer hold the agent's reason.
func (t *Tool) Readmit(call intent.Call) (intent.Call, error) {
	call, err := t.Check(call)
	if err == nil && !t.ReadsPreview() {
		err = t.Sendable(call)
	}
	if err != nil {
		return intent.Call{}, err
	}
	return call, nil
}

// Check is Readmit for an executor, which finds out whether a request can be made of the call by making it.
func (t *Tool) Check(call intent.Call) (intent.Call, error) {
	caller := call.Caller
	if !t.Allows(caller) {
		return intent.Call{}, intent.Refuse(intent.CodeMissingRole, "Calling %s takes the roles %s.", t.Name, strings.Join(t.Spec.Roles, " and "))
	}
	if t.Gated() && t.Spec.Approval.RequireUser && caller.Kind == intent.App {
		return intent.Call{}, intent.Refuse(intent.CodeNeedsUser, "%s can only be called on behalf of a person, and this token names none.", t.Name)
	}
	args, err := Arguments(call.Arguments, t.Schema, t.limits())
	if err != nil {
		return intent.Call{}, err
	}
	return intent.Call{Caller: caller, Tool: t.Name, Definition: t.Definition, Arguments: args, Why: call.Why, Account: call.Account}, nil
}

// Arguments returns raw in canonical form if it fits the limits and the schema. Any error is a Refusal.
func Arguments(raw []byte, schema *arguments.Schema, limits arguments.Limits) (jsontext.Value, error) {
	args, err := arguments.Canonical(raw, limits)
	if err == nil {
		err = schema.Validate(args)
	}
	if err != nil {
		return nil, invalid(err)
	}
	return args, nil
}

func invalid(err error) *intent.Refusal {
	code := intent.CodeInvalid
	if wrong, ok := errors.AsType[*arguments.Error](err); ok && wrong.Limit {
		code = intent.CodeTooLarge
	}
	return intent.Refuse(code, "Invalid arguments: %v.", err)
}
