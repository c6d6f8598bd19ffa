// Package config reads nodgate.yaml into checked values with their defaults filled in.
//
// A key is a struct field, and its tags say how it is read:
//
//	yaml     the key's name
//	default  its value when absent, written as in the file
//	need     makes it required; the text is the fix that the error suggests
//	instead  names the keys, the first of them required, that this one replaces
//	single   "yes" lets one item stand for a list of one
//	max      the largest number, size or duration
//	zero     "yes" admits 0; otherwise numbers, sizes and durations are positive
//	empty    whether a list may be empty: by default, only if it is not required
//	oneof    the words that it may be
//	as       "path" resolves against the file's directory; "prose" keeps ${...} as written
//	reload   marks a top-level key that a reload applies
//	nil      the word that switches a section off
//
// Rules that tags cannot state are in check.go. A new key also needs a line in
// schemas/descriptions.yaml, and then "go test ./schemas -update".
package config

import (
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Config is one nodgate.yaml. File paths in it are absolute once loaded.
type Config struct {
	Listen string `yaml:"listen" default:"127.0.0.1:8080"`
	// PublicURL has no trailing slash. It is empty if the file does not set it.
	PublicURL  string               `yaml:"public_url"`
	TLS        *TLS                 `yaml:"tls"`
	DataDir    string               `yaml:"data_dir" default:"./data" as:"path"`
	Keys       Keys                 `yaml:"keys"`
	NATS       *NATS                `yaml:"nats"`
	Issuers    []endpoint.Issuer    `yaml:"issuers" need:"list an identity provider, since there is no mode without authentication"`
	Inbox      Inbox                `yaml:"inbox"`
	Limits     Limits               `yaml:"limits" reload:"yes"`
	Backends   map[string]Backend   `yaml:"backends" reload:"yes"`
	Tools      map[string]Tool      `yaml:"tools" reload:"yes"`
	RateLimits map[string]RateLimit `yaml:"rate_limits" reload:"yes"`
	Directory  *Directory           `yaml:"directory" reload:"yes"`
	Budgets    map[string]Cap       `yaml:"budgets" reload:"yes"`
	// AcceptLapses names the changes that are meant to free spending, keys or halts.
	AcceptLapses []string `yaml:"accept_lapses" reload:"yes"`

	Slack      *endpoint.Slack             `yaml:"slack"`
	Mattermost *endpoint.Mattermost        `yaml:"mattermost"`
	Webhooks   map[string]endpoint.Webhook `yaml:"webhooks"`

	Retention time.Duration `yaml:"retention" default:"720h" max:"87840h" reload:"yes"`
	Admission Admission     `yaml:"admission"`
	Metrics   Metrics       `yaml:"metrics"`

	Checkpoints *endpoint.Checkpoints `yaml:"checkpoints"`

	source *source
}

// Keys says where keys come from, if not from their files.
type Keys struct {
	// DataCommand is a program and its arguments. It prints the data keys, newest first.
	DataCommand []string `yaml:"data_command" empty:"no"`
}

// Dir returns the directory of the file, or "" for a Config that was built in code.
func (c *Config) Dir() string {
	if c.source == nil {
		return ""
	}
	return c.source.files[0].dir
}

// KeysDir is Dir for the file that has keys, where their command runs.
func (c *Config) KeysDir() string {
	if c.source == nil {
		return ""
	}
	return c.source.dirOf(keyPath{"keys"})
}

// TLS makes nodgate serve HTTPS itself.
type TLS struct {
	Cert string `yaml:"cert" as:"path" need:"name the PEM file of the certificate chain"`
	Key  string `yaml:"key" as:"path" need:"name the PEM file of the private key"`
}

// NATS names an external server to use instead of the embedded one.
type NATS struct {
	URL         string `yaml:"url" need:"name the server, or remove nats to use the embedded one"`
	Credentials string `yaml:"credentials" as:"path"`
	NKey        string `yaml:"nkey" as:"path"`
	CA          string `yaml:"ca" as:"path"`
	Replicas    int    `yaml:"replicas" default:"1" max:"5"`
	// APIPrefix is empty unless the streams are in another account.
	APIPrefix     string `yaml:"api_prefix"`
	AllowUnsynced bool   `yaml:"allow_unsynced"`
}

// Limits bound what callers can send and leave open.
type Limits struct {
	RequestBytes  Size `yaml:"request_bytes" default:"4MiB"`
	OpenIntents   int  `yaml:"open_intents" default:"100"`
	CallsInFlight int  `yaml:"calls_in_flight" default:"256"`
	// ToolLimits are the defaults of every tool.
	ToolLimits `yaml:",inline"`
}

// ToolLimits bound one call.
type ToolLimits struct {
	ArgumentBytes Size `yaml:"argument_bytes" default:"64KiB" max:"6MiB"`
	Depth         int  `yaml:"depth" default:"16"`
	ArrayLength   int  `yaml:"array_length" default:"1000"`
	ResultBytes   Size `yaml:"result_bytes" default:"64KiB" max:"6MiB"`
}

// Size is a number of bytes, written as 65536 or 64KiB.
type Size int

// A Backend is a system that tools act on.
type Backend struct {
	HTTP     *endpoint.HTTPBackend `yaml:"http" need:"add http: {base_url: URL}, or mcp: {command: [PROGRAM]}"`
	MCP      *endpoint.MCPBackend  `yaml:"mcp" instead:"http"`
	Exposure `yaml:",inline"`
	// Concurrency is how many calls one executor has under way at this backend.
	Concurrency int              `yaml:"concurrency" default:"64"`
	Breaker     endpoint.Breaker `yaml:"breaker"`
}

// Inbox is the approver service's web pages.
type Inbox struct {
	Enabled bool `yaml:"enabled" default:"true"`
	// SessionFor shortens a session whose token would last longer.
	SessionFor time.Duration `yaml:"session_for" default:"12h" max:"720h"`
	// LinkFor is how long a linked chat account keeps the roles that its owner signed in with.
	LinkFor time.Duration `yaml:"link_for" default:"168h" max:"2160h"`
}
