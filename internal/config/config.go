// Package config reads nodgate.yaml into checked values with their defaults filled in.
package config

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Config is one nodgate.yaml. File paths in it are absolute once loaded.
type Config struct {
	Listen string `yaml:"listen"`
	// PublicURL has no trailing slash. It is empty if the file does not set it.
	PublicURL string             `yaml:"public_url"`
	TLS       *TLS               `yaml:"tls"`
	DataDir   string             `yaml:"data_dir"`
	NATS      *NATS              `yaml:"nats"`
	Issuers   []Issuer           `yaml:"issuers"`
	Limits    Limits             `yaml:"limits"`
	Backends  map[string]Backend `yaml:"backends"`
	Tools     map[string]Tool    `yaml:"tools"`
}

// TLS makes nodgate serve HTTPS itself.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// NATS names an external server to use instead of the embedded one.
type NATS struct {
	URL         string `yaml:"url"`
	Credentials string `yaml:"credentials"`
	CA          string `yaml:"ca"`
	Replicas    int    `yaml:"replicas"`
}

// An Issuer is an identity provider whose tokens are accepted.
type Issuer struct {
	Issuer          string   `yaml:"issuer"`
	Audiences       []string `yaml:"audiences"`
	Tenants         []string `yaml:"tenants"`
	ApproverClients []string `yaml:"approver_clients"`
	// RolesClaim is a claim name, or a dotted path to a nested claim.
	RolesClaim string   `yaml:"roles_claim"`
	Algorithms []string `yaml:"algorithms"`
	// Scopes are what MCP clients are told to ask this issuer for.
	Scopes []string `yaml:"scopes"`
	// PublicKey is a PEM file that replaces discovery, as for the local issuer.
	PublicKey string `yaml:"public_key"`
}

// Limits bound what callers can send and leave open.
type Limits struct {
	RequestBytes Size `yaml:"request_bytes"`
	OpenIntents  int  `yaml:"open_intents"`
	// ToolLimits are the defaults of every tool.
	ToolLimits `yaml:",inline"`
}

// ToolLimits bound one call.
type ToolLimits struct {
	ArgumentBytes Size `yaml:"argument_bytes"`
	Depth         int  `yaml:"depth"`
	ArrayLength   int  `yaml:"array_length"`
	ResultBytes   Size `yaml:"result_bytes"`
}

// Size is a number of bytes, written as 65536 or 64KiB.
type Size int

// A Backend is a system that tools act on.
type Backend struct {
	HTTP *HTTPBackend `yaml:"http"`
	// Concurrency is how many calls one executor has under way at this backend.
	Concurrency int `yaml:"concurrency"`
}

// An HTTPBackend is an HTTP API.
type HTTPBackend struct {
	BaseURL    string            `yaml:"base_url"`
	Idempotent bool              `yaml:"idempotent"`
	Headers    map[string]Secret `yaml:"headers"`
	// Timeout bounds one attempt, and RetryFor all attempts of one intent.
	Timeout  time.Duration `yaml:"timeout"`
	RetryFor time.Duration `yaml:"retry_for"`
}

// A Tool is one thing that agents can ask for.
type Tool struct {
	Description string `yaml:"description"`
	Backend     string `yaml:"backend"`
	// Request is a method and a path template: POST /orders/{order_id}/cancel.
	Request  string   `yaml:"request"`
	Encoding Encoding `yaml:"encoding"`
	// Input is the JSON Schema of the arguments.
	Input jsontext.Value `yaml:"input"`
	Roles []string       `yaml:"roles"`
	Wait  time.Duration  `yaml:"wait"`
	// Approval is nil only where the file says "approval: none".
	Approval    *Approval   `yaml:"approval"`
	Annotations Annotations `yaml:"annotations"`
	Limits      ToolLimits  `yaml:"limits"`
}

// Encoding is the format of a request body.
type Encoding string

// The body encodings.
const (
	JSON Encoding = "json"
	Form Encoding = "form"
)

// Approval says who decides on a tool's calls, and how long they have.
type Approval struct {
	Roles        []string      `yaml:"roles"`
	Quorum       int           `yaml:"quorum"`
	AllowSelf    bool          `yaml:"allow_self"`
	DecideWithin time.Duration `yaml:"decide_within"`
	RunWithin    time.Duration `yaml:"run_within"`
}

// Annotations override the hints that follow from a tool's request method.
type Annotations struct {
	ReadOnly    *bool `yaml:"read_only"`
	Destructive *bool `yaml:"destructive"`
	Idempotent  *bool `yaml:"idempotent"`
}
