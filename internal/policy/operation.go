package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/arguments"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/expr"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/route"
)

// A Backend is a configured backend.
type Backend struct {
	config.Backend
	Name string
	// Identity changes if calls would reach something else. Version changes with any setting.
	Identity, Version string

	Idempotent        bool
	Timeout, RetryFor time.Duration
}

func newBackend(name string, spec config.Backend) *Backend {
	if spec.MCP != nil {
		return newUpstream(name, spec)
	}
	api := spec.HTTP
	parts := []string{name, api.BaseURL, strconv.FormatBool(api.Idempotent)}
	// Headers count as written, so that rotating a secret voids nothing.
	for _, header := range slices.Sorted(maps.Keys(api.Headers)) {
		parts = append(parts, header, api.Headers[header].Template())
	}
	identity := intent.Hash(parts...)
	return &Backend{
		Backend: spec, Name: name, Identity: identity, Version: intent.Hash(identity, settings(spec)),
		Idempotent: api.Idempotent, Timeout: api.Timeout, RetryFor: api.RetryFor,
	}
}

// An Operation is one kind of request to a backend: a tool's call, its preview or a look-up.
type Operation struct {
	Backend *Backend
	Route   *route.Template
	// AnswerBytes bounds the answer that is kept.
	AnswerBytes int
	// ReadOnly is set if sending it twice does no harm.
	ReadOnly bool
}

// lookupBytes bounds the answer to a preview or look-up, of which little is kept.
const lookupBytes = 1 << 20

func (c compiler) lookup(spec config.Operation, backend *Backend, env *expr.Env, schema *arguments.Schema) *Operation {
	return &Operation{Backend: backend, Route: c.route(spec, env, schema, route.DropRest), AnswerBytes: lookupBytes, ReadOnly: true}
}

func (c compiler) route(spec config.Operation, env *expr.Env, schema *arguments.Schema, rest route.Rest) *route.Template {
	template, err := route.Parse(spec, env, rest)
	if err == nil {
		err = checkPlaceholders(template, schema)
	}
	if !c.at("request").ok(err) {
		return &route.Template{}
	}
	return template
}

func checkPlaceholders(template *route.Template, schema *arguments.Schema) error {
	for _, name := range template.Placeholders {
		if schema == nil {
			return fmt.Errorf("{%s} is not available here; use an expression such as {principal.subject}", name)
		}
		if !schema.Required(name) {
			return fmt.Errorf("{%s} needs an argument in every call; declare it in input and list it under required", name)
		}
		if types := schema.Types(name); slices.Contains(types, "object") || slices.Contains(types, "array") {
			return fmt.Errorf("{%s} cannot hold an object or array; make it a string, number or boolean", name)
		}
	}
	return nil
}
