package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
)

// A client that keeps a stream open is told when its own list of tools changes.
// That takes no session: every replica follows the policy and the directives.

const (
	methodListen = "subscriptions/listen"
	// compareEvery also gathers a burst of changes into one notice.
	compareEvery = 500 * time.Millisecond
	// peekEvery is how soon a listener learns that its caller has connected or removed an account.
	peekEvery      = 3 * time.Second
	tooManyStreams = "You have too many streams open. Close one, and retry."
)

// A listener follows one caller's list of tools.
type listener struct {
	*Server
	credential identity.Credential
	policy     *policy.Policy
	accepted   catalog.Accepted
	own        views
	peeked     time.Time
	// version changes with the list, and is the same on every replica.
	version string
}

func (s *Server) newListener(r *http.Request) *listener {
	l := &listener{Server: s, credential: identity.CredentialFrom(r.Context())}
	l.update()
	return l
}

// update reports whether the list has changed.
func (l *listener) update() bool {
	p, accepted := l.Policy.Current(), l.Directives.Known(l.credential.Tenant).Accepted
	peek := p != l.policy || len(l.own) > 0 && time.Since(l.peeked) >= peekEvery
	if peek {
		l.own, l.peeked = l.views(l.Closing, visitor{Credential: l.credential}, p, relay.ToPeek), time.Now()
	}
	if !peek && maps.EqualFunc(accepted, l.accepted, func(a, b catalog.Pin) bool { return a.Hash == b.Hash }) {
		return false
	}
	hash, before := sha256.New(), l.version
	for _, tool := range served(p, accepted, l.credential.Principal, l.own) {
		_, _ = fmt.Fprintln(hash, tool.Definition, tool.Hints) // A hash takes any write.
	}
	for _, tool := range l.own.connectors(p) {
		_, _ = fmt.Fprintln(hash, tool.Name)
	}
	l.policy, l.accepted, l.version = p, accepted, hex.EncodeToString(hash.Sum(nil)[:12])
	return l.version != before
}

// follow calls tick at intervals until ctx ends, the gateway closes, or the caller's token would no longer be accepted.
func (l *listener) follow(ctx context.Context, tick func(changed bool)) {
	ticker := time.NewTicker(compareEvery)
	defer ticker.Stop()
	for who := l.credential; ; {
		select {
		case now := <-ticker.C:
			state := l.Directives.Known(who.Tenant)
			if !who.Expires.IsZero() && now.After(who.Expires) || state.Void(who.Principal, now) || state.Disconnected(who.Grant) {
				return
			}
			tick(l.update())
		case <-ctx.Done():
			return
		case <-l.Closing.Done():
			return
		}
	}
}

// beginListening returns nil if the caller has too many streams. They use up nothing that calls need.
func (s *Server) beginListening(caller intent.Principal) (end func()) {
	return s.calls.Take(pool{caller: caller.Party(), listening: true}, 1, s.Policy.Current().Limits.CallsInFlight)
}

// subscriptionServer serves one subscriptions/listen. The SDK tells all who listen to a server
// whenever a tool is added to it, so each stream has a server of its own, which serves nothing else.
func (s *Server) subscriptionServer(r *http.Request) *sdk.Server {
	x, l := r.Context().Value(exchangeKey{}).(*exchange), s.newListener(r)
	// By this, a client that comes back can tell whether it missed a change.
	x.Header().Set("ETag", `"`+l.version+`"`)
	server := sdk.NewServer(s.identity(), &sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{ListChanged: true}}})
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if x.parsed(); method != methodListen {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the Mcp-Method header names another method"}
			}
			end := s.beginListening(x.caller)
			if end == nil {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: tooManyStreams}
			}
			defer end()
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(x.connection, stop)()
			go func() {
				defer stop()
				l.follow(ctx, func(changed bool) {
					if changed {
						server.AddTool(s.builtins[builtinNames[0]].tool, neverCalled)
					}
				})
			}()
			return next(ctx, method, request)
		}
	})
	return server
}

// serveStream answers the GET with which clients before revision 2026-07-28 listen.
// Each event's ID has the list's version, so a client that resumes on any replica hears of a change that it missed.
func (s *Server) serveStream(w http.ResponseWriter, r *http.Request) {
	l := s.newListener(r)
	end := s.beginListening(l.credential.Principal)
	if end == nil {
		web.TooMany(w, tooManyStreams)
		return
	}
	defer end()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	var written time.Time
	write := func(text string) {
		// A failure ends the request's context.
		_, _ = fmt.Fprint(w, text, "\n\n")
		_ = http.NewResponseController(w).Flush()
		written = time.Now()
	}
	event := func(data string) { write("id: " + l.version + "." + rand.Text()[:8] + "\ndata: " + data) }
	const notice = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
	switch seen, _, resumed := strings.Cut(r.Header.Get("Last-Event-ID"), "."); {
	case resumed && seen != l.version:
		event(notice)
	case r.Header.Get(revisionHeader) >= "2025-11-25":
		event("") // Older clients fail on an event without a message.
	default:
		write(": listening")
	}
	l.follow(r.Context(), func(changed bool) {
		if changed {
			event(notice)
		} else if time.Since(written) >= keepAliveEvery {
			write(": listening")
		}
	})
}
