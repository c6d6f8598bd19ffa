package credential

import (
	"net"
	"net/http"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A Transport sends requests with a backend's TLS files, and through the proxy that the environment names.
type Transport struct {
	*http.Transport

	tls clientTLS
}

// NewTransport returns one for calls, which keeps up to idle connections to a host. files may be nil.
func NewTransport(files *endpoint.ClientTLS, idle int) Transport {
	return clientTLS{files: files}.transport(&http.Transport{
		DialContext:         (&net.Dialer{Timeout: ConnectTimeout}).DialContext,
		TLSHandshakeTimeout: ConnectTimeout,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: idle,
		// Shorter than servers keep connections: a request that meets one closing has an unknown outcome.
		IdleConnTimeout:        time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	})
}

func (c clientTLS) transport(base *http.Transport) Transport {
	if base.Proxy = http.ProxyFromEnvironment; c.files != nil {
		base.DialTLSContext = c.dial
	}
	return Transport{Transport: base, tls: c}
}

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if proxy, _ := t.Proxy(r); proxy == nil || t.tls.files == nil { // RoundTrip reports a proxy that is no URL.
		return t.Transport.RoundTrip(r)
	}
	// Within a tunnel net/http makes the handshake itself, so the files are read for a transport that lasts one request.
	settings, err := t.tls.load()
	if err != nil {
		return nil, err
	}
	once := t.Clone()
	once.DialTLSContext, once.TLSClientConfig, once.DisableKeepAlives = nil, settings, true
	return once.RoundTrip(r)
}
