package policy

import (
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

func newUpstream(name string, spec config.Backend) *Backend {
	server := spec.MCP
	parts := []string{name, server.URL, settings(server.Command)}
	for _, secrets := range []map[string]config.Secret{server.Env, server.Headers} {
		for _, key := range slices.Sorted(maps.Keys(secrets)) {
			parts = append(parts, key, secrets[key].Template())
		}
	}
	identity := intent.Hash(parts...)
	return &Backend{Backend: spec, Name: name, Identity: identity, Version: intent.Hash(identity, settings(spec)), Timeout: server.Timeout, RetryFor: server.Timeout}
}
