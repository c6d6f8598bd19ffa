package executor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/log"
)

// An upstream's session lives in one executor, its home, and the others leave its calls to that one. Sessions are
// grouped by hash, which bounds the records. A home is never authority: a wrong one costs a session's state, as a restart does.

// hosting says until when this executor may have a session of each group.
type hosting struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (h *hosting) extend(group string, until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until.After(h.until[group]) {
		h.until[group] = until
	}
}

func (e *Executor) hosts(group string) bool {
	e.hosting.mu.Lock()
	defer e.hosting.mu.Unlock()
	return e.draining.Err() == nil && time.Now().Before(e.hosting.until[group])
}

// home returns the executor that has a caller's session at a backend, or "" if that is this one. It moves in where there is none.
func (e *Executor) home(spec *policy.Backend, caller intent.Party) (string, error) {
	if e.Homes == nil || spec == nil || spec.MCP == nil {
		return "", nil
	}
	group := intent.Hash(caller.Tenant, caller.Subject)[:3]
	if spec.MCP.Shared {
		group = intent.Hash(spec.Name)[:3]
	}
	ctx, cancel := context.WithTimeout(e.alive, log.AttemptTimeout+lookAgain)
	defer cancel()
	for subject := "$KV.META.home." + group; ; {
		host, revision, err := log.Hint[string](ctx, e.Homes, subject)
		if err != nil {
			return "", err
		} else if host != "" && host != e.id && e.confirms(ctx, relay.Hosting.At(host), group) {
			return host, nil
		}
		// This comes before the record, so that whoever reads that finds it confirmed.
		e.hosting.extend(group, time.Now().Add(spec.Timeout+spec.MCP.IdleLimit()))
		if host != e.id {
			_, err = log.Put(ctx, e.Homes, subject, revision, e.id)
		}
		if !errors.Is(err, log.ErrConflict) {
			return "", err
		}
	}
}

// isHome reports whether a caller's calls of a tool are known to be this executor's to make.
func (e *Executor) isHome(tool *policy.Tool, caller intent.Party) bool {
	host, err := e.home(tool.Call.Backend, caller)
	return host == "" && err == nil
}

// serveAtHome is serve for requests that may use a session. lost words the reply to one that its home did not answer.
func serveAtHome[Request, Reply any](e *Executor, route relay.Route[Request, Reply], handle func(Request) Reply,
	whose func(Request) (*policy.Backend, intent.Party), lost func(intent.Outcome) Reply,
) error {
	return errors.Join(serve(e, route, func(request Request) Reply {
		spec, caller := whose(request)
		host, err := e.home(spec, caller)
		if err != nil {
			return lost(homeless)
		} else if host == "" {
			return handle(request)
		}
		_, ctx, cancel := relay.Window(e.alive, spec.Timeout)
		defer cancel()
		reply, err := route.At(host).Ask(ctx, e.Relay, request)
		if errors.Is(err, relay.ErrNotSent) {
			return lost(homeless)
		} else if err != nil {
			return lost(intent.Outcome{Status: intent.Unknown, Code: intent.CodeExecutorLost, Message: "The executor did not answer."})
		}
		return reply
	}), serve(e, route.At(e.id), handle))
}

var homeless = intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The executor that has this session cannot be reached. Try again later."}

// serveCalls answers the requests that reach a backend on a caller's behalf.
func (e *Executor) serveCalls() error {
	e.hosting.until = map[string]time.Time{}
	ofCall := func(request relay.Call) (spec *policy.Backend, caller intent.Party) {
		if tool := e.Policy.Current().Tool(request.Tool); tool != nil {
			spec = tool.Call.Backend
		}
		return spec, request.Caller.Party()
	}
	ofReading := func(request relay.Reading) (*policy.Backend, intent.Party) {
		return e.Policy.Current().Upstream(request.Backend), request.Caller.Party()
	}
	return errors.Join(
		serve(e, relay.Hosting.At(e.id), e.hosts),
		serveAtHome(e, relay.Ungated, e.callUngated, ofCall, func(o intent.Outcome) intent.Outcome { return o }),
		serveAtHome(e, relay.Preview, e.preview, ofCall, func(o intent.Outcome) relay.Previewed {
			return relay.Previewed{Refusal: intent.Refuse(intent.CodeNoPreview, "%s", o.Message)}
		}),
		serveAtHome(e, relay.Read, e.read, ofReading, func(o intent.Outcome) relay.Readout { return relay.Readout{Error: o.Message} }),
	)
}
