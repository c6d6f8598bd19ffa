package identity

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	fetchTimeout     = 10 * time.Second
	maxDocumentBytes = 1 << 20
	maxRedirects     = 3
	minRSABits       = 2048
)

// A provider is an issuer that publishes its keys through OIDC discovery.
type provider struct {
	name     string
	loopback bool
	client   *http.Client
}

func newProvider(name string) (*provider, error) {
	u, err := url.Parse(authority(name))
	if err != nil || u.Host == "" {
		return nil, errors.New("it is not a URL: give the provider's https address, or set public_key")
	}
	p := &provider{name: name, loopback: endpoint.IsLoopback(u.Hostname())}
	p.client = &http.Client{CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errors.New("too many redirects")
		}
		return p.permit(r.URL)
	}}
	return p, p.permit(u)
}

// permit refuses an address from which keys could be altered on their way here.
func (p *provider) permit(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "http" && p.loopback && endpoint.IsLoopback(u.Hostname()) {
		return nil
	}
	return fmt.Errorf("%q must use https: plain http is for an issuer on loopback only", u.Redacted())
}

func (p *provider) discoveryURL() string {
	return strings.TrimSuffix(authority(p.name), "/") + "/.well-known/openid-configuration"
}

// keys runs discovery each time, because a provider can move its key set.
func (p *provider) keys(ctx context.Context) (*keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()

	discovery, err := get[struct {
		Issuer  string `json:"issuer"`
		JWKSURI string `json:"jwks_uri"`
	}](ctx, p, p.discoveryURL())
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	namesTenants := tenantAlias.MatchString(p.name) && multiTenant(p.name) && strings.Contains(discovery.Issuer, tenantPlaceholder)
	if discovery.Issuer != p.name && !namesTenants {
		return nil, fmt.Errorf("the provider calls itself %.200q: configure exactly that as the issuer", discovery.Issuer)
	}

	document, err := get[struct {
		Keys []jsontext.Value `json:"keys"`
	}](ctx, p, discovery.JWKSURI)
	if err != nil {
		return nil, fmt.Errorf("jwks_uri: %w", err)
	}
	set := &keySet{issuer: discovery.Issuer}
	for _, raw := range document.Keys {
		if k, ok := signingKey(raw); ok {
			set.keys = append(set.keys, k)
		}
	}
	if len(set.keys) == 0 {
		return nil, fmt.Errorf("jwks_uri: none of its %d keys is a usable signing key", len(document.Keys))
	}
	return set, nil
}

func get[T any](ctx context.Context, p *provider, address string) (document T, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document, err
	}
	if err := p.permit(req.URL); err != nil {
		return document, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := p.client.Do(req)
	if err != nil {
		return document, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return document, fmt.Errorf("%s answered %d", req.URL.Redacted(), resp.StatusCode)
	}
	err = json.UnmarshalRead(http.MaxBytesReader(nil, resp.Body, maxDocumentBytes), &document)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return document, fmt.Errorf("%s answered with more than 1 MiB", req.URL.Redacted())
	}
	return document, err
}

// signingKey reads one JWK. Keys are read one by one, and not by jwkset's own
// client, which fails a whole set for one bad key and drops Entra's issuer member.
func signingKey(raw jsontext.Value) (key, bool) {
	var jwk struct {
		jwkset.JWKMarshal
		Issuer string `json:"issuer"`
	}
	if json.Unmarshal(raw, &jwk) != nil ||
		jwk.USE != "" && jwk.USE != jwkset.UseSig ||
		len(jwk.KEYOPS) > 0 && !slices.Contains(jwk.KEYOPS, jwkset.KeyOpsVerify) {
		return key{}, false
	}
	// Trust comes from TLS, so certificates that accompany the key are left out.
	material := jwkset.JWKMarshal{KTY: jwk.KTY, CRV: jwk.CRV, X: jwk.X, Y: jwk.Y, N: jwk.N, E: jwk.E}
	parsed, err := jwkset.NewJWKFromMarshal(material, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return key{}, false
	}
	if public, ok := parsed.Key().(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return key{}, false
	}
	return key{id: jwk.KID, algorithm: jwk.ALG.String(), issuer: jwk.Issuer, public: parsed.Key()}, true
}
