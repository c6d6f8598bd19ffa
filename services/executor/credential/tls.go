package credential

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// ConnectTimeout bounds connecting to a backend, and its TLS handshake.
const ConnectTimeout = 4 * time.Second

// Dialer connects with the files as they are at that moment, so a rotation needs no reload. It speaks HTTP/1.1.
func Dialer(files *endpoint.ClientTLS) func(ctx context.Context, network, address string) (net.Conn, error) {
	return clientTLS{files: files}.dial
}

type clientTLS struct {
	// files is nil if the backend has none.
	files *endpoint.ClientTLS
	// public has the system's CAs count beside a configured one.
	public bool
}

func (c clientTLS) dial(ctx context.Context, network, address string) (net.Conn, error) {
	settings, err := c.load()
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: ConnectTimeout}, Config: settings}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, heard: make(chan struct{})}, nil
}

func (c clientTLS) load() (*tls.Config, error) {
	files, settings := c.files, &tls.Config{MinVersion: tls.VersionTLS12}
	if files == nil {
		return settings, nil
	}
	if files.CA != "" {
		authorities, err := readPEM(files.CA)
		settings.RootCAs = x509.NewCertPool()
		if err == nil && c.public {
			settings.RootCAs, err = x509.SystemCertPool()
		}
		if err != nil {
			return nil, err
		}
		if !settings.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no certificate; save it as PEM", files.CA)
		}
	}
	if files.Cert != "" {
		cert, certErr := readPEM(files.Cert)
		key, keyErr := readPEM(files.Key)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("%w; give a PEM certificate chain and its unencrypted key", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The operator names the file.
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// A watchedConn remembers how its first read ended. Under TLS 1.3 a client's
// handshake is over before the server has seen its certificate, so a refusal
// arrives in place of the first answer, and net/http may report a broken pipe instead.
type watchedConn struct {
	net.Conn
	once     sync.Once
	heard    chan struct{}
	firstErr error
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.once.Do(func() {
		if n == 0 {
			c.firstErr = err
		}
		close(c.heard)
	})
	return n, err
}

// Write lets the reader find out why the server hung up, before net/http closes the connection under it.
func (c *watchedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.heard:
		case <-time.After(time.Second):
		}
	}
	return n, err
}

// certificateAlerts are RFC 8446's: handshake_failure, bad_certificate to
// certificate_unknown, unknown_ca, access_denied, decrypt_error and certificate_required.
var certificateAlerts = []tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 51, 116}

// Rejection returns the alert with which the server ended the handshake, and
// so read no request, or else nil. conn is the failed request's, if it got one.
func Rejection(conn net.Conn, err error) error {
	if watched, ok := conn.(*watchedConn); ok {
		select {
		case <-watched.heard:
			err = watched.firstErr
		default:
			return nil
		}
	}
	// crypto/tls does not export the type of the alerts that it receives.
	remote, ok := errors.AsType[*net.OpError](err)
	if ok && remote.Op == "remote error" && slices.ContainsFunc(certificateAlerts, func(alert tls.AlertError) bool { return alert.Error() == remote.Err.Error() }) {
		return remote
	}
	return nil
}
