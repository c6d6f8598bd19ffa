package endpoint

import "time"

// An Issuer is an identity provider whose tokens are accepted.
type Issuer struct {
	Issuer          string   `yaml:"issuer" need:"give the iss claim of its tokens"`
	Audiences       []string `yaml:"audiences" empty:"no"`
	Tenants         []string `yaml:"tenants" empty:"no"`
	ApproverClients []string `yaml:"approver_clients"`
	// Tenant joins issuers in one organisation. SamePeopleAs names another issuer whose subjects are this one's too.
	Tenant       string `yaml:"tenant"`
	SamePeopleAs string `yaml:"same_people_as"`
	// Operators are the subjects who may halt every tenant.
	Operators    []string    `yaml:"operators"`
	SubjectClaim string      `yaml:"subject_claim"`
	GrantRoles   []RoleGrant `yaml:"grant_roles"`
	// Claims names those that expressions see as caller.claims.
	Claims []string `yaml:"claims"`
	// RolesClaim is a claim name, or a dotted path to a nested claim.
	RolesClaim string   `yaml:"roles_claim" default:"roles"`
	Algorithms []string `yaml:"algorithms" empty:"no" oneof:"RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA"`
	// Scopes are what MCP clients are told to ask this issuer for.
	Scopes []string `yaml:"scopes"`
	// PublicKey is a PEM file that replaces discovery, as for the local issuer.
	PublicKey string `yaml:"public_key" as:"path"`

	SignIn *SignIn `yaml:"sign_in"`
	StepUp *StepUp `yaml:"step_up"`
}

// Brokers reports whether MCP clients sign in with the issuer through nodgate.
func (i Issuer) Brokers() bool { return i.SignIn != nil && i.SignIn.Broker }

// A RoleGrant gives roles to the tokens whose claims meet a condition.
type RoleGrant struct {
	When  string   `yaml:"when" need:"give a condition such as '\"ops\" in claims.groups'"`
	Roles []string `yaml:"roles" need:"list the roles that it gives"`
}

// The values of SignIn.Token.
const (
	AccessToken = "access"
	IDToken     = "id"
)

// SignIn is nodgate's registration with an issuer, for the inbox, for nodgate login and for MCP clients.
type SignIn struct {
	ClientID     string `yaml:"client_id" need:"give the ID of the client that you registered for the inbox"`
	ClientSecret Secret `yaml:"client_secret"`
	// Broker makes nodgate the authorization server of MCP clients. ClientDocuments lets them be known by a URL.
	Broker          bool `yaml:"broker"`
	ClientDocuments bool `yaml:"client_documents" default:"true"`
	// Params go to the provider with each sign-in. An empty one removes a default.
	Params map[string]string `yaml:"params"`
	// CLIRedirectURI is on loopback. Without a port, any free one is used.
	CLIRedirectURI string `yaml:"cli_redirect_uri" default:"http://127.0.0.1/callback"`
	// CLIClientID is a public client.
	CLIClientID string   `yaml:"cli_client_id"`
	Scopes      []string `yaml:"scopes"`
	// Token says which of the two tokens gives the roles. With auto, the access token does if it is for one of Audiences.
	Token string `yaml:"token" default:"auto" oneof:"auto access id"`
	Label string `yaml:"label"`
}

// StepUp says which claims of an issuer's tokens prove a fresh sign-in.
type StepUp struct {
	MaxAge time.Duration `yaml:"max_age" default:"2m" max:"1h"`
	// ACR lists authentication contexts, of which a token must carry one.
	ACR []string `yaml:"acr" empty:"no"`
}
