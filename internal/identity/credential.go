package identity

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Credential is a verified token: whom it stands for, and what it says of the sign-in behind it.
type Credential struct {
	intent.Principal
	Issuer  *endpoint.Issuer
	Expires time.Time
	// AuthTime is when the person last authenticated, or zero if the token does not say.
	AuthTime time.Time
	// Contexts are the values of acr and of Entra's acrs.
	Contexts  []string
	Nonce, ID string
	// Names are the display name and the email addresses in the token.
	Names []string
	// Grant is set for a token of the broker, and names the connection of a client that it belongs to.
	Grant string
	// pairwise is set if the subject differs from one application to the next.
	pairwise bool
}

var errPairwise = invalid("oid", "the token has no oid, and Entra gives a person another sub in each application; ask for the scope profile")

func (c claims) credential(p intent.Principal, issuer *endpoint.Issuer, expires time.Time) Credential {
	credential := Credential{
		Principal: p, Issuer: issuer, Expires: expires,
		Contexts: append(list(c["acr"]), list(c["acrs"])...), Nonce: c.text("nonce"), ID: c.text("jti"),
		Names: c.names(), pairwise: c.fromEntra() && !c.has("oid") && issuer.SubjectClaim == "",
	}
	if seconds, err := strconv.ParseFloat(c.text("auth_time"), 64); err == nil {
		credential.AuthTime = time.Unix(int64(seconds), 0)
	}
	return credential
}

// SignedInSince reports whether the person authenticated after the given time, in a way that the issuer's step_up accepts.
func (c Credential) SignedInSince(since time.Time) bool {
	if c.AuthTime.Before(since) || time.Until(c.AuthTime) > Leeway {
		return false
	}
	rule := c.Issuer.StepUp
	return rule == nil || rule.ACR == nil || slices.ContainsFunc(c.Contexts, func(acr string) bool { return slices.Contains(rule.ACR, acr) })
}

// StepsUp reports whether the token itself counts as step-up.
func (c Credential) StepsUp(now time.Time) bool {
	return c.Issuer.StepUp != nil && c.SignedInSince(now.Add(-c.Issuer.StepUp.MaxAge))
}

type credentialKey struct{}

// CredentialFrom is [From] with the rest of the token. Call it only behind [Verifier.Require].
func CredentialFrom(ctx context.Context) Credential {
	c, _ := ctx.Value(credentialKey{}).(Credential)
	return c
}

// VerifyID verifies the ID token that the named issuer gave a client for a person's sign-in.
func (v *Verifier) VerifyID(ctx context.Context, name, client, token string) (Credential, error) {
	named := slices.IndexFunc(v.issuers, func(i *issuer) bool { return i.Issuer.Issuer == name })
	c, err := v.issuers[named].verifyFor(ctx, client, token)
	if err != nil {
		return c, err
	}
	if c.Client != "" && c.Client != client {
		return Credential{}, invalid("azp", "the ID token was issued to another client")
	}
	// An ID token has none of the claims by which an access token says these.
	c.Kind, c.Client, c.ApproverClient = intent.Person, client, listed(c.Issuer.ApproverClients, client)
	return c, nil
}

// Alone returns an ID token's credential for a sign-in that does not go by the access token. That one came
// straight from the provider, whatever its audience, and is read only for an alias that the ID token lacks.
func (c Credential) Alone(accessToken string) (Credential, error) {
	if c.pairwise {
		return Credential{}, errPairwise
	}
	_, access := parseUnverified(accessToken)
	if subject, alias, byAlias := access.subject(); byAlias && subject == c.Subject && c.Issuer.SubjectClaim == "" {
		c.Alias = alias
	}
	return c, nil
}

// verifyFor verifies a token that is meant for another audience than the API.
func (i *issuer) verifyFor(ctx context.Context, audience, token string) (Credential, error) {
	i = new(*i)
	i.parser = newParser(i.Algorithms, audience)
	parsed, _ := parseUnverified(token)
	if parsed == nil {
		return Credential{}, errNotJWT
	}
	result, failure := i.verify(ctx, parsed)
	if failure != nil {
		return Credential{}, failure
	}
	return result.credential, nil
}
