package identity

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/oauth2"
)

// entraContext is how Entra names an authentication context. It is asked for one through claims, not acr_values.
var entraContext = regexp.MustCompile(`^c[1-9][0-9]?$`)

// entraClaim asks for the first of the contexts, or is empty if that is not Entra's.
func entraClaim(acr []string) string {
	if len(acr) == 0 || !entraContext.MatchString(acr[0]) {
		return ""
	}
	return `{"acrs":{"essential":true,"value":"` + acr[0] + `"}}`
}

// freshSignIn asks a provider to authenticate a person again, in one of the
// contexts if there are any. It only asks: see [Credential.SignedInSince].
func freshSignIn(acr []string) []oauth2.AuthCodeOption {
	options := []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("max_age", "0")}
	if claim := entraClaim(acr); claim != "" {
		return append(options, oauth2.SetAuthURLParam("claims", `{"access_token":`+claim+`,"id_token":`+claim+`}`))
	}
	if len(acr) > 0 {
		return append(options, oauth2.SetAuthURLParam("acr_values", strings.Join(acr, " ")))
	}
	return options
}

// StepUpChallenge is the WWW-Authenticate header of RFC 9470 or of Entra, or empty if no token of this issuer would do.
func (c Credential) StepUpChallenge() string {
	rule := c.Issuer.StepUp
	if rule == nil {
		return ""
	}
	code, wanted := "insufficient_user_authentication", ""
	if claim := entraClaim(rule.ACR); claim != "" {
		code, wanted = "insufficient_claims", ", "+parameter("claims", base64.StdEncoding.EncodeToString([]byte(`{"access_token":`+claim+`}`)))
	} else if rule.ACR != nil {
		wanted = ", " + parameter("acr_values", strings.Join(rule.ACR, " "))
	}
	return fmt.Sprintf(`Bearer error="%s", max_age="%d"%s`, code, int(rule.MaxAge.Seconds()), wanted)
}
