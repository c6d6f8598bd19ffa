// Package identity turns bearer tokens into principals.
package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	// Leeway is how far a clock may be from an issuer's before good tokens are refused.
	Leeway        = 30 * time.Second
	maxTokenBytes = 64 << 10
	cachedTokens  = 8192
)

// A Verifier checks tokens against the configured issuers. It is safe for concurrent use.
type Verifier struct {
	configured []endpoint.Issuer
	issuers    []*issuer
	// cache is keyed by hash, so that memory holds no usable tokens.
	cache *lru.Cache[[sha256.Size]byte, verified]
	tried chan struct{}
	// broker is set where the tokens that nodgate issues to MCP clients count.
	broker *Broker
}

// verified is the outcome of checking a good token.
type verified struct {
	credential Credential
	source     *keySource
	keys       *keySet
}

// holds reports whether the outcome can be reused. Every fetch makes a new key
// set, so a token is checked again whenever its key could have been withdrawn.
func (v verified) holds() bool {
	return time.Now().Before(v.credential.Expires.Add(Leeway)) && v.source.current.Load() == v.keys
}

// NewVerifier validates the issuers and reads their key files. It does not use the network.
func NewVerifier(issuers []endpoint.Issuer, log *slog.Logger) (*Verifier, error) {
	if len(issuers) == 0 {
		return nil, errors.New("no issuers are configured: add one, as there is no mode without authentication")
	}
	cache, err := lru.New[[sha256.Size]byte, verified](cachedTokens)
	if err != nil {
		return nil, err
	}
	seats, seatsErr := Seats(issuers)
	v := &Verifier{configured: issuers, cache: cache, tried: make(chan struct{})}
	for _, cfg := range issuers {
		if slices.ContainsFunc(v.issuers, func(i *issuer) bool { return i.Issuer.Issuer == cfg.Issuer }) {
			return nil, fmt.Errorf("issuer %s is listed twice: merge the entries", cfg.Issuer)
		}
		i, err := newIssuer(cfg, log)
		if err != nil {
			return nil, fmt.Errorf("issuer %s: %w", cfg.Issuer, err)
		}
		i.seats, v.issuers = seats, append(v.issuers, i)
	}
	if seatsErr != nil {
		return nil, seatsErr
	}
	return v, nil
}

// Run keeps the issuers' keys fresh until ctx ends. Call it once.
func (v *Verifier) Run(ctx context.Context) {
	var tried, running sync.WaitGroup
	for _, i := range v.issuers {
		if i.PublicKey == "" {
			tried.Add(1)
			running.Go(func() { i.source.keepFresh(ctx, sync.OnceFunc(tried.Done)) })
		}
	}
	tried.Wait()
	close(v.tried)
	<-ctx.Done()
	running.Wait()
}

// Tried is closed once Run has asked each issuer for its keys, with or without success.
func (v *Verifier) Tried() <-chan struct{} { return v.tried }

// Verify returns whom a token stands for. Every failure is an [*Error].
func (v *Verifier) Verify(ctx context.Context, token string) (Credential, error) {
	c, err := v.verify(ctx, token)
	if err != nil {
		return c, err
	}
	return c, nil
}

func (v *Verifier) verify(ctx context.Context, token string) (Credential, *Error) {
	if len(token) > maxTokenBytes {
		return Credential{}, invalid("", "the token is larger than 64 KiB")
	}
	hash := sha256.Sum256([]byte(token))
	result, ok := v.cache.Get(hash)
	if !ok || !result.holds() {
		parsed, unverified := parseUnverified(token)
		if parsed == nil {
			return Credential{}, errNotJWT
		}
		if unverified.has(grantClaim) {
			return v.verifyBrokered(token) // It is never cached, so that it ends with its key.
		}
		var err *Error
		if result, err = v.check(ctx, parsed, unverified); err != nil {
			return Credential{}, err
		}
		v.cache.Add(hash, result)
	}
	c := result.credential
	c.Roles = slices.Clone(c.Roles)
	return c, nil
}

func (v *Verifier) check(ctx context.Context, parsed *jwt.Token, unverified claims) (verified, *Error) {
	i := v.choose(unverified)
	if i == nil {
		return verified{}, errOtherIssuer
	}
	result, failure := i.verify(ctx, parsed)
	if result.credential.pairwise {
		return verified{}, errPairwise
	}
	// Other clients can get tokens whose audience is the command line's client.
	if failure == nil && !MeantFor(parsed.Raw, i.Audiences) && result.credential.Client != i.cliClient() {
		return verified{}, errOtherAudience
	}
	return result, failure
}

// parseUnverified reads a token without verifying it. It returns nil for what is no JWT.
func parseUnverified(token string) (*jwt.Token, claims) {
	payload := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser().ParseUnverified(token, payload)
	if err != nil {
		return nil, nil
	}
	return parsed, claims(payload)
}

// choose picks the configured issuer that is to judge a token, or nil. The
// claims are not verified yet, so this is all that they are used for.
func (v *Verifier) choose(c claims) (best *issuer) {
	bestFit := noFit
	for _, i := range v.issuers {
		if f := i.fit(c); f > bestFit {
			best, bestFit = i, f
		}
	}
	return best
}
