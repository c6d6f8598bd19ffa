package openapi

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A backend is where the tools' calls go, and how they authenticate.
type backend struct {
	// http has the names of the headers, for the check of those that calls set.
	http           endpoint.HTTPBackend
	headers, oauth mapping
	// variables are the placeholders, which the operator has to set.
	variables, comments []string
	// schemes names those of the description that the credentials serve.
	schemes []string
}

// serverOf returns the address that the description gives an operation, which may be only a path.
func (c *converter) serverOf(o *Operation) string {
	servers := c.doc.Servers
	if o.spec.Servers != nil && len(*o.spec.Servers) > 0 {
		servers = *o.spec.Servers
	} else if len(o.item.Servers) > 0 {
		servers = o.item.Servers
	}
	if len(servers) == 0 || servers[0] == nil {
		return ""
	}
	address := servers[0].URL
	if twin := strings.Replace(address, "http:", "https:", 1); slices.ContainsFunc(servers, func(s *openapi3.Server) bool { return s != nil && s.URL == twin }) {
		address = twin
	}
	return strings.TrimRight(placeholder.ReplaceAllStringFunc(address, func(match string) string {
		if variable := servers[0].Variables[match[1:len(match)-1]]; variable != nil {
			return variable.Default
		}
		return match
	}), "/")
}

// commonest returns the value that most operations have.
func commonest(operations []*Operation, of func(*Operation) string) (best string) {
	counts, most := map[string]int{}, 0
	for _, o := range operations {
		value := of(o)
		if counts[value]++; counts[value] > most {
			best, most = value, counts[value]
		}
	}
	return best
}

func (c *converter) variable(suffix string) string {
	name := strings.ToUpper(snake(c.name) + "_" + suffix)
	c.backend.variables = append(c.backend.variables, name)
	return "${" + name + "}"
}

// address leaves the host to a variable, unless the description names one that can be trusted with a secret.
func (c *converter) address(given, suffix string) string {
	if _, err := endpoint.ParseSecureURL(given); err == nil && !strings.ContainsAny(given, "{}") {
		return given
	}
	path := ""
	if parsed, err := url.Parse(placeholder.ReplaceAllString(given, "x")); err == nil && parsed.Path != "" {
		path = "/" + strings.TrimLeft(parsed.EscapedPath(), "./")
	}
	return c.variable(suffix) + path
}

func (c *converter) schemes() openapi3.SecuritySchemes {
	if c.doc.Components == nil {
		return nil
	}
	return c.doc.Components.SecuritySchemes
}

func (c *converter) scheme(name string) *openapi3.SecurityScheme {
	if ref := c.schemes()[name]; ref != nil && ref.Value != nil {
		return ref.Value
	}
	return &openapi3.SecurityScheme{}
}

// The kinds of credential, from the one that suits a gateway best.
const (
	bearerToken = iota
	authorizationKey
	clientCredentials
	userToken
	headerKey
	otherHTTP
	cookieKey
	unusable
)

func kindOf(s *openapi3.SecurityScheme) int {
	switch {
	case s.Type == "http" && strings.EqualFold(s.Scheme, "bearer"):
		return bearerToken
	case s.Type == "http" && identifier.MatchString(s.Scheme) && !strings.EqualFold(s.Scheme, "digest"):
		return otherHTTP
	case s.Type == "oauth2" && s.Flows != nil && s.Flows.ClientCredentials != nil:
		return clientCredentials
	case s.Type == "oauth2" || s.Type == "openIdConnect":
		return userToken
	case s.Type != "apiKey" || !plainName.MatchString(s.Name):
		return unusable
	case s.In == "header" && strings.EqualFold(s.Name, "Authorization"):
		return authorizationKey
	case s.In == "header":
		return headerKey
	case s.In == "cookie":
		return cookieKey
	}
	return unusable
}

// requirements lists an operation's ways to authenticate, each as the schemes that it takes together.
func (c *converter) requirements(o *Operation) (ways [][]string) {
	listed := c.doc.Security
	if o.spec.Security != nil {
		listed = *o.spec.Security
	}
	for _, requirement := range listed {
		ways = append(ways, slices.Sorted(maps.Keys(requirement)))
	}
	return ways
}

func (c *converter) worstKind(schemes []string) (kind int) {
	for _, name := range schemes {
		kind = max(kind, kindOf(c.scheme(name)))
	}
	return kind
}

// authenticate sets up the usable way that most operations accept, and of those the best.
func (c *converter) authenticate(operations []*Operation) {
	var ways [][]string
	accepted, scopes := map[string]int{}, map[string]bool{}
	key := func(way []string) string { return strings.Join(way, "\n") }
	for _, o := range operations {
		for _, way := range c.requirements(o) {
			ways = append(ways, way)
			accepted[key(way)]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.schemes())) {
		ways = append(ways, []string{name})
	}
	b := &c.backend
	if ways = slices.DeleteFunc(ways, func(way []string) bool { return len(way) == 0 || c.worstKind(way) == unusable }); len(ways) == 0 {
		b.comments = append(b.comments, "The description names no credential that nodgate can send. If the API takes one, add it under http, as in",
			`headers: {Authorization: "Bearer ${`+strings.ToUpper(snake(c.name))+`_TOKEN}"}`)
		return
	}
	b.schemes = slices.MinFunc(ways, func(x, y []string) int {
		return cmp.Or(accepted[key(y)]-accepted[key(x)], c.worstKind(x)-c.worstKind(y))
	})
	for _, name := range b.schemes {
		for _, o := range operations {
			for _, requirement := range *cmp.Or(o.spec.Security, &c.doc.Security) {
				for _, scope := range requirement[name] {
					scopes[unexpanded(scope)] = true
				}
			}
		}
		c.addCredential(c.scheme(name), slices.Sorted(maps.Keys(scopes)))
	}
}

func (c *converter) addCredential(s *openapi3.SecurityScheme, scopes []string) {
	b, header, about := &c.backend, "Authorization", brief(s.Description, 200)
	var value string
	switch kindOf(s) {
	case clientCredentials:
		b.oauth.setText("token_url", c.address(s.Flows.ClientCredentials.TokenURL, "TOKEN_URL")).setText("client_id", c.variable("CLIENT_ID")).
			setText("client_secret", c.variable("CLIENT_SECRET")).set("scopes", texts(scopes...))
		return
	case bearerToken, userToken:
		value = "Bearer " + c.variable("TOKEN")
	case otherHTTP:
		if value = strings.ToUpper(s.Scheme[:1]) + s.Scheme[1:] + " " + c.variable("CREDENTIALS"); strings.EqualFold(s.Scheme, "basic") {
			about = "USER:PASSWORD, in base64. " + about
		}
	case cookieKey:
		header, value = "Cookie", s.Name+"="+c.variable(snake(s.Name))
	default:
		header, value = s.Name, c.variable(strings.TrimPrefix(snake(s.Name), "x_"))
	}
	if about != "" {
		b.comments = append(b.comments, b.variables[len(b.variables)-1]+": "+about)
	}
	b.headers.setText(header, value)
	b.http.Headers[header] = endpoint.Secret{}
}

// authenticates reports whether the backend's credentials are ones that the operation accepts.
func (c *converter) authenticates(o *Operation) bool {
	ways := c.requirements(o)
	return ways == nil || slices.ContainsFunc(ways, func(way []string) bool {
		return !slices.ContainsFunc(way, func(name string) bool { return !slices.Contains(c.backend.schemes, name) })
	})
}

// supplies reports whether nodgate sets a parameter itself.
func (c *converter) supplies(p *openapi3.Parameter) bool {
	own := slices.AppendSeq([]string{"Accept", "Content-Type", "Content-Length", "Authorization", "User-Agent"}, maps.Keys(c.backend.http.Headers))
	return place(p.In) == inHeader && slices.ContainsFunc(own, func(name string) bool { return strings.EqualFold(name, p.Name) })
}

func (c *converter) isCredential(p *openapi3.Parameter) bool {
	for name := range c.schemes() {
		if s := c.scheme(name); s.In == p.In && strings.EqualFold(s.Name, p.Name) {
			return true
		}
	}
	return false
}
