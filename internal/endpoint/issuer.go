package endpoint

import "time"

// An Issuer is an identity provider whose tokens are accepted.
type Issuer struct {
	Issuer          string   `yaml:"issuer" need:"give the iss claim of its tokens"`
	Audiences       []string `yaml:"audiences" need:"list the aud claims of tokens meant for nodgate"`
	Tenants         []string `yaml:"tenants" empty:"no"`
	ApproverClients []string `yaml:"approver_clients"`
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

// SignIn is nodgate's registration with an issuer, for the inbox and for nodgate login.
type SignIn struct {
	ClientID     string `yaml:"client_id" need:"give the ID of the client that you registered for the inbox"`
	ClientSecret Secret `yaml:"client_secret"`
	// CLIClientID is a public client that may use the device flow.
	CLIClientID string   `yaml:"cli_client_id"`
	Scopes      []string `yaml:"scopes"`
	// Token says which of the two tokens is verified as the API would, and gives the roles.
	Token string `yaml:"token" default:"access" oneof:"access id"`
	Label string `yaml:"label"`
}

// StepUp says which claims of an issuer's tokens prove a fresh sign-in.
type StepUp struct {
	MaxAge time.Duration `yaml:"max_age" default:"2m" max:"1h"`
	// ACR lists authentication contexts, of which a token must carry one.
	ACR []string `yaml:"acr" empty:"no"`
}
