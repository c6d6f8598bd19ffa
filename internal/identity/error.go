package identity

// A Code is a kind of failure to authenticate. It is also the code of the HTTP problem.
type Code string

const (
	// MissingToken means that the request carried no bearer token.
	MissingToken Code = "missing_token"
	// InvalidToken means that the token was judged and refused.
	InvalidToken Code = "invalid_token"
	// IssuerUnavailable means that the token could not be judged, and may be accepted later.
	IssuerUnavailable Code = "issuer_unavailable"
)

// An Error says why a caller was not authenticated. It holds only fixed words,
// never anything from the token, so it is safe to show, log and audit.
type Error struct {
	Code Code
	// Claim is the claim or header parameter at fault, if there is one.
	Claim  string
	Reason string
}

func (e *Error) Error() string {
	if e.Claim == "" {
		return e.Reason
	}
	return e.Reason + " (" + e.Claim + ")"
}

func invalid(claim, reason string) *Error {
	return &Error{Code: InvalidToken, Claim: claim, Reason: reason}
}

var (
	errNotJWT        = invalid("", "the token is not a signed JWT")
	errOtherIssuer   = invalid("iss", "the token's issuer is not one of the configured issuers")
	errOtherAudience = invalid("aud", "the token's audience is not among its issuer's audiences; ask for a token meant for nodgate")
	errUnknownKey    = invalid("kid", "the token is signed with a key that its issuer does not publish for it")
	errUnavailable   = &Error{Code: IssuerUnavailable, Reason: "the signing keys of the token's issuer are unavailable; try again shortly"}
)
