package endpoint

import "time"

// An MCPBackend is an MCP server, an upstream: a child process, or one that serves streamable HTTP.
type MCPBackend struct {
	Command []string          `yaml:"command" empty:"no"`
	Env     map[string]Secret `yaml:"env"`
	// Dir is the configuration's directory unless the file sets it.
	Dir     string            `yaml:"dir" as:"path"`
	URL     string            `yaml:"url"`
	Headers map[string]Secret `yaml:"headers"`
	// Interactive lets ungated calls and reads ask the client for input, and send it log messages.
	Interactive bool          `yaml:"interactive"`
	Timeout     time.Duration `yaml:"timeout" default:"30s"`
}
