package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
)

const patience = 10 * time.Minute

// byLoopback has the browser bring the code to a port of this machine, as RFC 8252 describes.
func byLoopback(ctx context.Context, provider *identity.Client, r Request) (*oauth2.Token, error) {
	redirect, err := url.Parse(r.RedirectURI)
	if err != nil || redirect.Scheme != "http" || !endpoint.IsLoopback(redirect.Hostname()) {
		return nil, errors.New("the gateway names no redirect URI on loopback; use --device")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(redirect.Hostname(), cmp.Or(redirect.Port(), "0")))
	if err != nil {
		return nil, fmt.Errorf("%w; free the port, or use --device", err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	redirect.Host = net.JoinHostPort(redirect.Hostname(), port)

	attempt, answers := identity.NewAttempt(), make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != attempt.State {
			http.Error(w, "This is not the sign-in that nodgate login is waiting for.", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "You can close this tab, and go back to the terminal.\n") // The code has arrived in any case.
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go server.Serve(listener) //nolint:errcheck // It ends with the shutdown below.
	defer func() {
		// A browser can hold a spare connection open, which is not worth waiting for.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(ctx), server.Close())
	}()

	r.Prompt(provider.Page(attempt, redirect.String(), r.Fresh), "")
	select {
	case answer := <-answers:
		if answer.Has("error") {
			return nil, fmt.Errorf("the provider said %.60q", answer.Get("error"))
		}
		return provider.Redeem(ctx, attempt, redirect.String(), answer.Get("code"))
	case <-time.After(patience):
		return nil, errors.New("no browser came back; if yours is on another machine, use --device")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
