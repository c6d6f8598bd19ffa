package config

import (
	"errors"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// CheckSecrets tries every backend's secrets and looks at its command, so that an
// executor fails at start and not on an approved call. The error is [Problems].
func (c *Config) CheckSecrets() error {
	var problems Problems
	try := func(at keyPath, reveal func() (string, error)) string {
		value, err := reveal()
		if err != nil {
			problems = append(problems, c.source.problem(at, errors.Unwrap(err)))
		}
		return value
	}
	for name, backend := range c.Backends {
		at, headers, as := backend.common(name)
		if as != nil {
			try(at.to("as_caller", "client_secret"), as.ClientSecret.RevealToken)
		}
		for header, secret := range headers {
			if at := at.to("headers", header); strings.ContainsFunc(try(at, secret.Reveal), endpoint.IllegalInHeader) {
				problems = append(problems, c.source.problem(at, errors.New(
					"the value has a line break or control character, which a header cannot carry; remove it, looking first at the end of the variable")))
			}
		}
		if server := backend.MCP; server != nil {
			for variable, secret := range server.Env {
				try(at.to("env", variable), secret.Reveal)
			}
			problems = append(problems, c.checkCommand(server, at.to("command"))...)
		}
	}
	return problems.err()
}
