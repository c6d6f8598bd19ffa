package credential

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A Transport sends requests with a backend's TLS files, and through the proxy that the environment names.
type Transport struct {
	*http.Transport

	// files is nil if the backend has none.
	files   *endpoint.ClientTLS
	trusted roots
}

// NewTransport takes over base. files may be nil.
func NewTransport(files *endpoint.ClientTLS, base *http.Transport) Transport {
	return newTransport(files, onlyCA, base)
}

func newTransport(files *endpoint.ClientTLS, trusted roots, base *http.Transport) Transport {
	if base.Proxy = http.ProxyFromEnvironment; files != nil {
		base.DialTLSContext = dialer(files, trusted)
	}
	return Transport{Transport: base, files: files, trusted: trusted}
}

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if proxy, _ := t.Proxy(r); proxy == nil || t.files == nil { // RoundTrip reports a proxy that is no URL.
		return t.Transport.RoundTrip(r)
	}
	// Within a tunnel net/http makes the handshake itself, so the files are read for a transport that lasts one request.
	settings, err := loadTLS(t.files, t.trusted)
	if err != nil {
		return nil, err
	}
	once := t.Clone()
	once.DialTLSContext, once.TLSClientConfig, once.DisableKeepAlives = nil, settings, true
	return once.RoundTrip(r)
}
