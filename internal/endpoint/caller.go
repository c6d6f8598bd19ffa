package endpoint

// An AccountSource is how a backend's calls get their caller's own credential.
type AccountSource string

// The sources.
const (
	Connect    AccountSource = "connect"
	Exchange   AccountSource = "exchange"
	OnBehalfOf AccountSource = "on_behalf_of"
)

// TenantInURL stands in a token URL for the tid claim of the caller's token.
const TenantInURL = "{tid}"

// AsCaller has a backend's calls run as whoever asks for them.
type AsCaller struct {
	By AccountSource `yaml:"by" oneof:"connect exchange on_behalf_of" need:"write connect, exchange or on_behalf_of"`
	// Issuer's metadata gives the URLs that are not set. Only its tokens are exchanged.
	Issuer           string `yaml:"issuer"`
	AuthorizationURL string `yaml:"authorization_url"`
	TokenURL         string `yaml:"token_url"`
	// UserURL says whose account a token is for, where no ID token does.
	UserURL string `yaml:"user_url"`
	// ClientID is empty where nodgate registers itself.
	ClientID     string   `yaml:"client_id"`
	ClientSecret Secret   `yaml:"client_secret"`
	SecretIn     string   `yaml:"secret_in" default:"header" oneof:"header body"`
	Scopes       []string `yaml:"scopes"`
	// Params are further fields of the authorization request, or of the exchange. An empty one removes a default.
	Params map[string]string `yaml:"params"`
}
