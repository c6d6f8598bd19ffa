package web

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// stallTimeout is how long a client may leave a response unread.
const stallTimeout = 15 * time.Second

// Serve answers on the listener, with TLS unless certificate is nil. failed gets the error that stops it, unless that is a shutdown.
func Serve(listener net.Listener, handler http.Handler, certificate *Certificate, log *slog.Logger, failed func(error)) *http.Server {
	server := &http.Server{
		Handler:           CutOffStalled(handler, stallTimeout),
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: stallTimeout},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	serve := server.Serve
	if certificate != nil {
		server.TLSConfig = &tls.Config{GetCertificate: certificate.get}
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	go func() {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(err)
		}
	}()
	return server
}

// A Certificate is read again now and then, so that renewing it needs no restart.
type Certificate struct {
	cert, key string
	mu        sync.Mutex
	loaded    tls.Certificate
	at        time.Time
}

// LoadCertificate reads a PEM file of a chain, and one of its key.
func LoadCertificate(cert, key string) (*Certificate, error) {
	loaded, err := tls.LoadX509KeyPair(cert, key)
	return &Certificate{cert: cert, key: key, loaded: loaded, at: time.Now()}, err
}

func (c *Certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) > time.Minute {
		// Half way through a renewal the two files do not match, and the old pair stays.
		if renewed, err := tls.LoadX509KeyPair(c.cert, c.key); err == nil {
			c.loaded = renewed
		}
		c.at = time.Now()
	}
	return new(c.loaded), nil
}
