package executor

import (
	"context"
	"sync"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/quota"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/account"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/httpbackend"
)

// A lane is a backend with a queue and a breaker of its own, so that a slow or dead one delays no other.
type lane struct {
	backend backend.Backend
	spec    *policy.Backend
	slots   *quota.Slots
	breaker *breaker
}

// lanes makes a lane for each version of a backend as policies come and go.
type lanes struct {
	tracer     *telemetry.Tracer
	accounts   *account.Keeper
	maxPayload func() int64

	mu       sync.Mutex
	backends map[string]*lane
	tools    map[toolSlots]*quota.Slots

	upstreams upstreams
}

type toolSlots struct {
	tool  string
	limit int
}

func newLanes(maxPayload func() int64) *lanes {
	return &lanes{maxPayload: maxPayload, backends: map[string]*lane{}, tools: map[toolSlots]*quota.Slots{}}
}

func (l *lanes) of(spec *policy.Backend) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backends[spec.Version] == nil {
		l.backends[spec.Version] = &lane{
			backend: l.connect(spec), spec: spec, slots: quota.NewSlots(spec.Concurrency), breaker: newBreaker(spec.Breaker),
		}
	}
	return l.backends[spec.Version]
}

func (l *lanes) connect(spec *policy.Backend) backend.Backend {
	switch {
	case spec.Permits:
		return permits{}
	case spec.MCP != nil:
		return &l.upstreams
	}
	return httpbackend.New(*spec.HTTP, spec.Concurrency, l.maxPayload)
}

// enter waits for the tool's turn and then for its backend's, so that a busy tool holds no slot of the others.
// leave may be called more than once.
func (l *lanes) enter(ctx context.Context, tool *policy.Tool, caller intent.Principal) (leave func(), err error) {
	shared := l.of(tool.Call.Backend).slots
	if tool.Spec.Concurrency == 0 {
		return shared.Take(ctx, caller)
	}
	l.mu.Lock()
	key := toolSlots{tool.Name, tool.Spec.Concurrency}
	if l.tools[key] == nil {
		l.tools[key] = quota.NewSlots(key.limit)
	}
	own := l.tools[key]
	l.mu.Unlock()
	leaveOwn, err := own.Take(ctx, caller)
	if err != nil {
		return nil, err
	}
	leaveShared, err := shared.Take(ctx, caller)
	return quota.Both(leaveOwn, leaveShared), err
}

// send makes one attempt on a caller's behalf, unless the backend is resting for that caller.
func (l *lanes) send(ctx context.Context, call backend.Call) backend.Answer {
	lane, caller := l.of(call.Operation.Backend), call.Caller
	if lane.breaker.resting(caller) {
		return backend.Answer{Transient: true, Outcome: intent.Outcome{
			Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend keeps failing and is being left alone for a moment. Try again later.",
		}}
	}
	ctx, span := l.tracer.Request(ctx, lane.spec.Name)
	defer span.End()
	var answer backend.Answer
	if lane.spec.AsCaller() != nil {
		answer = l.sendAs(ctx, lane.backend, call)
	} else {
		answer = lane.backend.Send(ctx, call)
	}
	span.Outcome(answer.Outcome)
	lane.breaker.count(caller, answer.Transient && answer.Code != intent.CodeRejected)
	return answer
}

func (l *lanes) close() {
	l.upstreams.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lane := range l.backends {
		lane.backend.Close()
	}
}
