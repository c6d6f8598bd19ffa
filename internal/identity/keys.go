package identity

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/pace"
)

const (
	refreshEvery = time.Hour
	// Anyone can send an unknown key ID, so the fetches that it causes are rationed.
	refetchEvery = time.Minute
	refetchBurst = 3
	// refetchWait is the longest that a request waits for a fetch.
	refetchWait = 3 * time.Second
)

var retryPause = pace.Backoff{First: 500 * time.Millisecond, Longest: 30 * time.Second}

// A key checks signatures. Empty fields do not restrict its use.
type key struct {
	id, algorithm, issuer string
	public                crypto.PublicKey
}

// A keySet is what an issuer published at one moment. It never changes.
type keySet struct {
	// issuer is the iss of its tokens, and can hold the tenant placeholder.
	issuer string
	keys   []key
}

// candidates returns the keys that may have signed t.
func (s *keySet) candidates(t *jwt.Token, c claims) (jwt.VerificationKeySet, error) {
	id, _ := t.Header["kid"].(string)
	var found jwt.VerificationKeySet
	for _, k := range s.keys {
		if (id == "" || k.id == "" || k.id == id) &&
			(k.algorithm == "" || k.algorithm == t.Method.Alg()) &&
			(k.issuer == "" || c.issuedBy(k.issuer)) {
			found.Keys = append(found.Keys, k.public)
		}
	}
	if len(found.Keys) == 0 {
		return found, errUnknownKey
	}
	return found, nil
}

// A keySource holds the last good keys of one issuer.
type keySource struct {
	// current is nil until the first fetch succeeds.
	current     atomic.Pointer[keySet]
	multiTenant bool

	provider     *provider
	log          *slog.Logger
	refreshEvery time.Duration
	refetches    *rate.Limiter
	fetching     singleflight.Group
	failing      atomic.Bool
}

func newKeySource(cfg endpoint.Issuer, log *slog.Logger) (*keySource, error) {
	s := &keySource{
		multiTenant:  multiTenant(cfg.Issuer),
		log:          log,
		refreshEvery: refreshEvery,
		refetches:    rate.NewLimiter(rate.Every(refetchEvery), refetchBurst),
	}
	if cfg.PublicKey == "" {
		var err error
		s.provider, err = newProvider(cfg.Issuer)
		return s, err
	}
	if !slices.Contains(cfg.Algorithms, jwt.SigningMethodEdDSA.Alg()) {
		return nil, errors.New("public_key is an Ed25519 key: set algorithms to [EdDSA]")
	}
	public, err := keyfile.ReadPublic(cfg.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("public_key: %w", err)
	}
	s.current.Store(&keySet{issuer: cfg.Issuer, keys: []key{{public: public}}})
	return s, nil
}

// keepFresh fetches until ctx ends, and calls tried after each attempt.
func (s *keySource) keepFresh(ctx context.Context, tried func()) {
	for failures := 0; ; failures++ {
		select {
		case <-s.fetch(ctx, func() bool { return true }):
		case <-ctx.Done():
		}
		tried()
		pause := retryPause.After(failures)
		if !s.failing.Load() {
			pause, failures = s.refreshEvery, 0
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

// refetch looks for new keys on behalf of a request, if the ration allows. It
// reports whether the keys are as fresh as the issuer was able to make them.
func (s *keySource) refetch(ctx context.Context) bool {
	select {
	// Other requests share the fetch, so it must outlive this one.
	case <-s.fetch(context.WithoutCancel(ctx), s.refetches.Allow):
		return !s.failing.Load()
	case <-time.After(refetchWait):
	case <-ctx.Done():
	}
	return false
}

// fetch joins the fetch under way, or starts one if allowed. The channel yields when there is none any more.
func (s *keySource) fetch(ctx context.Context, allowed func() bool) <-chan singleflight.Result {
	return s.fetching.DoChan("", func() (any, error) {
		if allowed() {
			s.update(ctx)
		}
		return nil, nil
	})
}

func (s *keySource) update(ctx context.Context) {
	keys, err := s.provider.keys(ctx)
	if err == nil {
		s.current.Store(keys)
	}
	wasFailing := s.failing.Swap(err != nil)
	switch {
	case err != nil && ctx.Err() == nil:
		s.log.Warn("cannot fetch an issuer's signing keys", "issuer", s.provider.name, "error", err, "has_earlier_keys", s.current.Load() != nil)
	case err == nil && wasFailing:
		s.log.Info("an issuer's signing keys are available again", "issuer", s.provider.name)
	}
}
