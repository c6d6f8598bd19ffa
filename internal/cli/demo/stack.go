// Package demo runs a gateway in front of the sample shop, and tells a story with it.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/examples/shop"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity"
)

const (
	anyPort       = "127.0.0.1:0"
	tokenLifetime = 30 * 24 * time.Hour
)

// A Stack is the sample shop, a local issuer and a gateway, with their state in one directory.
type Stack struct {
	gateway   *gateway.Gateway
	issuer    *identity.Local
	shop      *shop.Shop
	server    *http.Server
	shopURL   string
	shopToken string
}

// Start returns once the gateway is ready. It takes up whatever state dir holds.
func Start(ctx context.Context, dir, listen string, opts gateway.Options) (*Stack, error) {
	s := &Stack{}
	if err := s.start(ctx, dir, listen, opts); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context, dir, listen string, opts gateway.Options) (err error) {
	if err := s.startShop(filepath.Join(dir, "shop")); err != nil {
		return err
	}
	key := filepath.Join(dir, "issuer.key")
	if s.issuer, err = identity.OpenLocal(key); errors.Is(err, fs.ErrNotExist) {
		s.issuer, err = identity.CreateLocal(key, filepath.Join(dir, "issuer.pub"))
	}
	if err != nil {
		return err
	}
	// The variables are filled in here, since the environment belongs to the whole process.
	text := strings.NewReplacer("${NODGATE_LISTEN}", strconv.Quote(listen), "${SHOP_URL}", s.shopURL, "${SHOP_TOKEN}", s.shopToken).Replace(string(shop.Config))
	cfg, err := config.Parse(filepath.Join(dir, "nodgate.yaml"), []byte(text))
	if err != nil {
		return err
	}
	if s.gateway, err = gateway.Start(ctx, cfg, opts); err != nil {
		return err
	}
	select {
	case <-s.gateway.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startShop goes back to the last run's token and, if it can, port. Both are part of
// a tool's definition, and a call that waits across a restart runs only if that is unchanged.
func (s *Stack) startShop(dir string) (err error) {
	tokenFile, portFile := filepath.Join(dir, "token"), filepath.Join(dir, "port")
	// A first run finds neither. An empty port means any.
	token, _ := os.ReadFile(tokenFile)
	port, _ := os.ReadFile(portFile)
	s.shopToken = cmp.Or(string(token), rand.Text())
	if s.shop, err = shop.Open(dir, s.shopToken); err != nil {
		return fmt.Errorf("%w; stop any other nodgate dev that uses it, or choose another --dir", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+string(port))
	if err != nil {
		if listener, err = net.Listen("tcp", anyPort); err != nil {
			return err
		}
	}
	s.shopURL = "http://" + listener.Addr().String()
	s.server = &http.Server{Handler: s.shop, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.server.Serve(listener) }() // If it stops early, calls fail and say so.
	port = fmt.Append(nil, listener.Addr().(*net.TCPAddr).Port)
	return errors.Join(os.WriteFile(tokenFile, []byte(s.shopToken), 0o600), os.WriteFile(portFile, port, 0o600))
}

// URL is the gateway's address.
func (s *Stack) URL() string { return s.gateway.URL() }

// Failed yields the error that stopped the gateway, if one does.
func (s *Stack) Failed() <-chan error { return s.gateway.Failed() }

// Token mints a token for one of the sample identities.
func (s *Stack) Token(who Identity) (string, error) {
	return s.issuer.Mint(who.Principal, tokenLifetime)
}

// Client returns a client of the gateway for one of the sample identities.
func (s *Stack) Client(who Identity) (*client.Client, error) {
	token, err := s.Token(who)
	if err != nil {
		return nil, err
	}
	return client.New(s.URL(), token)
}

// Close stops the gateway first, so that calls in flight still find the shop.
func (s *Stack) Close(ctx context.Context) (err error) {
	if s.gateway != nil {
		err = s.gateway.Shutdown(ctx)
	}
	if s.server != nil {
		err = errors.Join(err, s.server.Close())
	}
	if s.shop != nil {
		err = errors.Join(err, s.shop.Close())
	}
	return err
}

type order struct {
	ID         string `json:"id"`
	Status     string `json:"status"`
	TotalCents int    `json:"total_cents"`
	Currency   string `json:"currency"`
}

// OpenOrder names an order that can still be cancelled or, once none can, any order.
func (s *Stack) OpenOrder(ctx context.Context) (string, error) {
	page, err := askShop[struct {
		Orders []order `json:"orders"`
	}](ctx, s, http.MethodGet, "/orders?status=open&limit=1")
	if err != nil || len(page.Orders) == 0 {
		return "A-1", err
	}
	return page.Orders[0].ID, nil
}

// askShop goes to the shop itself, without the gateway in between.
func askShop[Answer any](ctx context.Context, s *Stack, method, path string) (answer Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, method, s.shopURL+path, nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+s.shopToken)
	request.Header.Set("Nodgate-Tenant", identity.LocalIssuer)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("the shop answered %s with %s", path, response.Status)
	}
	err = json.UnmarshalRead(response.Body, &answer)
	return answer, err
}
