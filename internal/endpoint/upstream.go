package endpoint

import (
	"cmp"
	"time"
)

// An MCPBackend is an MCP server, an upstream: a child process, or one that serves HTTP.
type MCPBackend struct {
	Command []string          `yaml:"command" empty:"no"`
	Env     map[string]Secret `yaml:"env"`
	// Dir is the configuration's directory unless the file sets it.
	Dir      string            `yaml:"dir" as:"path"`
	URL      string            `yaml:"url"`
	Headers  map[string]Secret `yaml:"headers"`
	AsCaller *AsCaller         `yaml:"as_caller"`
	// Interactive lets ungated calls and reads ask the client for input, and send it log messages.
	Interactive bool          `yaml:"interactive"`
	Timeout     time.Duration `yaml:"timeout" default:"30s"`
	// Shared puts all callers in one session, where each would otherwise have its own.
	Shared bool `yaml:"shared"`
	// PerProject runs a command in each caller's project, and gives it that as its root.
	PerProject bool `yaml:"per_project"`
	// MaxSessions and CloseIdle are zero unless the file sets them, so that they change no stored hash.
	MaxSessions int           `yaml:"max_sessions"`
	CloseIdle   time.Duration `yaml:"close_idle"`
}

// SessionLimit is how many callers' sessions one executor keeps open. Those of a command are processes.
func (b MCPBackend) SessionLimit() int {
	if b.URL == "" {
		return cmp.Or(b.MaxSessions, 32)
	}
	return cmp.Or(b.MaxSessions, 1000)
}

// IdleLimit is how long a caller's session stays open without a call.
func (b MCPBackend) IdleLimit() time.Duration { return cmp.Or(b.CloseIdle, 30*time.Minute) }
