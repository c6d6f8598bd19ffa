// Package doctor checks a deployment from where it is run, and says how to fix
// what is wrong. It writes nothing but an empty note, so it can run beside a gateway.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// A Result is how a check came out.
type Result string

// The results. Unchecked means that it cannot be told from here.
const (
	OK        Result = "ok"
	Unchecked Result = "unchecked"
	Warning   Result = "warning"
	Failed    Result = "failed"
)

// A Finding is one check. It never holds a secret.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
	// Claim is the part of a token that is at fault.
	Claim string `json:"claim,omitempty"`
}

// Options say what to examine.
type Options struct {
	// File is the configuration's path.
	File string
	// Services is nil for all of them.
	Services []gateway.Service
	// Token, if set, is judged as the gateway would judge it.
	Token string
	// Monitors are NATS monitoring URLs, and SystemCredentials a file for the system account. Both are optional.
	Monitors          []string
	SystemCredentials string
}

const timeout = 15 * time.Second

// An exam is one group of checks.
type exam struct {
	Options
	cfg      *config.Config
	findings []Finding
}

func (e *exam) report(check string, result Result, fix, format string, args ...any) {
	e.findings = append(e.findings, Finding{Check: check, Result: result, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

func (e *exam) ok(check, format string, args ...any) { e.report(check, OK, "", format, args...) }

// explained reports each line of an error that is worded "what is wrong; how to fix it".
func (e *exam) explained(check string, err error, otherwise string) {
	for line := range strings.Lines(err.Error()) {
		detail, fix, said := strings.Cut(strings.TrimSpace(line), "; ")
		if !said {
			fix = otherwise
		}
		e.report(check, Failed, fix, "%s", detail)
	}
}

func (e *exam) runs(service gateway.Service) bool {
	return len(e.Services) == 0 || slices.Contains(e.Services, service)
}

// Examine runs every check, side by side, and returns the findings in a fixed order.
func Examine(ctx context.Context, opts Options) (findings []Finding) {
	cfg, err := policy.Load(opts.File)
	if err != nil {
		e := &exam{}
		e.explained("configuration", err, "correct the file, name another with --config, or write one with nodgate init")
		e.hooks(ctx) // A team's developer has no configuration.
		return e.findings
	}
	type group func(*exam, context.Context)
	groups := []group{(*exam).configuration, (*exam).observed, (*exam).store}
	for _, issuer := range cfg.Issuers {
		groups = append(groups, func(e *exam, ctx context.Context) { e.issuer(ctx, issuer) })
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Backends)) {
		groups = append(groups, func(e *exam, ctx context.Context) { e.backend(ctx, name) })
	}
	groups = append(groups, (*exam).slack, (*exam).token, (*exam).hooks)

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exams := make([]exam, len(groups))
	var running sync.WaitGroup
	for i, run := range groups {
		exams[i] = exam{Options: opts, cfg: cfg}
		running.Go(func() { run(&exams[i], ctx) })
	}
	running.Wait()
	for _, e := range exams {
		findings = append(findings, e.findings...)
	}
	return findings
}

func (e *exam) configuration(context.Context) {
	if err := gateway.Check(e.cfg, e.Services); err != nil {
		e.explained("configuration", err, "correct the file at that line")
	} else {
		e.ok("configuration", "%s is valid", e.File)
	}
	if on, err := telemetry.Exporting(); err != nil {
		e.explained("tracing", err, "correct the OTEL_ variables")
	} else if on {
		e.ok("tracing", "the OTEL_ variables ask for OTLP over HTTP")
	}
}

// observed warns of the tools that look gated and are not.
func (e *exam) observed(context.Context) {
	var names []string
	note := func(name string, approval *config.Approval) {
		if approval != nil && approval.Observe {
			names = append(names, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Tools)) {
		note(name, e.cfg.Tools[name].Approval)
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Backends)) {
		for _, rule := range e.cfg.Backends[name].Expose {
			note(name+"/"+string(rule.Match), rule.Approval)
		}
	}
	if names != nil {
		e.report("observe", Warning, "see what enforcing would ask of people with nodgate replay, and then remove observe",
			"NOT ENFORCED: calls of %s run without anybody's approval", strings.Join(names, ", "))
	}
}
