package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
	"github.com/nodgate/nodgate/internal/policy/route"
)

// A Backend is a configured backend.
type Backend struct {
	config.Backend
	Name string
	// Permits is set for what stands in for the backend of a permit.
	Permits bool
	// Identity changes if calls would reach something else. Version changes with any setting.
	Identity, Version string
	// Realm changes if a caller's account would be at something else, or go to something else. It is empty without as_caller.
	Realm string

	Idempotent        bool
	Timeout, RetryFor time.Duration
}

// permits is idempotent, since giving a permission twice sends nothing twice.
var permits = &Backend{
	Backend: config.Backend{Concurrency: 256, Breaker: endpoint.Breaker{Failures: 1}},
	Permits: true, Identity: "permit", Version: "permit", Idempotent: true, RetryFor: time.Minute,
}

func newBackend(name string, spec config.Backend) *Backend {
	b := &Backend{Backend: spec, Name: name, Realm: realm(spec)}
	if server := spec.MCP; server != nil {
		parts := []string{name, server.URL, settings(server.Command)}
		if server.PerProject {
			parts = append(parts, "per project")
		}
		b.Identity = hashWith(b.inRealm(parts), server.Env, server.Headers)
		b.Version, b.Timeout, b.RetryFor = intent.Hash(b.Identity, settings(spec)), server.Timeout, upstreamRetry
		return b
	}
	api := spec.HTTP
	parts := []string{name, api.BaseURL, strconv.FormatBool(api.Idempotent), api.IdempotencyHeader, settings(api.OAuth), settings(api.Azure), settings(api.TLS)}
	if api.TokenHeader != "" {
		parts = append(parts, "token in "+api.TokenHeader)
	}
	b.Identity = hashWith(b.inRealm(parts), api.Headers)
	b.Version = intent.Hash(b.Identity, settings(spec), or(api.OAuth, endpoint.OAuth{}).ClientSecret.Template())
	b.Idempotent, b.Timeout, b.RetryFor = api.Idempotent, api.Timeout, api.RetryFor
	return b
}

// hashWith counts secrets as written, so that rotating one voids nothing.
func hashWith(parts []string, secrets ...map[string]endpoint.Secret) string {
	for _, named := range secrets {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			parts = append(parts, name, named[name].Template())
		}
	}
	return intent.Hash(parts...)
}

// An Operation is one kind of request to a backend: a tool's call, its preview or a look-up.
type Operation struct {
	Backend *Backend
	Route   *route.Template
	// Remote takes the place of Route at an upstream. A permit has neither.
	Remote *Remote
	// Poll is set for a call that the backend may make a job of.
	Poll *Poll
	// AnswerBytes bounds the answer that is kept.
	AnswerBytes int
	// BinaryBytes, if larger, takes its place for an answer that is not text.
	BinaryBytes int
	// ReadOnly is set if sending it twice does no harm.
	ReadOnly bool
	// Fields is nil if the whole answer is kept.
	Fields fields.Set

	outcome []outcomeRule
	graphQL bool
}

// lookupBytes bounds the answer to a preview or look-up, of which little is kept.
const lookupBytes = 1 << 20

func (c compiler) lookup(spec config.Operation, backend *Backend, env *expr.Env, schema *arguments.Schema) *Operation {
	op := c.operation(spec, backend, env, schema, route.Rest{})
	op.AnswerBytes, op.ReadOnly = lookupBytes, true
	return op
}

// call compiles a tool's own request.
func (c compiler) call(t *Tool, spec config.Tool, backend *Backend) *Operation {
	if spec.Permit {
		return &Operation{Backend: permits}
	}
	env := expr.NewEnv(t.callShapes())
	if t.Gated() {
		env = t.previewed().With(intentShapes, approverShapes)
	}
	op := c.operation(spec.Operation, backend, env, t.Schema, route.Rest{Send: true, Except: spec.Unsent})
	op.AnswerBytes = int(spec.Limits.ResultBytes)
	// The default spares a model's context, of which a file takes little. A gated call's answer cannot be had a second time.
	if !c.cfg.Sets("limits", "result_bytes") && !c.cfg.Sets("tools", t.Name, "limits", "result_bytes") {
		op.BinaryBytes = config.UpstreamResultBytes
	}
	if op.Route.Method != "" {
		c.checkArguments(op.Route, t.Schema, spec)
	}
	op.Fields, t.Output = c.result(spec)
	if spec.Poll != nil && t.Gated() {
		op.Poll = c.at("poll").poll(t, op)
	}
	return op
}

func (c compiler) operation(spec config.Operation, backend *Backend, env *expr.Env, schema *arguments.Schema, rest route.Rest) *Operation {
	op := &Operation{Backend: backend, Route: &route.Template{}}
	template, err := route.Parse(spec, env, rest)
	if !c.routed(err) || !c.at("request").ok(checkPlaceholders(template, schema)) {
		return op
	}
	op.Route = template
	if backend.HTTP != nil {
		for _, name := range template.HeaderNames() {
			c.at("headers", name).ok(config.CheckRequestHeader(backend.HTTP, name))
		}
		op.graphQL = template.GraphQL(backend.HTTP.BaseURL)
	}
	op.outcome = c.outcome(spec.Outcome, env.With(responseShapes), op.graphQL)
	return op
}

// routed records a template's error at the key that has it.
func (c compiler) routed(err error) bool {
	if placed, ok := errors.AsType[*route.Error](err); ok {
		return c.at(placed.At...).ok(placed.Err)
	}
	return c.at("request").ok(err)
}

// checkArguments makes sure that what approvers see is what the request is made from.
func (c compiler) checkArguments(template *route.Template, schema *arguments.Schema, spec config.Tool) {
	shape := schema.Shape()
	for _, name := range spec.Unsent {
		if _, declared := shape.Fields[name]; !declared && shape.Fields != nil {
			c.at("unsent").ok(fmt.Errorf("%q is not an argument; declare it in input, or remove it", name))
		} else if template.Reads("args", name) {
			c.at("unsent").ok(fmt.Errorf("the request uses %s; remove it from one of the two", name))
		}
	}
	if ignored := template.Ignores(shape); len(ignored) > 0 {
		c.at("body").ok(fmt.Errorf("approvers would see %s, which the request ignores; place it, remove it from input, or list it under unsent", strings.Join(ignored, ", ")))
	}
	if template.Reads("caller", "roles") {
		c.at("request").ok(errors.New("uses caller.roles, which a decision does not bind; use the caller's tenant, subject, client or kind"))
	}
}

func checkPlaceholders(template *route.Template, schema *arguments.Schema) error {
	for _, name := range template.Needs {
		if !schema.Required(name) {
			return fmt.Errorf("args.%s may be absent; write args.?%[1]s to leave it out then, or list it under required", name)
		}
	}
	for _, name := range template.Placeholders {
		if schema == nil {
			return fmt.Errorf("{%s} is not available here; use an expression such as {principal.subject}", name)
		}
		if !schema.Required(name) {
			return fmt.Errorf("{%s} needs an argument in every call; declare it in input and list it under required", name)
		}
		if schema.Nests(name) {
			return fmt.Errorf("{%s} cannot hold an object or array; make it a string, number or boolean", name)
		}
	}
	return nil
}
