package mcpbackend

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	connectTimeout = 4 * time.Second
	revisionHeader = "Mcp-Protocol-Version"
)

// connections are dropped sooner than servers drop them: a request that meets one closing has an unknown outcome.
var connections = &http.Transport{
	DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
	ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second, MaxResponseHeaderBytes: 64 << 10,
}

func newHTTPTransport(server endpoint.MCPBackend, revision *atomic.Pointer[string]) sdk.Transport {
	// The path or query can hold a key, and errors quote the address that the SDK knows.
	address, _ := url.Parse(server.URL) // The configuration has checked it.
	return &sdk.StreamableClientTransport{
		Endpoint: address.Scheme + "://" + address.Host, MaxRetries: -1, MaxEventSize: maxMessageBytes,
		HTTPClient: &http.Client{
			Transport: &roundTripper{address: address, headers: server.Headers, revision: revision},
			// A redirect would take the credentials, and the call, somewhere else.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// A roundTripper adds the upstream's own credentials, and tells each exchange how far it got.
type roundTripper struct {
	address *url.URL
	headers map[string]endpoint.Secret
	// revision is the one agreed on, which the SDK cannot tell its connection through a tap.
	revision *atomic.Pointer[string]
}

func (t *roundTripper) RoundTrip(bare *http.Request) (*http.Response, error) {
	x := exchangeOf(bare.Context())
	request := bare.Clone(httptrace.WithClientTrace(bare.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) },
	}))
	request.URL = t.address
	request.GetBody = nil // net/http resends nothing that it cannot rewind.
	request.Header.Set("User-Agent", "nodgate")
	if revision := t.revision.Load(); revision != nil && request.Header.Get(revisionHeader) == "" {
		request.Header.Set(revisionHeader, *revision)
	}
	for name, secret := range t.headers {
		value, err := secret.Reveal()
		if err != nil {
			return nil, err
		}
		request.Header.Set(name, value)
	}
	response, err := connections.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Request = bare
	x.status.Store(int32(response.StatusCode)) //nolint:gosec // It has three digits.
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	} else if x.dialogue != nil && x.progress != nil {
		response.Body = &logWatcher{ReadCloser: response.Body, notify: x.progress}
	}
	return response, nil
}
