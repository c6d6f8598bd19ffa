package oauth

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

// The proxy takes every tunnel to the one server here, so nothing leaves loopback whatever a name resolves to.
func TestDocumentsComeOnlyFromPublicAddresses(t *testing.T) {
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, name, redirect := "https://"+r.Host+r.URL.Path, "Editor", "http://localhost/callback"
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/client.json", http.StatusFound)
		case "/copy":
			id = "https://example.com/client.json"
		case "/large":
			name = strings.Repeat("x", maxBodyBytes)
		case "/unsafe":
			redirect = "http://example.com/callback"
		}
		fmt.Fprintf(w, `{"client_id":%q,"client_name":%q,"redirect_uris":[%q]}`, id, name, redirect)
	}))
	defer site.Close()
	tunnels := make(chan string, 100)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels <- r.Host
		far, err := net.Dial("tcp", site.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		if near, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer near.Close()
			_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
			go io.Copy(far, near) //nolint:errcheck // It ends with the connection.
			_, _ = io.Copy(near, far)
		}
	}))
	defer proxy.Close()

	const public = "93.184.215.14"
	d, resolved := newDocuments(), public
	d.fetches.SetLimit(1e6)
	d.roots = x509.NewCertPool()
	d.roots.AddCert(site.Certificate())
	d.proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
	d.lookup = func(context.Context, string, string) (all []netip.Addr, _ error) {
		for address := range strings.FieldsSeq(resolved) {
			all = append(all, netip.MustParseAddr(address))
		}
		return all, nil
	}

	for _, resolved = range []string{
		"", "127.0.0.1", "::1", "0.0.0.0", "10.0.0.1", "100.64.0.1", "fe80::1", "fd00::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "2002:a00:1::", public + " 10.0.0.1",
	} {
		if _, err := d.client(t.Context(), "https://example.com/client.json"); err == nil || len(tunnels) > 0 {
			t.Fatalf("a name for %q was fetched", resolved)
		}
	}
	resolved = public
	for range 2 {
		if c, err := d.client(t.Context(), "https://example.com/client.json"); err != nil || c.Name != "Editor" || !c.redirectsTo("http://localhost:8765/callback") {
			t.Fatalf("got %+v, %v", c, err)
		}
	}
	if asked := <-tunnels; asked != public+":443" || len(tunnels) > 0 {
		t.Errorf("the proxy was asked for %s and %d more, want the checked address once", asked, len(tunnels))
	}
	for _, id := range []string{
		"example.com/moved", "example.com/copy", "example.com/large", "example.com/unsafe", "example.com", "example.com/a/../b", "a@example.com/b", "uncertified.example/b",
	} {
		if _, err := d.client(t.Context(), "https://"+id); err == nil {
			t.Errorf("%s was accepted", id)
		}
	}
}
