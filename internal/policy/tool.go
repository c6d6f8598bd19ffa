package policy

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/nodgate/nodgate/internal/arguments"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/route"
)

// A Tool is a configured tool, ready for use.
type Tool struct {
	config.Tool
	Name   string
	Target config.Backend
	Schema *arguments.Schema
	Route  *route.Template
	// Definition changes with whatever changes the meaning of a call, and voids the decisions made before.
	Definition string
	// Version changes with any of the tool's settings.
	Version string
}

func compileTool(cfg *config.Config, name string) (*Tool, error) {
	t := &Tool{Tool: cfg.Tools[name], Name: name, Target: cfg.Backends[cfg.Tools[name].Backend]}
	var schemaErr, routeErr error
	t.Schema, schemaErr = arguments.CompileSchema(t.Input)
	t.Route, routeErr = route.Parse(t.Request, t.Encoding)
	if schemaErr == nil && routeErr == nil {
		routeErr = checkPlaceholders(t.Route, t.Schema)
	}
	if err := errors.Join(cfg.Problem(schemaErr, "tools", name, "input"), cfg.Problem(routeErr, "tools", name, "request")); err != nil {
		return nil, err
	}
	t.Definition = t.define()
	settings, err := json.Marshal(t.Tool, json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
	t.Version = intent.Hash(t.Definition, string(settings))[:16]
	return t, err
}

func checkPlaceholders(template *route.Template, schema *arguments.Schema) error {
	for _, name := range template.Placeholders {
		if !schema.Required(name) {
			return fmt.Errorf("{%s} needs an argument in every call; declare it in input and list it under required", name)
		}
		if types := schema.Types(name); slices.Contains(types, "object") || slices.Contains(types, "array") {
			return fmt.Errorf("{%s} cannot hold an object or array; make it a string, number or boolean", name)
		}
	}
	return nil
}

// define covers headers as written, so that rotating a secret voids nothing.
func (t *Tool) define() string {
	backend := t.Target.HTTP
	parts := []string{
		t.Name, t.Description, t.Request, string(t.Encoding), string(t.Input),
		t.Backend, backend.BaseURL, strconv.FormatBool(backend.Idempotent),
	}
	for _, name := range slices.Sorted(maps.Keys(backend.Headers)) {
		parts = append(parts, name, backend.Headers[name].Template())
	}
	return intent.Hash(parts...)[:32]
}

// Gated reports whether calls become intents.
func (t *Tool) Gated() bool { return t.Approval != nil }

// Allows reports whether the caller holds every role that the tool requires.
func (t *Tool) Allows(caller intent.Principal) bool { return caller.Has(t.Roles...) }

// Admit checks a call and returns it with canonical arguments. Any error is a Refusal.
func (t *Tool) Admit(caller intent.Principal, raw []byte) (intent.Call, error) {
	if !t.Allows(caller) {
		return intent.Call{}, intent.Refuse(intent.CodeMissingRole, "Calling %s takes the roles %s.", t.Name, strings.Join(t.Roles, " and "))
	}
	args, err := Arguments(raw, t.Schema, t.Limits)
	if err != nil {
		return intent.Call{}, err
	}
	if _, err := t.Route.Build(args); err != nil {
		return intent.Call{}, intent.Refuse(intent.CodeInvalid, "Invalid arguments: %v.", err)
	}
	return intent.Call{Caller: caller, Tool: t.Name, Definition: t.Definition, Arguments: args}, nil
}

// Arguments returns raw in canonical form if it fits the limits and the schema. Any error is a Refusal.
func Arguments(raw []byte, schema *arguments.Schema, limits config.ToolLimits) (jsontext.Value, error) {
	args, err := arguments.Canonical(raw, arguments.Limits{Bytes: int(limits.ArgumentBytes), Depth: limits.Depth, ArrayLength: limits.ArrayLength})
	if err == nil {
		err = schema.Validate(args)
	}
	if err == nil {
		return args, nil
	}
	code := intent.CodeInvalid
	if invalid, ok := errors.AsType[*arguments.Error](err); ok && invalid.Limit {
		code = intent.CodeTooLarge
	}
	return nil, intent.Refuse(code, "Invalid arguments: %v.", err)
}

// Terms returns whose approval a call of a gated tool needs. A call that
// repeats a recent one always needs somebody's.
func (t *Tool) Terms(repeated bool) intent.Terms {
	a := t.Approval
	terms := intent.Terms{
		Roles: a.Roles, Quorum: a.Quorum, AllowSelf: a.AllowSelf,
		DecideWithin: a.DecideWithin, RunWithin: a.RunWithin, Policy: t.Version,
	}
	if repeated {
		terms.Quorum = max(terms.Quorum, 1)
	}
	return terms
}

// Hints are what a tool tells clients about itself.
type Hints struct{ ReadOnly, Destructive, Idempotent bool }

// Hints follow from the method, unless the configuration says otherwise. A
// backend that honours idempotency keys does not make a tool idempotent: each intent has its own key.
func (t *Tool) Hints() Hints {
	or := func(set *bool, otherwise bool) bool {
		if set != nil {
			return *set
		}
		return otherwise
	}
	method := t.Route.Method
	readOnly := or(t.Annotations.ReadOnly, method == http.MethodGet)
	return Hints{
		ReadOnly:    readOnly,
		Destructive: or(t.Annotations.Destructive, !readOnly),
		Idempotent:  or(t.Annotations.Idempotent, readOnly || method == http.MethodPut || method == http.MethodDelete),
	}
}
