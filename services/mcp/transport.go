package mcp

import (
	"net/http"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const revisionHeader = "Mcp-Protocol-Version"

// transports are the SDK's handlers, one for each form that an answer can take.
type transports struct{ stream, json, subscription http.Handler }

func (s *Server) newTransports(server *sdk.Server) transports {
	var headers headerTools
	shared := func(*http.Request) *sdk.Server { return headers.of(server, s.Policy.Current()) }
	handler := func(server func(*http.Request) *sdk.Server, json bool) http.Handler {
		return sdk.NewStreamableHTTPHandler(server, &sdk.StreamableHTTPOptions{
			Stateless:           true,
			JSONResponse:        json,
			MaxRequestBodyBytes: int64(s.Policy.Current().Limits.RequestBytes),
			// The gateway checks Host itself, and knows the public one.
			DisableLocalhostProtection: true,
			StreamKeepAlive:            keepAliveEvery,
			OnRequestSummary:           s.observe,
		})
	}
	return transports{stream: handler(shared, false), json: handler(shared, true), subscription: handler(s.subscriptionServer, false)}
}

// ServeHTTP answers in a form that the client accepts. The SDK insists that it accept both.
func (t transports) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stream := accepts(r, "text/event-stream", "text/*", "*/*")
	json := !stream && (r.Header.Get("Accept") == "" || accepts(r, "application/json", "application/*"))
	if (stream || json) && r.Header.Get("Accept") != acceptsBoth {
		r.Header = r.Header.Clone()
		r.Header.Set("Accept", acceptsBoth)
	}
	switch {
	case r.Header.Get("Mcp-Method") == methodListen:
		t.subscription.ServeHTTP(w, r)
	case json:
		t.json.ServeHTTP(w, r)
	default:
		t.stream.ServeHTTP(w, r)
	}
}

const acceptsBoth = "application/json, text/event-stream"

// accepts reports whether the request's Accept header names one of the media types.
func accepts(r *http.Request, types ...string) bool {
	for each := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		name, _, _ := strings.Cut(each, ";")
		if slices.Contains(types, strings.ToLower(strings.TrimSpace(name))) {
			return true
		}
	}
	return false
}

// wantsStream reports whether a request is an older client's for a stream of notices.
func wantsStream(r *http.Request) bool {
	return r.Method == http.MethodGet && accepts(r, "text/event-stream") && r.Header.Get(revisionHeader) < "2026-07-28"
}
