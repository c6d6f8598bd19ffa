// Package login gets a person's token through their browser, and keeps it fresh in a file of theirs.
package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// margin is how long before its end a token is replaced.
const margin = time.Minute

// saved is the file of one gateway.
type saved struct {
	Gateway string    `json:"gateway"`
	Login   api.Login `json:"login"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
	Refresh string    `json:"refresh,omitempty"`
}

func pathOf(gateway string) (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "nodgate", "logins", intent.Hash(gateway)[:32]+".json"), err
}

func discover(ctx context.Context, how api.Login) (*identity.Client, error) {
	provider, err := how.Discover(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", how.Issuer, err)
	}
	return provider, nil
}

// A Request is one sign-in.
type Request struct {
	Gateway string
	api.Login
	// Fresh asks the provider to authenticate the person again.
	Fresh bool
	// Device is for a machine without a browser.
	Device bool
	// Prompt tells the person which page to open and, with Device, which code to enter.
	Prompt func(address, code string)
	// Check tries the token before it is kept.
	Check func(token string) error
}

// SignIn waits for the person to confirm in a browser, and keeps their token.
func SignIn(ctx context.Context, r Request) error {
	provider, err := discover(ctx, r.Login)
	if err != nil {
		return err
	}
	var tokens *oauth2.Token
	if r.Device {
		tokens, err = provider.ByDevice(ctx, r.Fresh, r.Prompt)
	} else {
		tokens, err = byLoopback(ctx, provider, r)
	}
	if err != nil {
		return fmt.Errorf("the sign-in was not completed: %w", err)
	}
	s := saved{Gateway: r.Gateway, Login: r.Login}
	if err := s.take(tokens); err != nil {
		return err
	}
	if err := r.Check(s.Token); err != nil {
		return err
	}
	return locked(ctx, r.Gateway, s.write)
}

func (s *saved) take(tokens *oauth2.Token) error {
	if s.Token, s.Refresh = tokens.AccessToken, tokens.RefreshToken; s.Login.GoesByID(s.Token) {
		s.Token = identity.IDTokenOf(tokens)
	}
	// The gateway verifies the token. Here it only has to say when to refresh it.
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(s.Token, &claims); err != nil || claims.ExpiresAt == nil {
		return errors.New("the provider's token is not a JWT that expires; check the issuer's sign_in.scopes and sign_in.token")
	}
	s.Expires = claims.ExpiresAt.Time
	return nil
}

// write replaces the file in one step, with a new one that only its owner can read.
func (s *saved) write(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), "new")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // It is gone once it has been renamed.
	if err := errors.Join(json.MarshalWrite(file, s), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// locked has commands take turns, since a refresh token may be good only once.
func locked(ctx context.Context, gateway string, do func(path string) error) error {
	path, err := pathOf(gateway)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	return errors.Join(do(path), lock.Unlock())
}

func exists(gateway string) bool {
	path, err := pathOf(gateway)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// Token returns a current token for the gateway, or nothing if nobody has signed in to it.
func Token(ctx context.Context, gateway string) (string, error) {
	if !exists(gateway) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var s saved
	err := locked(ctx, gateway, func(path string) error {
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &s)
		}
		switch left := time.Until(s.Expires); {
		case err != nil:
			return err
		case left > margin, left > 0 && s.Refresh == "":
			return nil
		case s.Refresh == "":
			return errors.New("it has expired")
		}
		provider, err := discover(ctx, s.Login)
		if err != nil {
			return err
		}
		tokens, err := provider.Refresh(ctx, s.Refresh)
		if err == nil {
			err = s.take(tokens)
		}
		if err != nil {
			return err
		}
		return s.write(path)
	})
	if err != nil {
		return "", fmt.Errorf("your sign-in to %s cannot be used (%w); run nodgate login", gateway, err)
	}
	return s.Token, nil
}

// Forget removes what SignIn kept, and reports whether there was any.
func Forget(ctx context.Context, gateway string) (bool, error) {
	if !exists(gateway) {
		return false, nil
	}
	err := locked(ctx, gateway, os.Remove)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return true, err
}
