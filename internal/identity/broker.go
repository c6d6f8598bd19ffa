package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/intent"
)

// BrokerTokenLife is the longest that an access token of the broker lasts, and so how old its roles can be.
const BrokerTokenLife = 10 * time.Minute

const grantClaim = "nodgate_grant"

// A Broker is nodgate as the issuer of MCP clients' access tokens. The decision key signs them.
type Broker struct {
	PublicURL string
	// Keys returns the decision keys that were in force within a time, unless they were compromised.
	Keys func(within time.Duration) []ed25519.PublicKey
}

type brokerClaims struct {
	jwt.RegisteredClaims
	Grant    string           `json:"nodgate_grant"`
	Provider string           `json:"nodgate_provider"`
	Caller   intent.Principal `json:"nodgate_caller"`
}

// Resource is the one audience of the broker's tokens.
func (b Broker) Resource() string { return b.PublicURL + "/mcp" }

// Sign returns a token for the agent of a person who signed in with the provider.
func (b Broker) Sign(key ed25519.PrivateKey, grant, provider string, p intent.Principal, expires time.Time) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, brokerClaims{Grant: grant, Provider: provider, Caller: asAgent(p), RegisteredClaims: jwt.RegisteredClaims{
		Issuer: b.PublicURL, Audience: []string{b.Resource()}, Subject: p.Subject, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(time.Now()), ExpiresAt: jwt.NewNumericDate(expires),
	}})
	token.Header["typ"] = "at+jwt"
	return token.SignedString(key)
}

// asAgent takes from p all that lets a person decide, administer or enrol.
func asAgent(p intent.Principal) intent.Principal {
	p.Kind, p.ApproverClient, p.Roles = intent.Agent, false, withoutBuiltIn(p.Roles)
	return p
}

// With returns a verifier that accepts the broker's tokens too. It shares v's keys, and needs no Run of its own.
func (v *Verifier) With(b Broker) *Verifier {
	v = new(*v)
	v.broker = &b
	return v
}

func (v *Verifier) verifyBrokered(token string) (Credential, *Error) {
	if v.broker == nil {
		return Credential{}, invalid("aud", "the token was issued to an MCP client, and is good only at /mcp")
	}
	var c brokerClaims
	_, err := newParser([]string{jwt.SigningMethodEdDSA.Alg()}, v.broker.Resource()).ParseWithClaims(token, &c, func(*jwt.Token) (any, error) {
		var set jwt.VerificationKeySet
		for _, key := range v.broker.Keys(BrokerTokenLife + Leeway) {
			set.Keys = append(set.Keys, key)
		}
		return set, nil
	})
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return Credential{}, invalid("exp", "the token has expired; get a new one")
	case err != nil || c.Issuer != v.broker.PublicURL:
		return Credential{}, invalid("", "the token is not this gateway's, or its key has been replaced; get a new one")
	}
	for _, i := range v.issuers {
		seated := func(s Seat) bool { return s.Issuer == c.Provider && s.Tenant == c.Caller.Tenant }
		if i.Issuer.Issuer == c.Provider && i.Brokers() && slices.ContainsFunc(i.seats, seated) {
			return Credential{Principal: asAgent(c.Caller), Issuer: &i.Issuer, Expires: c.ExpiresAt.Time, ID: c.ID, Grant: c.Grant}, nil
		}
	}
	return Credential{}, errOtherIssuer
}
