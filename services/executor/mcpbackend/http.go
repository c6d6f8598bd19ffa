package mcpbackend

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tmaxmax/go-sse"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/credential"
)

const (
	revisionHeader = "Mcp-Protocol-Version"
	sessionHeader  = "Mcp-Session-Id"
	maxRedirects   = 5
	complaintBytes = 2 << 10
)

// connections serve all upstreams.
var connections = credential.NewTransport(nil, 64)

// A roundTripper carries one session's requests. It adds the upstream's own credentials, and tells each exchange how far it got.
//
// The path or query can hold a key, and errors quote the address that the SDK knows. So the SDK knows only the origin.
type roundTripper struct {
	headers map[string]endpoint.Secret
	// bearer returns nil unless the session is of a caller's own account.
	bearer func() *backend.Bearer
	sse    bool
	// address is where redirects have led, and messages where the old transport takes requests. Both are on the configured origin.
	address, messages atomic.Pointer[url.URL]
	// revision is nil during the handshake, and then the one agreed on, which the SDK cannot tell its connection through a tap.
	revision atomic.Pointer[string]
}

func newRoundTripper(server endpoint.MCPBackend, old bool, bearer func() *backend.Bearer) *roundTripper {
	t := &roundTripper{headers: server.Headers, sse: old, bearer: bearer}
	address, _ := url.Parse(server.URL) // The configuration has checked it.
	t.address.Store(address)
	return t
}

func (t *roundTripper) transport() sdk.Transport {
	origin := t.address.Load().Scheme + "://" + t.address.Load().Host
	client := &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if t.sse {
		return &sdk.SSEClientTransport{Endpoint: origin, MaxEventSize: maxMessageBytes, HTTPClient: client}
	}
	return &sdk.StreamableClientTransport{Endpoint: origin, MaxRetries: -1, MaxEventSize: maxMessageBytes, HTTPClient: client}
}

// RoundTrip follows redirects only during the handshake. Calls then go straight to where that led, and none is sent twice.
func (t *roundTripper) RoundTrip(bare *http.Request) (*http.Response, error) {
	for range maxRedirects {
		response, err := t.send(bare)
		if err != nil {
			return nil, err
		}
		switch response.StatusCode {
		case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
			if t.revision.Load() == nil && t.messages.Load() == nil {
				_ = response.Body.Close() // Only its Location matters.
				if bare, err = t.redirect(bare, response.Header.Get("Location")); err != nil {
					return nil, err
				}
				continue
			}
		}
		if err := t.watch(bare, response); err != nil {
			return nil, err
		}
		return response, nil
	}
	return nil, errors.New("it redirects without end")
}

func (t *roundTripper) redirect(bare *http.Request, location string) (again *http.Request, err error) {
	address, err := t.resolve(location)
	if err != nil {
		return nil, err
	}
	t.address.Store(address)
	if again = bare.Clone(bare.Context()); bare.GetBody != nil {
		again.Body, err = bare.GetBody()
	}
	return again, err
}

// resolve refuses an address that would take the credentials, and the calls, somewhere else.
func (t *roundTripper) resolve(reference string) (*url.URL, error) {
	from := t.address.Load()
	to, err := from.Parse(reference)
	if err != nil {
		return nil, errors.New("it points to an address that cannot be read")
	}
	// A server behind a proxy that ends TLS takes itself for http. It is still reached as before.
	behindProxy := to.Scheme == "http" && to.Port() == ""
	if !strings.EqualFold(to.Hostname(), from.Hostname()) || port(to) != port(from) && (!behindProxy || from.Scheme != "https") {
		return nil, fmt.Errorf("it points to another origin, %.100q; give that as its url if you trust it", to.Scheme+"://"+to.Host)
	}
	to.Scheme, to.Host, to.User = from.Scheme, from.Host, nil
	return to, nil
}

func port(address *url.URL) string {
	return cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
}

func (t *roundTripper) send(bare *http.Request) (*http.Response, error) {
	x := exchangeOf(bare.Context())
	request := bare.Clone(httptrace.WithClientTrace(bare.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) },
	}))
	request.URL = cmp.Or(t.messages.Load(), t.address.Load())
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
	x.inSession.Store(t.sse || request.Header.Get(sessionHeader) != "")
	own := cmp.Or(backend.BearerOf(bare.Context()), t.bearer())
	if own != nil {
		request.Header.Set("Authorization", "Bearer "+own.Token)
	}
	response, err := connections.RoundTrip(request)
	if err == nil && own != nil && response.StatusCode == http.StatusUnauthorized {
		own.Rejected.Store(true)
	}
	return response, err
}

// watch bounds a response, and takes from it what the SDK would keep to itself.
func (t *roundTripper) watch(bare *http.Request, response *http.Response) error {
	x := exchangeOf(bare.Context())
	response.Request = bare
	// A GET resumes a stream that broke. Its refusal says nothing of whether the call ran.
	if bare.Method == http.MethodPost {
		x.status.Store(int32(response.StatusCode)) //nolint:gosec // It has three digits.
	}
	switch stream := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream"); {
	case response.StatusCode >= http.StatusBadRequest:
		body := bufio.NewReaderSize(http.MaxBytesReader(nil, response.Body, maxMessageBytes), complaintBytes)
		said, _ := body.Peek(complaintBytes) // Most are shorter.
		x.complaint.Store(new(string(said)))
		response.Body = readCloser{body, response.Body}
	case response.StatusCode != http.StatusOK || !stream:
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	case t.sse && bare.Method == http.MethodGet:
		return t.findMessages(response)
	case x.dialogue != nil && x.progress != nil:
		response.Body = &logWatcher{ReadCloser: response.Body, notify: x.progress}
	}
	return nil
}

// findMessages reads where the old transport takes requests. That is relative to an address that the SDK does not know.
func (t *roundTripper) findMessages(response *http.Response) error {
	var read bytes.Buffer
	for event, err := range sse.Read(io.TeeReader(io.LimitReader(response.Body, maxMessageBytes), &read), nil) {
		if err == nil && event.Type != "endpoint" {
			continue
		}
		messages, unsound := t.resolve(strings.TrimSpace(event.Data))
		if err = cmp.Or(err, unsound); err != nil {
			return errors.Join(err, response.Body.Close())
		}
		t.messages.Store(messages)
		// The SDK is shown an endpoint that gives nothing away. It skips the real one, as it does any event that is no message.
		response.Body = readCloser{io.MultiReader(strings.NewReader("event: endpoint\ndata: /\n\n"), &read, response.Body), response.Body}
		return nil
	}
	return errors.Join(errors.New("its event stream names no endpoint"), response.Body.Close())
}

type readCloser struct {
	io.Reader
	io.Closer
}
