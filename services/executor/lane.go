package executor

import (
	"context"
	"errors"
	"sync"

	"github.com/sony/gobreaker/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/httpbackend"
)

// A lane is a backend with a queue and a breaker of its own, so that a slow or dead one delays no other.
type lane struct {
	backend backend.Backend
	spec    *policy.Backend
	slots   *slots
	breaker *gobreaker.CircuitBreaker[backend.Answer]
}

// lanes makes a lane for each version of a backend as policies come and go.
type lanes struct {
	tracer *telemetry.Tracer

	mu       sync.Mutex
	backends map[string]*lane
	tools    map[toolSlots]*slots

	upstreams upstreams
}

type toolSlots struct {
	tool  string
	limit int
}

func newLanes() *lanes { return &lanes{backends: map[string]*lane{}, tools: map[toolSlots]*slots{}} }

func (l *lanes) of(spec *policy.Backend) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backends[spec.Version] == nil {
		l.backends[spec.Version] = &lane{
			backend: l.connect(spec), spec: spec, slots: &slots{free: spec.Concurrency},
			breaker: gobreaker.NewCircuitBreaker[backend.Answer](gobreaker.Settings{
				Timeout:     spec.Breaker.Cooldown,
				ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= spec.Breaker.Failures },
			}),
		}
	}
	return l.backends[spec.Version]
}

func (l *lanes) connect(spec *policy.Backend) backend.Backend {
	if spec.MCP != nil {
		return &l.upstreams
	}
	return httpbackend.New(spec.Backend)
}

// enter waits for the tool's turn and then for its backend's, so that a busy tool holds no slot of the others.
func (l *lanes) enter(ctx context.Context, tool *policy.Tool) (leave func(), err error) {
	if tool.Spec.Concurrency == 0 {
		return l.of(tool.Call.Backend).enter(ctx)
	}
	l.mu.Lock()
	key := toolSlots{tool.Name, tool.Spec.Concurrency}
	if l.tools[key] == nil {
		l.tools[key] = &slots{free: key.limit}
	}
	own := l.tools[key]
	l.mu.Unlock()
	if err := own.take(ctx); err != nil {
		return nil, err
	}
	leaveLane, err := l.of(tool.Call.Backend).enter(ctx)
	if err != nil {
		own.release()
		return nil, err
	}
	return func() { leaveLane(); own.release() }, nil
}

func (l *lane) enter(ctx context.Context) (leave func(), err error) {
	return l.slots.release, l.slots.take(ctx)
}

func (l *lane) resting() bool { return l.breaker.State() == gobreaker.StateOpen }

var errUnhealthy = errors.New("the backend failed")

// send makes one attempt, unless the backend is resting.
func (l *lanes) send(ctx context.Context, call backend.Call) backend.Answer {
	lane := l.of(call.Operation.Backend)
	answer, err := lane.breaker.Execute(func() (backend.Answer, error) {
		ctx, span := l.tracer.Request(ctx, lane.spec.Name)
		defer span.End()
		answer := lane.backend.Send(ctx, call)
		span.Outcome(answer.Outcome)
		if answer.Transient && answer.Code != intent.CodeRejected {
			return answer, errUnhealthy
		}
		return answer, nil
	})
	switch {
	case err == nil || errors.Is(err, errUnhealthy):
		return answer
	case errors.Is(err, gobreaker.ErrTooManyRequests):
		// The first attempt after a rest decides whether it is over. The others need not fail meanwhile.
		return lane.backend.Send(ctx, call)
	}
	return backend.Answer{Transient: true, Outcome: intent.Outcome{
		Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend keeps failing and is being left alone for a moment. Try again later.",
	}}
}

func (l *lanes) close() {
	l.upstreams.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lane := range l.backends {
		lane.backend.Close()
	}
}
