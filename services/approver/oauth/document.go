package oauth

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

const (
	maxDocumentURL  = 256
	documentLife    = 10 * time.Minute
	documentTimeout = 5 * time.Second
)

func isDocument(clientID string) bool { return strings.HasPrefix(clientID, "https://") }

// documents fetches client ID metadata documents. A stranger chooses the address, so it has to be a public one.
type documents struct {
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	proxy   func(*http.Request) (*url.URL, error)
	roots   *x509.CertPool
	fetches *rate.Limiter
	cache   *lru.Cache[string, document]
}

type document struct {
	ID string `json:"client_id"`
	metadata
	fetched time.Time
}

func newDocuments() *documents {
	cache, _ := lru.New[string, document](1024) // It fails only for a size below one.
	return &documents{lookup: net.DefaultResolver.LookupNetIP, proxy: http.ProxyFromEnvironment, fetches: rate.NewLimiter(5, 20), cache: cache}
}

// errUnfetched does not say why, which would tell a stranger which names resolve here, and to what.
var errUnfetched = errors.New("it could not be fetched from a public https address, as JSON of at most 16 KiB and without redirects; " +
	"a gateway that cannot reach the internet needs sign_in.client_documents: false")

func (d *documents) client(ctx context.Context, id string) (client, error) {
	u, err := url.Parse(id)
	if err != nil || len(id) > maxDocumentURL || parseRedirect(id) == nil || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") {
		return client{}, fmt.Errorf("its address needs a plain path, no user and no fragment, and at most %d bytes", maxDocumentURL)
	}
	known, cached := d.cache.Get(id)
	switch {
	case cached && time.Since(known.fetched) < documentLife:
		return client{id, known.metadata}, nil
	// A flood of made-up addresses does not keep out a client that is known.
	case !cached && !d.fetches.Allow():
		return client{}, errors.New("too many are being fetched; try again in a moment")
	}
	d.cache.Remove(id)
	found, err := d.fetch(ctx, u)
	if err != nil {
		return client{}, errUnfetched
	}
	if found.ID != id {
		return client{}, errors.New("its client_id is not its own address")
	}
	if err := found.check(); err != nil {
		return client{}, err
	}
	found.fetched = time.Now()
	d.cache.Add(id, found)
	return client{id, found.metadata}, nil
}

// fetch connects to the very address that it has checked. It has a proxy do the same, which might resolve the name otherwise.
func (d *documents) fetch(ctx context.Context, u *url.URL) (found document, err error) {
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	addresses, err := d.lookup(ctx, "ip", u.Hostname())
	if err != nil || len(addresses) == 0 || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !isPublic(a) }) {
		return found, errUnfetched
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return found, err
	}
	proxy, err := d.proxy(request)
	if err != nil {
		return found, err
	}
	// IPv4 comes first, since more networks have a route for it.
	address := slices.MinFunc(addresses, func(a, b netip.Addr) int { return a.Unmap().BitLen() - b.Unmap().BitLen() }).Unmap()
	request.Header.Set("Accept", "application/json")
	request.URL.Host = net.JoinHostPort(address.String(), cmp.Or(u.Port(), "443"))
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), DisableKeepAlives: true, MaxResponseHeaderBytes: maxBodyBytes,
		TLSClientConfig: &tls.Config{ServerName: u.Hostname(), RootCAs: d.roots, MinVersion: tls.VersionTLS12},
	}
	if proxy != nil && proxy.Scheme == "https" {
		// The settings above are for the document's host, and the proxy has a name of its own.
		transport.DialTLSContext = (&tls.Dialer{Config: &tls.Config{RootCAs: d.roots, MinVersion: tls.VersionTLS12}}).DialContext
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return found, errUnfetched
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, maxBodyBytes), &found)
	return found, err
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// special are the blocks that are not global although netip takes them to be, and those that embed an IPv4 address.
	special = []string{
		"0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24",
		"203.0.113.0/24", "240.0.0.0/4", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
	}
)

func isPublic(a netip.Addr) bool {
	a = a.Unmap()
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(special, func(block string) bool { return netip.MustParsePrefix(block).Contains(a) })
}
