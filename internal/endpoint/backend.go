// Package endpoint describes the outside systems that nodgate talks to, and the secrets for them: backends,
// identity providers, chats and witnesses. Package config fills these types in, as their tags direct.
package endpoint

import "time"

// An HTTPBackend is an HTTP API.
type HTTPBackend struct {
	BaseURL    string            `yaml:"base_url" need:"give the URL that request paths are added to"`
	Idempotent bool              `yaml:"idempotent"`
	Headers    map[string]Secret `yaml:"headers"`
	// IdempotencyHeader carries the intent ID to an idempotent backend.
	IdempotencyHeader string `yaml:"idempotency_header" default:"Idempotency-Key"`
	// At most one of OAuth, Azure and AsCaller is set.
	OAuth    *OAuth    `yaml:"oauth"`
	Azure    *Azure    `yaml:"azure"`
	AsCaller *AsCaller `yaml:"as_caller"`
	// TokenHeader is empty if an access token goes in Authorization, after "Bearer".
	TokenHeader string     `yaml:"token_header"`
	TLS         *ClientTLS `yaml:"tls"`
	// Timeout bounds one attempt, and RetryFor all attempts of one intent.
	Timeout  time.Duration `yaml:"timeout" default:"30s"`
	RetryFor time.Duration `yaml:"retry_for" default:"2m" max:"12h"`
}

// A Breaker rests a backend that keeps failing.
type Breaker struct {
	Failures int           `yaml:"failures" default:"10"`
	Cooldown time.Duration `yaml:"cooldown" default:"5s" max:"1h"`
}

// OAuth gets a backend's access tokens by the client credentials grant.
type OAuth struct {
	TokenURL string `yaml:"token_url" need:"give the URL of the token endpoint"`
	ClientID string `yaml:"client_id" need:"give the ID that nodgate is registered under"`
	// ClientSecret is empty where the client certificate authenticates instead.
	ClientSecret Secret   `yaml:"client_secret"`
	SecretIn     string   `yaml:"secret_in" default:"header" oneof:"header body"`
	Scopes       []string `yaml:"scopes"`
	// Params are further fields of the token request, such as audience.
	Params map[string]string `yaml:"params"`
}

// Azure gets a backend's access tokens from the platform, without a secret.
type Azure struct {
	Identity string `yaml:"identity" oneof:"managed workload" need:"write managed or workload"`
	Scope    string `yaml:"scope" need:"give the API's scope, such as https://graph.microsoft.com/.default"`
	// ClientID is empty for the identity that the platform assigns.
	ClientID string `yaml:"client_id"`
}

// ClientTLS names the PEM files for connections to a backend.
type ClientTLS struct {
	CA   string `yaml:"ca" as:"path"`
	Cert string `yaml:"cert" as:"path"`
	Key  string `yaml:"key" as:"path"`
}
