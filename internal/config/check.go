package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

var (
	toolName   = regexp.MustCompile(`^[\w.-]{1,128}$`)
	plainName  = regexp.MustCompile(`^[\w-]+$`)
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	ownHeader  = regexp.MustCompile(`(?i)^(Host|Content-Length|Content-Type|Transfer-Encoding|Idempotency-Key|Nodgate-.*)$`)

	computedRole = regexp.MustCompile(`\{[^}]*\b(args|preview|caller)\.`)

	builtInTools = []string{"await_intent", "withdraw_intent", "list_intents", "plan_intents"}
)

// check applies the rules and defaults that tags cannot state. It also runs
// on a file that decoded in part, so that all problems show at once. Messages
// do not quote values, since those may have come from variables.
func (d *decoder) check(c *Config) {
	d.checkAddresses(c)
	d.checkIssuers(c.Issuers)
	d.checkMetrics(c.Metrics)
	d.checkCheckpoints(c.Checkpoints)
	d.checkChat(c)
	d.checkSignIn(c)
	d.checkNamedBudgets(c)

	if !d.written(keyPath{"limits", "argument_bytes"}) {
		c.Limits.ArgumentBytes = min(c.Limits.ArgumentBytes, c.Limits.RequestBytes)
	}
	d.checkArgumentBytes(c, c.Limits.ToolLimits, keyPath{"limits"})

	for name, backend := range c.Backends {
		at := keyPath{"backends", name}
		if backend.HTTP != nil {
			d.checkHTTP(backend.HTTP, at.to("http"))
		}
		d.checkSpelling("backend", name, at)
	}
	for name, tool := range c.Tools {
		at := keyPath{"tools", name}
		d.checkTool(c, name, &tool, at)
		c.Tools[name] = tool
	}
	d.checkUpstreams(c)
	d.checkAccounts(c)
	if c.Directory != nil {
		checkReference(d, c.Directory.Backend, keyPath{"directory", "backend"}, "backend", "backends", c.Backends)
	}
}

// inherit copies from parent each key that the file does not set at that path.
func inherit[Section any](d *decoder, section *Section, parent Section, at keyPath) {
	for key, field := range keysOf(reflect.TypeFor[Section]()) {
		if !d.written(at.to(key)) {
			reflect.ValueOf(section).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(parent).FieldByIndex(field.Index))
		}
	}
}

func (d *decoder) checkSpelling(kind, name string, at keyPath) {
	if !plainName.MatchString(name) {
		d.fail(at, "is not a valid %s name; use only letters, digits, _ and -", kind)
	}
}

func (d *decoder) checkSecureURL(text string, at keyPath) {
	_, err := endpoint.ParseSecureURL(text)
	d.ok(at, err)
}

func (d *decoder) checkArgumentBytes(c *Config, limits ToolLimits, at keyPath) {
	at = at.to("argument_bytes")
	if d.written(at) && d.sound(keyPath{"limits", "request_bytes"}) && limits.ArgumentBytes > c.Limits.RequestBytes {
		d.fail(at, "is more than a request may hold; lower it, or raise limits.request_bytes")
	}
}

func (d *decoder) checkHTTP(backend *endpoint.HTTPBackend, at keyPath) {
	_, err := endpoint.ParseWebURL(backend.BaseURL)
	d.ok(at.to("base_url"), err)
	backend.BaseURL = strings.TrimRight(backend.BaseURL, "/")
	d.checkHeaders(backend.Headers, at)
	d.checkCredentials(backend, at)
}

func (d *decoder) checkHeaders(headers map[string]endpoint.Secret, at keyPath) {
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch other, repeated := spellings[strings.ToLower(name)]; {
		case !headerName.MatchString(name):
			d.fail(at.to("headers", name), "is not a valid header name; use letters, digits and -")
		case ownHeader.MatchString(name):
			d.fail(at.to("headers", name), "is a header that nodgate sets itself; remove it")
		case repeated:
			d.fail(at.to("headers", name), "is the same header as %s; keep one of them", other)
		}
		spellings[strings.ToLower(name)] = name
	}
}

// checkReference requires the key at a path to name an entry of a top-level section.
func checkReference[Entry any](d *decoder, name string, at keyPath, kind, section string, entries map[string]Entry) {
	if _, known := entries[name]; known || !d.sound(at) || !d.sound(keyPath{section}) {
		return
	}
	written, _ := d.root.find(at)
	fix := "define it under " + section
	if len(entries) > 0 {
		fix = suggest(name, slices.Sorted(maps.Keys(entries)))
	}
	d.fail(at, "unknown %s %.60q; %s", kind, written.Value, fix)
}

func (d *decoder) checkToolPolicy(c *Config, p *ToolPolicy, at keyPath) {
	inherit(d, &p.Limits, c.Limits.ToolLimits, at.to("limits"))
	if slices.ContainsFunc(p.Roles, computedRole.MatchString) {
		d.fail(at.to("roles"), "cannot be computed from a call, since they say who is shown the tool; refuse callers with a rule on caller.roles")
	}
	d.checkArgumentBytes(c, p.Limits, at.to("limits"))
	d.checkBudgets(c, p.Budgets, at.to("budgets"))
	if p.Preview != nil {
		for _, path := range p.Preview.Optional {
			if !slices.Contains(p.Preview.Fields, path) {
				d.fail(at.to("preview", "optional"), "has %.60q, which is not bound; list it under fields too, spelt the same way", path)
			}
		}
		d.checkAbsent(p.Preview.Absent, at.to("preview", "absent"))
	}
	if p.Reconcile != nil {
		d.checkAbsent(p.Reconcile.Absent, at.to("reconcile", "absent"))
	}
	if p.RateLimit != "" {
		checkReference(d, p.RateLimit, at.to("rate_limit"), "rate limit", "rate_limits", c.RateLimits)
	}
	if p.Approval != nil {
		d.checkApproval(c, p.Approval, at.to("approval"))
	} else if d.sound(at.to("approval")) {
		d.forbid(at, "applies only to intents; gate the tool, with quorum: 0 if it needs no person", "summary", "preview", "budgets", "unique", "reconcile", "poll")
	}
}

func (d *decoder) checkTool(c *Config, name string, tool *Tool, at keyPath) {
	if d.written(at.to("permit")) {
		d.checkPermit(tool, at)
	} else {
		checkReference(d, tool.Backend, at.to("backend"), "backend", "backends", c.Backends)
	}
	d.checkToolPolicy(c, &tool.ToolPolicy, at)
	d.checkSensitive(tool, at)
	d.checkWas(tool.Was, "", at.to("was"))
	d.ok(at, CheckToolName(name))
}

func (d *decoder) checkPermit(tool *Tool, at keyPath) {
	if !tool.Permit {
		d.fail(at.to("permit"), "can only be true; remove it, and give backend and request")
	}
	if tool.Approval == nil {
		d.fail(at.to("approval"), "cannot be none for a permit, which is only its approval; write quorum: 0 for one that needs no person")
	}
	d.forbid(at, "needs a backend, and a permit has none; remove it",
		"encoding", "content_type", "styles", "query", "headers", "body", "outcome", "unsent", "result", "preview", "poll", "reconcile")
}
