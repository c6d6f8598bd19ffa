package executor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
)

// upstreams holds this executor's connection to each MCP backend of the policy in force.
type upstreams struct {
	checkProject func(endpoint.MCPBackend, string) error

	mu       sync.Mutex
	running  map[string]*mcpbackend.Upstream
	closed   bool
	stopping sync.WaitGroup
}

// connection changes only with what calls for a new one, so that a reload of the rules restarts nothing.
func connection(spec *policy.Backend) string {
	return fmt.Sprint(spec.Identity, spec.Timeout, spec.MCP.Dir, spec.MCP.Interactive, spec.MCP.Shared, spec.MCP.SessionLimit(), spec.MCP.IdleLimit())
}

// SyncUpstreams starts the upstreams that the policy in force has gained, and stops those that it has lost.
func (e *Executor) SyncUpstreams() {
	u := &e.lanes.upstreams
	u.mu.Lock()
	defer u.mu.Unlock()
	wanted := map[string]*mcpbackend.Upstream{}
	for _, spec := range e.Policy.Current().Upstreams() {
		key := connection(spec)
		if wanted[key] = u.running[key]; wanted[key] == nil && !u.closed {
			wanted[key] = mcpbackend.Start(*spec.MCP, e.Log.With("backend", spec.Name), e.Relay.MaxPayload, func(ctx context.Context, listing catalog.Listing) {
				// One that is being replaced no longer speaks for its name.
				if listing.Identity = spec.Identity; u.find(spec) != nil {
					e.Listed(ctx, spec.Name, listing)
				}
			})
		}
	}
	if !u.closed {
		u.replace(wanted)
	}
}

func (u *upstreams) replace(wanted map[string]*mcpbackend.Upstream) {
	for key, upstream := range u.running {
		if wanted[key] == nil {
			u.stopping.Go(upstream.Close)
		}
	}
	u.running = wanted
}

func (u *upstreams) close() {
	u.mu.Lock()
	u.closed = true
	u.replace(nil)
	u.mu.Unlock()
	u.stopping.Wait()
}

func (u *upstreams) find(spec *policy.Backend) *mcpbackend.Upstream {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.running[connection(spec)]
}

// admitProject looks each time, since a path can come to lead elsewhere.
func (u *upstreams) admitProject(spec *policy.Backend, caller intent.Principal) *intent.Refusal {
	if spec.MCP != nil && spec.MCP.PerProject {
		if err := u.checkProject(*spec.MCP, caller.Project); err != nil {
			return intent.Refuse(intent.CodeInvalid, "%s runs in the caller's project, but %v.", spec.Name, err)
		}
	}
	return nil
}

// Send implements backend.Backend for the lanes of all upstreams.
func (u *upstreams) Send(ctx context.Context, call backend.Call) backend.Answer {
	if refusal := u.admitProject(call.Operation.Backend, call.Caller); refusal != nil {
		return backend.Answer{Outcome: intent.Outcome{Status: intent.Failed, Code: refusal.Code, Message: refusal.Message}}
	}
	if upstream := u.find(call.Operation.Backend); upstream != nil {
		return upstream.Send(ctx, call)
	}
	return mcpbackend.Down
}

// Close does nothing, since connections outlive lanes.
func (*upstreams) Close() {}

// progress returns where the progress of a relayed call goes, or nil if nobody asked for it.
func (e *Executor) progress(request relay.Call) func(jsontext.Value) {
	if request.Listener == "" {
		return nil
	}
	return func(notice jsontext.Value) { relay.Tell(e.Relay, request.Listener, notice) }
}

// read fetches resources and prompts, as far as this executor's own policy lets the caller see them.
func (e *Executor) read(request relay.Reading) (reply relay.Readout) {
	p := e.Policy.Current()
	spec := p.Upstream(request.Backend)
	if spec == nil {
		return relay.Readout{Error: "The executor's policy is not the gateway's. Try again later."}
	}
	read, permitted := spec.Permit(request.Caller, request.Read)
	if !permitted {
		return relay.Readout{Error: "The executor's policy is not the gateway's. Try again later."}
	}
	if refusal := e.lanes.upstreams.admitProject(spec, request.Caller); refusal != nil {
		return relay.Readout{Error: refusal.Message}
	}
	queueing, cancel := context.WithDeadline(e.alive, request.Deadline)
	defer cancel()
	leave, err := e.lanes.of(spec).slots.Take(queueing, request.Caller)
	if err != nil {
		return relay.Readout{Error: tooBusy.Message}
	}
	defer leave()
	controls, err := e.currentDirectives(queueing, request.Caller.Tenant)
	if err != nil {
		return relay.Readout{Error: "The store is unavailable, so halts cannot be checked. Try again later."}
	}
	if refusal := controls.Check(&intent.Intent{Request: intent.Request{Call: intent.Call{Caller: request.Caller}}, AskedAt: time.Now()}); refusal != nil {
		return relay.Readout{Error: refusal.Message}
	}
	ctx, cancel := context.WithTimeout(e.alive, request.Timeout(spec))
	defer cancel()
	err = e.asCaller(ctx, spec, request.Caller, request.Account, func(ctx context.Context, upstream *mcpbackend.Upstream) (err error) {
		if read.Name != "" {
			reply.Result, err = upstream.Read(ctx, request.Caller, read, p.ReadBytes())
		} else if items, listErr := upstream.List(ctx, request.Caller, read.Kind); listErr != nil {
			err = listErr
		} else if reply.Result, err = json.Marshal(spec.Visible(request.Caller, read.Kind, items)); err == nil {
			err = upstream.CheckSize(reply.Result, p.ReadBytes())
		}
		return err
	})
	if err != nil {
		return relay.Readout{Error: fmt.Sprintf("%.1000s", err.Error()), Code: mcpbackend.ErrorCode(err)}
	}
	return reply
}
