package apis_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// An authority is a private CA.
type authority struct {
	t    *testing.T
	root *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  string
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t}
	cert, key := a.issue(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, Subject: pkix.Name{CommonName: "root"}})
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	rig.Must(t, err)
	a.root, a.key, a.pem = pair.Leaf, pair.PrivateKey.(*ecdsa.PrivateKey), cert
	return a
}

func (a *authority) issue(template *x509.Certificate) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(a.t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	parent, signer := a.root, a.key
	if parent == nil {
		parent, signer = template, private
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, parent, private.Public(), signer)
	rig.Must(a.t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(a.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func (a *authority) issueClient(dir string) {
	cert, key := a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: "gateway"}})
	write(a.t, dir, "client.pem", "\uFEFF"+strings.ReplaceAll(cert, "\n", "\r\n"))
	write(a.t, dir, "client.key", key)
}

// front returns the URL of a proxy to the backend that admits only the authority's clients.
func (a *authority) front(backend *rig.Backend, version uint16) string {
	target, _ := url.Parse(backend.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) { rig.Drop(w, r) }
	cert, key := a.issue(&x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"api.test"}})
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	rig.Must(a.t, err)
	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Config.SetKeepAlivesEnabled(false)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(), MaxVersion: version}
	server.TLS.ClientCAs.AddCert(a.root)
	server.StartTLS()
	a.t.Cleanup(server.Close)
	return server.URL
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	r, ca, stranger := rig.Prepare(t, ""), newAuthority(t), newAuthority(t)
	r.YAML = `
limits: {argument_bytes: 512KiB}
backends:
  old: {http: {base_url: "` + ca.front(r.Backend, tls.VersionTLS12) + `", tls: &files {ca: ca.pem, cert: client.pem, key: client.key}}}
  new: {http: {base_url: "` + ca.front(r.Backend, tls.VersionTLS13) + `", tls: *files}}
tools:
  pay_1.2: &pay {backend: old, request: POST /pay, input: {type: object, properties: {memo: {type: string}}}, roles: [], approval: {roles: [Approve], quorum: 0}}
  pay_1.3: {<<: *pay, backend: new}`
	write(t, r.Dir, "ca.pem", stranger.pem)
	stranger.issueClient(r.Dir)
	r.Node = r.Start()
	agent := r.Agent("requester")
	pay := func(memo string, want intent.Status, phrases ...string) {
		t.Helper()
		for _, tool := range []string{"pay_1.2", "pay_1.3"} {
			agent.Call(tool, `{"memo":"`+memo+`"}`).Want(want, phrases...)
		}
	}
	pay("a", intent.Failed, "does not trust")

	write(t, r.Dir, "ca.pem", ca.pem)
	// The longer requests are still being written when the server hangs up.
	for _, size := range []int{1, 10, 5_000, 100_000, 400_000} {
		pay(strings.Repeat("b", size), intent.Failed, "client certificate")
	}
	r.Backend.WantEffects(0)

	ca.issueClient(r.Dir)
	pay("c", intent.Succeeded)
	r.Backend.Handle(rig.Drop)
	pay("d", intent.Unknown)
}
