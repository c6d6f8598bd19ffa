package identity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

// Values of Entra's xms_act_fct and xms_sub_fct, which describe a token's actor and subject.
const (
	facetAgent     = "11"
	facetAgentUser = "13"
)

// claims is the payload of a token.
type claims map[string]any

// text returns the first of the named claims that is a string or a number, and not empty.
func (c claims) text(names ...string) string {
	for _, name := range names {
		if s := scalar(c[name]); s != "" {
			return s
		}
	}
	return ""
}

func scalar(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case fmt.Stringer: // A number, with all its digits.
		return value.String()
	}
	return ""
}

func (c claims) has(name string) bool { return c[name] != nil }

// words reads a claim that is a space-separated string or an array of them.
func (c claims) words(name string) []string {
	return strings.Fields(strings.Join(list(c[name]), " "))
}

// list reads a JSON string, or the strings of a JSON array.
func list(value any) (out []string) {
	switch value := value.(type) {
	case string:
		out = append(out, value)
	case []any:
		for _, item := range value {
			if s, ok := item.(string); ok {
				out = append(out, s)
			}
		}
	}
	return out
}

// lookup finds a claim by its name, or else by a dotted path. Names can hold
// dots at any level: Auth0's are URLs, and so are many Keycloak client IDs.
func (c claims) lookup(path string) any {
	if value, ok := c[path]; ok {
		return value
	}
	for at := range len(path) {
		if path[at] != '.' {
			continue
		}
		if inner, ok := c[path[:at]].(map[string]any); ok {
			if value := claims(inner).lookup(path[at+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// issuedBy reports whether iss is name, with the token's own tenant in place of any placeholder.
func (c claims) issuedBy(name string) bool {
	return c.text("iss") == strings.Replace(name, tenantPlaceholder, c.text("tid"), 1)
}

func (c claims) client() string { return c.text("azp", "appid", "client_id", "cid") }

// nameClaims are what a person can be called, best for display first.
var nameClaims = []string{"name", "preferred_username", "upn", "email"}

func (c claims) names() (names []string) {
	for _, claim := range nameClaims {
		if name := c.text(claim); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// subject returns the ID that is the same in all of a person's tokens, and any other under which they can be on record.
func (c claims) subject() (subject, alias string, byAlias bool) {
	subject = c.text("oid", "sub")
	switch {
	case c.has("oid"):
		if c.fromEntra() && !c.has("scp") {
			alias = c.text("sub") // An ID token without oid stood for this.
		}
	case c.has("cid") && c.text("uid") != "":
		// Okta's access token has the login as sub.
		subject, alias, byAlias = c.text("uid"), subject, true
	case c.has("idp") && strings.HasPrefix(c.text("jti"), "ID."):
		// Okta's ID token. Other providers let people choose this claim.
		alias = c.text("preferred_username")
	}
	if subject, alias = CanonicalID(subject), CanonicalID(alias); alias == "" || alias == subject {
		return subject, "", false
	}
	return subject, alias, byAlias
}

func (c claims) fromEntra() bool { return c.has("tid") && (c.has("uti") || c.has("aio")) }

func (c claims) kind(idToken bool) intent.Kind {
	switch {
	case c.appOnly(idToken):
		return intent.App
	case c.has("act") || slices.Contains(c.words("xms_act_fct"), facetAgent):
		return intent.Agent
	}
	return intent.Person
}

// appOnly reports whether no person is behind the token. Each provider says so in its own way.
func (c claims) appOnly(idToken bool) bool {
	// Entra's agent user accounts have idtyp=user, so the facets come first.
	if facets := c.words("xms_sub_fct"); slices.Contains(facets, facetAgent) || slices.Contains(facets, facetAgentUser) {
		return true
	}
	if c.has("idtyp") {
		return c.text("idtyp") != "user"
	}
	delegated := slices.ContainsFunc(c.words("scp"), func(scope string) bool { return scope != "/" })
	var (
		entra    = c.has("tid") && c.has("oid") && !delegated && !idToken
		keycloak = c.has("clientHost") || strings.HasPrefix(c.text("preferred_username"), "service-account-")
		auth0    = c.text("gty") == "client-credentials" || strings.HasSuffix(c.text("sub"), "@clients")
		okta     = c.has("cid") && !c.has("uid")
		rfc9068  = c.client() != "" && c.client() == cmp.Or(c.text("sub"), c.text("oid"))
	)
	return entra || keycloak || auth0 || okta || rfc9068
}
