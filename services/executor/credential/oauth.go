package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// OAuth returns tokens from the client credentials grant. The secret is read for each one.
func OAuth(spec endpoint.OAuth, client *http.Client) *Tokens {
	return &Tokens{fetch: func(ctx context.Context) (*oauth2.Token, error) {
		secret, err := spec.ClientSecret.Reveal()
		if err != nil {
			return nil, err
		}
		grant := clientcredentials.Config{
			TokenURL: spec.TokenURL, ClientID: spec.ClientID, ClientSecret: secret, Scopes: spec.Scopes,
			EndpointParams: url.Values{}, AuthStyle: oauth2.AuthStyleInHeader,
		}
		if spec.SecretIn == "body" || secret == "" {
			grant.AuthStyle = oauth2.AuthStyleInParams
		}
		for name, value := range spec.Params {
			grant.EndpointParams.Set(name, value)
		}
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			// The library's error quotes the body, which can echo the secret.
			return nil, refusal(answer.Response.StatusCode, fmt.Errorf("the token endpoint answered HTTP %d %.64q", answer.Response.StatusCode, answer.ErrorCode))
		}
		return token, err
	}}
}

// refusal marks err if the provider's status says that the credentials are wrong.
func refusal(status int, err error) error {
	if status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}
