package credential

import (
	"context"
	"errors"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Azure returns tokens of a managed or workload identity. All of the library's requests go through client.
func Azure(spec endpoint.Azure, client *http.Client) *Tokens {
	return &Tokens{fetch: func(ctx context.Context) (*oauth2.Token, error) {
		// A credential that was kept would hand out a dropped token again, and hold on to a rotated assertion.
		identity, err := azureCredential(spec, client)
		if err != nil {
			return nil, err
		}
		token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{spec.Scope}})
		if failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && failed.RawResponse != nil {
			err = refusal(failed.RawResponse.StatusCode, err)
		}
		return &oauth2.Token{AccessToken: token.Token, Expiry: token.ExpiresOn}, err
	}}
}

// azureCredential is of the one kind that the configuration names: a chain could end at a developer's own sign-in.
func azureCredential(spec endpoint.Azure, client *http.Client) (azcore.TokenCredential, error) {
	// Only the executor retries.
	options := azcore.ClientOptions{Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}}
	if spec.Identity == "workload" {
		// The platform names the authority, and discovery would ask the public cloud about it.
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, ClientID: spec.ClientID, DisableInstanceDiscovery: true,
		})
	}
	managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
	if spec.ClientID != "" {
		managed.ID = azidentity.ClientID(spec.ClientID)
	}
	return azidentity.NewManagedIdentityCredential(managed)
}
