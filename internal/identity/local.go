package identity

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// The names in tokens of the local issuer.
const (
	LocalIssuer         = "urn:nodgate:local"
	LocalAudience       = "nodgate"
	LocalApproverClient = "nodgate-cli"
	LocalAgentClient    = "nodgate-agent"
)

// Local issues tokens for a team without an identity provider. Whoever can read
// its private key can be anyone; the server needs only the public key.
type Local struct {
	key ed25519.PrivateKey
}

// NewLocal returns the local issuer of a key.
func NewLocal(key ed25519.PrivateKey) *Local { return &Local{key: key} }

// CreateLocal makes a local issuer with a new key pair. It never overwrites a file.
func CreateLocal(privatePath, publicPath string) (*Local, error) {
	key, err := keyfile.Create(privatePath, publicPath)
	if err != nil {
		return nil, err
	}
	return NewLocal(key), nil
}

// OpenLocal opens a local issuer that [CreateLocal] made.
func OpenLocal(privatePath string) (*Local, error) {
	key, err := keyfile.ReadPrivate(privatePath)
	if err != nil {
		return nil, err
	}
	return NewLocal(key), nil
}

// Mint returns a token for p. As with any issuer, p.Tenant counts only if the
// configuration lists it under tenants.
func (l *Local) Mint(p intent.Principal, lifetime time.Duration) (string, error) {
	if p.Subject == "" {
		return "", errors.New("a token needs a subject")
	}
	if lifetime <= 0 {
		return "", fmt.Errorf("a token's lifetime must be positive, not %s", lifetime)
	}
	now := time.Now()
	c := jwt.MapClaims{
		"iss": LocalIssuer, "aud": LocalAudience, "sub": p.Subject,
		"iat": now.Unix(), "exp": now.Add(lifetime).Unix(),
	}
	for name, value := range map[string]string{"name": p.Name, "azp": p.Client, "tid": p.Tenant} {
		if value != "" {
			c[name] = value
		}
	}
	if len(p.Roles) > 0 {
		c["roles"] = p.Roles
	}
	switch p.Kind {
	case intent.Person:
		c["idtyp"] = "user"
	case intent.Agent:
		c["idtyp"], c["act"] = "user", map[string]string{"sub": p.Client}
	case intent.App:
		c["idtyp"] = "app"
	default:
		return "", fmt.Errorf("a token's kind must be person, agent or app, not %q", p.Kind)
	}
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, c).SignedString(l.key)
}

// enrolmentAudience keeps an enrolment code from being a token, and a token from being a code.
const enrolmentAudience = "urn:nodgate:enrolment"

// EnrolmentCode lets a person enrol one passkey, on the word of whoever holds the issuer's key.
func (l *Local) EnrolmentCode(tenant, subject string, lifetime time.Duration) (string, error) {
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": LocalIssuer, "aud": enrolmentAudience, "tid": tenant, "sub": subject,
		"jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(lifetime).Unix(),
	}).SignedString(l.key)
}

// VerifyEnrolment verifies a code from [Local.EnrolmentCode].
func (v *Verifier) VerifyEnrolment(ctx context.Context, code string) (Credential, bool) {
	for _, i := range v.issuers {
		if i.PublicKey == "" {
			continue
		}
		if c, err := i.verifyFor(ctx, enrolmentAudience, code); err == nil {
			return c, true
		}
	}
	return Credential{}, false
}
