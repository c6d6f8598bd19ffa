package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
)

const (
	// connectPrefix begins the name of the tool that stands in for an upstream's, for a caller without an account there.
	connectPrefix = "connect_"
	// connectWithin is how long a call waits for a person who has said that they are connecting their account.
	connectWithin = 45 * time.Second
)

// A visitor is a caller, with the token that an executor may have to exchange.
type visitor struct {
	identity.Credential
	token string
}

func (x *exchange) visitor() visitor {
	v := visitor{identity.CredentialFrom(x.connection), identity.Token(x.request)}
	v.Principal = x.caller
	return v
}

func (s *Server) askExecutor(ctx context.Context, v visitor, backend *policy.Backend, purpose relay.Purpose) relay.Arrived {
	arrival := relay.Arrival{Caller: v.Principal, Backend: backend.Name, Purpose: purpose}
	if backend.AsCaller() != nil && !backend.Connects() && purpose != relay.ToPeek {
		arrival.Token, arrival.Issuer, arrival.Brokered = v.token, v.Issuer.Issuer, v.Grant != ""
	}
	ctx, cancel := context.WithTimeout(ctx, relay.AccountTimeout+time.Second)
	defer cancel()
	arrived, err := relay.Arrive.Ask(ctx, s.Relay, arrival)
	if err != nil && backend.AsCaller() != nil { // A project is checked again when the call runs.
		arrived.Refusal = intent.Refuse(intent.CodeUnavailable, "No executor could see to the caller's own account at %s. Try again later.", backend.Name)
	}
	return arrived
}

// arrive asks once for each request and backend, however many steps a plan has there.
func (s *Server) arrive(x *exchange, backend *policy.Backend, purpose relay.Purpose) relay.Arrived {
	if arrived, asked := x.arrivals[backend.Name]; asked {
		return arrived
	}
	if x.connecting && backend.Connects() {
		waiting, cancel := context.WithTimeout(x.connection, connectWithin)
		defer cancel()
		defer context.AfterFunc(s.Closing, cancel)()
		for s.askExecutor(waiting, x.visitor(), backend, relay.ToPeek).Account == nil {
			if !pace.Sleep(waiting, compareEvery) {
				break
			}
		}
	}
	if x.arrivals == nil {
		x.arrivals = views{}
	}
	x.arrivals[backend.Name] = s.askExecutor(x.connection, x.visitor(), backend, purpose)
	return x.arrivals[backend.Name]
}

// arriveFor is arrive for a call. It asks nothing for a tool that needs neither an account nor a project.
func (s *Server) arriveFor(x *exchange, tool *policy.Tool) relay.Arrived {
	switch backend := tool.Call.Backend; {
	case !tool.Allows(x.caller):
	case tool.Gated() && (backend.AsCaller() != nil || backend.MCP != nil && backend.MCP.PerProject):
		return s.arrive(x, backend, relay.ToAsk)
	case backend.AsCaller() != nil:
		return s.arrive(x, backend, relay.ToCall)
	}
	return relay.Arrived{}
}

// views holds, by backend, what the upstreams that run as their callers show one of them.
type views map[string]relay.Arrived

func (s *Server) views(ctx context.Context, v visitor, p *policy.Policy, purpose relay.Purpose) views {
	all := views{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, backend := range p.Upstreams() {
		if backend.AsCaller() != nil && p.MayUse(backend, v.Principal) {
			asking.Go(func() {
				arrived := s.askExecutor(ctx, v, backend, purpose)
				mu.Lock()
				defer mu.Unlock()
				all[backend.Name] = arrived
			})
		}
	}
	asking.Wait()
	return all
}

// shows reports whether the caller may learn of the definitions. The catalogue also has those that only others were shown.
func (v views) shows(backend *policy.Backend, offers ...*catalog.Offer) bool {
	return backend.AsCaller() == nil || !slices.ContainsFunc(offers, func(offer *catalog.Offer) bool {
		_, listed := slices.BinarySearch(v[backend.Name].Definitions, offer.Hash)
		return !listed
	})
}

// connectors returns a tool for each upstream at which the caller has no account. Without one, their agent could not learn what to do.
func (v views) connectors(p *policy.Policy) (tools []*sdk.Tool) {
	for _, backend := range p.Upstreams() {
		if refusal := v[backend.Name].Refusal; refusal != nil && refusal.Code == intent.CodeNoAccount && p.Tool(connectPrefix+backend.Name) == nil {
			tools = append(tools, &sdk.Tool{
				Name: connectPrefix + backend.Name, InputSchema: jsontext.Value(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
				Description: fmt.Sprintf("The tools of %s appear once your user's own account there is connected. Call this to learn how.", backend.Name),
			})
		}
	}
	return tools
}

// connector returns the call of one of the connectors, or nil if the name is not that of one.
func (s *Server) connector(x *exchange, name string) func() (*toolResult, error) {
	p := s.Policy.Current()
	name, found := strings.CutPrefix(name, connectPrefix)
	backend := p.Upstream(name)
	if !found || backend == nil || backend.AsCaller() == nil || !p.MayUse(backend, x.caller) {
		return nil
	}
	return func() (*toolResult, error) {
		arrived := s.arrive(x, backend, relay.ToList)
		if arrived.Refusal != nil {
			return nil, arrived.Refusal
		}
		return &toolResult{Content: say(fmt.Sprintf("Calls now run as %s. List your tools again to see them.", arrived.Account))}, nil
	}
}
