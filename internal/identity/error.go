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

func unavailable() *Error {
	return &Error{Code: IssuerUnavailable, Reason: "the signing keys of the token's issuer are unavailable; try again shortly"}
}
