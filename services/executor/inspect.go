package executor

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor/account"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/credential"
	"github.com/nodgate/nodgate/services/executor/httpbackend"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
)

// CheckCredentials loads a backend's credentials, so that an executor fails at
// start and not on an approved call. place puts an error at one of the backend's keys.
func CheckCredentials(api endpoint.HTTPBackend, place func(err error, key string) error) error {
	return credential.Check(api, place)
}

// Describe returns the request that a call of an HTTP tool would become, with
// its secrets masked, and with names in capitals for what only a real call has.
func Describe(tool *policy.Tool, call intent.Call) (*api.Request, error) {
	call.Caller.Tenant = cmp.Or(call.Caller.Tenant, "TENANT")
	send := backend.Call{Operation: tool.Call, Caller: call.Caller}
	in := policy.Foreseen(call)
	if tool.Gated() {
		send.Intent = in.ID
	}
	if tool.Preview != nil && tool.Preview.IfMatch {
		send.IfMatch = "ETAG"
	}
	send.Scope = tool.RequestScope(in)
	return httpbackend.Describe(send)
}

// ListTools connects to an upstream once, and returns its tools.
func ListTools(ctx context.Context, server endpoint.MCPBackend) ([]*sdk.Tool, error) {
	return mcpbackend.ListTools(ctx, server)
}

// CanConnect reports whether people can connect their accounts at an upstream, given only its address.
func CanConnect(ctx context.Context, address string) bool { return account.Registers(ctx, address) }

// FetchToken gets an access token for a backend, and reports whether it takes one.
func FetchToken(ctx context.Context, api endpoint.HTTPBackend) (takesOne bool, err error) {
	tokens := credential.For(api)
	if tokens != nil {
		_, _, err = tokens.Get(ctx)
	}
	return tokens != nil, err
}

// A CertificateRefused is a backend's refusal of the client certificate.
type CertificateRefused struct{ error }

// Reach connects to a backend, or to its proxy, as a call would, and hangs up. files may be nil.
func Reach(ctx context.Context, u *url.URL, files *endpoint.ClientTLS) error {
	if proxy, err := http.ProxyFromEnvironment(&http.Request{URL: u}); err != nil {
		return err
	} else if proxy != nil {
		u, files = proxy, nil
	}
	dial := (&net.Dialer{}).DialContext
	if files != nil {
		dial = credential.Dialer(files)
	} else if u.Scheme == "https" {
		dial = (&tls.Dialer{}).DialContext
	}
	ctx, cancel := context.WithTimeout(ctx, credential.ConnectTimeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if files != nil {
		// In TLS 1.3, a server turns a client's certificate down only after the handshake.
		_ = conn.SetReadDeadline(time.Now().Add(300 * time.Millisecond))
		if _, err := conn.Read(make([]byte, 1)); credential.Rejection(conn, err) != nil {
			return CertificateRefused{err}
		}
	}
	return nil
}
