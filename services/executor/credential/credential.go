// Package credential proves to backends who is calling: with access tokens,
// and with client certificates. Only executors use it.
package credential

import (
	"errors"
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
)

// Check loads every backend's credentials, without asking anybody for a
// token, so that an executor fails at start and not on an approved call.
func Check(cfg *config.Config) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Backends)) {
		api := cfg.Backends[name].HTTP
		if api == nil {
			continue
		}
		if _, err := loadTLS(api.TLS, onlyCA); err != nil {
			problems = append(problems, cfg.Problem(err, "backends", name, "http", "tls"))
		}
		if api.OAuth != nil {
			_, err := api.OAuth.ClientSecret.Reveal()
			problems = append(problems, err)
		}
		if api.Azure != nil {
			if _, err := azureCredential(*api.Azure, tokenClient(nil)); err != nil {
				problems = append(problems, cfg.Problem(err, "backends", name, "http", "azure"))
			}
		}
	}
	return errors.Join(problems...)
}
