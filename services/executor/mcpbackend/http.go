package mcpbackend

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/config"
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

func newHTTPTransport(server config.MCPBackend, revision *atomic.Pointer[string]) sdk.Transport {
	return &sdk.StreamableClientTransport{
		Endpoint: server.URL, MaxRetries: -1, MaxEventSize: maxMessageBytes,
		HTTPClient: &http.Client{
			Transport: &roundTripper{headers: server.Headers, revision: revision},
			// A redirect would take the credentials, and the call, somewhere else.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// A roundTripper adds the upstream's own credentials, and tells each exchange how far it got.
type roundTripper struct {
	headers map[string]config.Secret
	// revision is the one agreed on, which the SDK cannot tell its connection through a tap.
	revision *atomic.Pointer[string]
}

func (t *roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	x := exchangeOf(request.Context())
	request = request.Clone(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) },
	}))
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
	x.status.Store(int32(response.StatusCode)) //nolint:gosec // It has three digits.
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	} else if x.dialogue != nil && x.progress != nil {
		response.Body = &logWatcher{ReadCloser: response.Body, notify: x.progress}
	}
	return response, nil
}

// withoutURL drops the address from an error, since its query can hold a key.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
