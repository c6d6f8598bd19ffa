// Package credential proves to backends who is calling: with access tokens,
// and with client certificates. Only executors use it.
package credential

import (
	"errors"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Check loads a backend's credentials, without asking anybody for a token. place puts an error at one of the backend's keys.
func Check(api endpoint.HTTPBackend, place func(err error, key string) error) error {
	_, err := clientTLS{files: api.TLS}.load()
	problems := []error{place(err, "tls")}
	if api.OAuth != nil {
		_, err := api.OAuth.ClientSecret.Reveal()
		problems = append(problems, err)
	}
	if api.Azure != nil {
		_, err := azureCredential(*api.Azure, TokenClient(nil))
		problems = append(problems, place(err, "azure"))
	}
	return errors.Join(problems...)
}
