package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor/credential"
)

// ReloadFile is Reload for an operator's signal, which is answered only in the logs and the audit log.
func (g *Gateway) ReloadFile(path string) {
	cfg, err := config.Load(path)
	if err == nil {
		err = g.Reload(cfg)
	}
	if err != nil {
		version := g.plan.policy.Current().Version
		g.notes.Note(entry.Activity{Action: entry.ReloadRefused, Status: intent.Refused, Code: intent.CodeInvalid, Policy: version})
		g.opts.Log.Error("the file was not reloaded, and the old policy stays in force", "policy", version, "error", err)
	}
}

// Reload puts another configuration's tools, backends and limits in force.
// Requests under way are not disturbed. After an error, nothing has changed.
func (g *Gateway) Reload(cfg *config.Config) error {
	p, err := g.plan.compile(cfg)
	if err == nil {
		err = g.checkRecordSize(cfg, p)
	}
	if err == nil {
		err = g.adopt(context.WithoutCancel(g.draining), p, true)
	}
	if err != nil {
		return err
	}
	g.reloaded.Store(cfg)
	if g.executor != nil {
		g.executor.SyncUpstreams()
	}
	g.opts.Log.Info("reloaded the policy", "policy", p.Version, "tools", len(p.Tools()))
	if keys := needRestart(g.cfg, cfg); len(keys) > 0 {
		g.opts.Log.Warn("some changes take effect only after a restart", "keys", keys)
	}
	return nil
}

// Config returns the configuration that was loaded last, with the address that the gateway listens on.
func (g *Gateway) Config() *config.Config {
	cfg := *cmp.Or(g.reloaded.Load(), g.cfg)
	cfg.Listen = g.address
	return &cfg
}

func (p *plan) compile(cfg *config.Config) (*policy.Policy, error) {
	compiled, err := policy.Compile(cfg)
	if p.runs(Executor) {
		err = errors.Join(err, cfg.CheckSecrets(), credential.Check(cfg))
	}
	return compiled, err
}

func needRestart(running, next *config.Config) (keys []string) {
	old, changed := reflect.ValueOf(*running), reflect.ValueOf(*next)
	for field := range old.Type().Fields() {
		if field.IsExported() && field.Tag.Get("reload") == "" && !reflect.DeepEqual(old.FieldByIndex(field.Index).Interface(), changed.FieldByIndex(field.Index).Interface()) {
			keys = append(keys, field.Tag.Get("yaml"))
		}
	}
	if running.Limits.RequestBytes != next.Limits.RequestBytes {
		keys = append(keys, "limits.request_bytes")
	}
	return keys
}

// recordOverhead is the most that a record holds besides arguments, a preview or a result.
const recordOverhead = 64 << 10

func (g *Gateway) checkRecordSize(cfg *config.Config, p *policy.Policy) (err error) {
	check := func(spec config.ToolPolicy, at ...string) {
		limits := spec.Limits
		need := max(limits.ArgumentBytes, limits.ResultBytes) + recordOverhead
		if spec.Preview != nil {
			need = limits.ArgumentBytes + limits.ResultBytes + recordOverhead
		}
		if int(need) > int(g.state.Store.MaxPayload()) && err == nil {
			err = cfg.Problem(fmt.Errorf("its limits need NATS messages of %d bytes and the server allows %d; raise max_payload there, or lower the limits",
				need, int(g.state.Store.MaxPayload())), at...)
		}
	}
	for _, tool := range p.Tools() {
		check(tool.Spec, "tools", tool.Name, "limits")
	}
	for _, backend := range p.Upstreams() {
		for i, rule := range backend.Expose {
			check(rule.ToolPolicy, "backends", backend.Name, "expose", strconv.Itoa(i), "limits")
		}
	}
	return err
}
