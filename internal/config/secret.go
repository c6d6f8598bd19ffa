package config

import (
	"errors"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// CheckSecrets tries every backend's secrets, so that an executor fails at
// start and not on an approved call. The error is [Problems].
func (c *Config) CheckSecrets() error {
	problems := c.checkUpstreamHosts()
	for name, backend := range c.Backends {
		if as := backend.AsCaller(); as != nil {
			if _, err := as.ClientSecret.RevealToken(); err != nil {
				problems = append(problems, c.source.problem(backend.asCallerPath(name).to("client_secret"), errors.Unwrap(err)))
			}
		}
		if backend.HTTP != nil {
			problems = append(problems, c.checkHeaderSecrets(backend.HTTP.Headers, keyPath{"backends", name, "http"})...)
		}
	}
	return problems.err()
}

func (c *Config) checkHeaderSecrets(headers map[string]endpoint.Secret, at keyPath) (problems Problems) {
	for header, secret := range headers {
		value, err := secret.Reveal()
		err = errors.Unwrap(err)
		if strings.ContainsFunc(value, endpoint.IllegalInHeader) {
			err = errors.New("the value has a line break or control character, which a header cannot carry; remove it, looking first at the end of the variable")
		}
		if err != nil {
			problems = append(problems, c.source.problem(at.to("headers", header), err))
		}
	}
	return problems
}
