package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// tenantPlaceholder stands for a token's tid in the name of a multi-tenant issuer.
const tenantPlaceholder = "{tenantid}"

// algorithms are the ones that can be pinned. None is symmetric: whoever can
// check such a signature can also make one.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

var (
	guid        = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	tenantAlias = regexp.MustCompile(`[^/]/(common|organizations)(/v2\.0)?/?$`)
)

// An issuer judges the tokens of one configured identity provider.
type issuer struct {
	endpoint.Issuer
	// parser is nil for an issuer whose people only sign in, and send none of its tokens.
	parser *jwt.Parser
	source *keySource
	// seats are those of all issuers.
	seats []Seat
	// conditions are those of GrantRoles.
	conditions []*expr.Expr
}

func newIssuer(cfg endpoint.Issuer, log *slog.Logger) (*issuer, error) {
	// golang-jwt takes an empty list as "do not check", so none may be empty.
	switch {
	case cfg.Issuer == "":
		return nil, errors.New("issuer is empty: set it to the iss claim of the provider's tokens")
	case len(cfg.Audiences) == 0 && cfg.SignIn == nil || slices.Contains(cfg.Audiences, ""):
		return nil, errors.New("audiences is empty or has an empty entry: list the aud values of tokens meant for nodgate")
	case len(cfg.Algorithms) == 0:
		return nil, errors.New("algorithms is empty: list the provider's, such as RS256")
	case len(cfg.Tenants) == 0 && multiTenant(cfg.Issuer):
		return nil, errors.New("it signs for every tenant of the provider: list yours under tenants")
	}
	for _, alg := range cfg.Algorithms {
		if !slices.Contains(algorithms, alg) {
			return nil, fmt.Errorf("algorithm %q is not supported: use one of %s", alg, strings.Join(algorithms, ", "))
		}
	}
	source, err := newKeySource(cfg, log)
	if err != nil {
		return nil, err
	}
	i := &issuer{Issuer: cfg, source: source}
	for n, grant := range cfg.GrantRoles {
		condition, err := claimsEnv.Compile(grant.When, expr.Bool)
		if err != nil {
			return nil, fmt.Errorf("grant_roles.%d.when: %w", n, err)
		}
		i.conditions = append(i.conditions, condition)
	}
	audiences := cfg.Audiences
	if cli := i.cliClient(); cli != "" {
		audiences = append(slices.Clip(audiences), cli)
	}
	if len(audiences) > 0 {
		i.parser = newParser(cfg.Algorithms, audiences...)
	}
	return i, nil
}

// cliClient returns the client whose ID tokens count as bearer tokens, if there is one.
func (i *issuer) cliClient() string {
	if i.SignIn == nil || i.SignIn.Token == endpoint.AccessToken {
		return ""
	}
	return i.SignIn.CLIClientID
}

func newParser(algorithms []string, audiences ...string) *jwt.Parser {
	return jwt.NewParser(
		jwt.WithValidMethods(algorithms),
		jwt.WithAudience(audiences...),
		jwt.WithExpirationRequired(),
		jwt.WithLeeway(Leeway),
		jwt.WithStrictDecoding(),
		jwt.WithJSONNumber(),
	)
}

func multiTenant(name string) bool {
	// A Keycloak realm can be called "common" and is still one directory.
	return strings.Contains(name, tenantPlaceholder) || tenantAlias.MatchString(name) && !strings.Contains(name, "/realms/")
}

// authority is the address at which the named issuer can be discovered.
func authority(name string) string {
	if strings.Contains(name, "/v2.0") {
		return strings.Replace(name, tenantPlaceholder, "organizations", 1)
	}
	return strings.Replace(name, tenantPlaceholder, "common", 1)
}

// CanonicalID lowers the case of a GUID and leaves any other ID alone. A
// principal's tenant has this form.
func CanonicalID(id string) string {
	if guid.MatchString(id) {
		return strings.ToLower(id)
	}
	return id
}

func listed(ids []string, id string) bool {
	id = CanonicalID(id)
	return id != "" && slices.ContainsFunc(ids, func(other string) bool { return CanonicalID(other) == id })
}

// A fit is how well an issuer suits a token. Higher is better.
type fit int

const (
	noFit fit = iota
	// Only discovery tells what a multi-tenant issuer calls itself: Entra v1 uses another host.
	undiscovered
	otherTenant
	listedTenant
	exactName
)

func (i *issuer) fit(c claims) fit {
	keys := i.source.current.Load()
	switch {
	case !i.source.multiTenant && c.text("iss") == i.Issuer.Issuer:
		return exactName
	case !i.source.multiTenant || c.text("tid") == "":
		return noFit
	case keys == nil:
		return undiscovered
	case !c.issuedBy(keys.issuer):
		return noFit
	case listed(i.Tenants, c.text("tid")):
		return listedTenant
	}
	return otherTenant
}

func (i *issuer) verify(ctx context.Context, unverified *jwt.Token) (verified, *Error) {
	if i.parser == nil {
		return verified{}, errOtherAudience
	}
	if !slices.Contains(i.Algorithms, unverified.Method.Alg()) {
		return verified{}, invalid("alg", "the token is signed with an algorithm that is not among its issuer's algorithms")
	}
	if _, ok := unverified.Header["crit"]; ok {
		return verified{}, invalid("crit", "the token requires an extension that is not supported")
	}
	result, err := i.verifyWith(i.source.current.Load(), unverified.Raw)
	if err == nil || err.Claim != "kid" || i.PublicKey != "" {
		return result, err
	}
	// The issuer may have rolled its keys over.
	upToDate := i.source.refetch(ctx)
	result, err = i.verifyWith(i.source.current.Load(), unverified.Raw)
	if err != nil && err.Claim == "kid" && !upToDate {
		return verified{}, errUnavailable
	}
	return result, err
}

func (i *issuer) verifyWith(keys *keySet, raw string) (verified, *Error) {
	if keys == nil {
		return verified{}, errUnknownKey
	}
	payload := jwt.MapClaims{}
	c := claims(payload)
	token, err := i.parser.ParseWithClaims(raw, payload, func(t *jwt.Token) (any, error) { return keys.candidates(t, c) })
	if errors.Is(err, jwt.ErrTokenSignatureInvalid) && token.Header["kid"] == nil && i.PublicKey == "" {
		// Without a key ID, this is how a rollover looks.
		return verified{}, invalid("kid", "the token's signature matches none of its issuer's keys")
	}
	if err != nil {
		return verified{}, explain(err, payload)
	}
	if !c.issuedBy(keys.issuer) {
		return verified{}, errOtherIssuer
	}
	p, refusal := i.principal(c)
	if refusal != nil {
		return verified{}, refusal
	}
	expires, _ := payload.GetExpirationTime() // the parser required it
	return verified{credential: c.credential(p, &i.Issuer, expires.Time), source: i.source, keys: keys}, nil
}

// explain words an error of golang-jwt, whose own text can quote the token.
func explain(err error, payload jwt.MapClaims) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	expires, _ := payload.GetExpirationTime()
	_, nbfErr := payload.GetNotBefore()
	switch {
	case !errors.Is(err, jwt.ErrTokenInvalidClaims):
		return invalid("", "the token's signature is not valid")
	case expires == nil:
		return invalid("exp", "the token does not say when it expires")
	case errors.Is(err, jwt.ErrTokenExpired):
		return invalid("exp", "the token has expired; get a new one")
	case errors.Is(err, jwt.ErrTokenNotValidYet) || nbfErr != nil:
		return invalid("nbf", "the token is not valid yet")
	}
	return errOtherAudience
}
