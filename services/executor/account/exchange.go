package account

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/accounts"
)

const (
	offlineAccess = "offline_access"
	// exchangeAgain replaces the origin of a token that a backend has turned away.
	exchangeAgain = "rejected"
)

// exchange trades the caller's token while that is still good, since it may have expired by the time of an approval.
func (k *Keeper) exchange(ctx context.Context, spec *policy.Backend, a relay.Arrival, kept accounts.Record) (accounts.Record, error) {
	as, origin := spec.AsCaller(), intent.Hash("exchanged", a.Token)
	if a.Issuer != as.Issuer {
		return kept, intent.Refuse(intent.CodeNoAccount, "Calls to %s run under the caller's own account, which only a token from %s can get. Sign in there.", spec.Name, as.Issuer)
	}
	// A call that will wait gets the longest life that the provider gives.
	if kept.Origin == origin && !due(kept.Tokens) && (a.Purpose != relay.ToAsk || kept.Tokens.Refresh != "") {
		return kept, nil
	}
	subject, err := k.subjectToken(ctx, a)
	if err != nil {
		return kept, err
	}
	next := newRecord(spec, keyOf(spec, a.Caller), a.Caller)
	next.Origin, next.Account = origin, intent.Account{Backend: spec.Name, ID: intent.Hash("own account", a.Caller.Tenant, a.Caller.Subject)[:16]}
	tenant, _ := unverifiedClaims(subject)["tid"].(string)
	next.Client = accounts.Client{ID: as.ClientID, TokenURL: strings.ReplaceAll(as.TokenURL, endpoint.TenantInURL, url.PathEscape(tenant))}
	if next.Tokens, _, err = grant(ctx, spec, next.Client, exchangeForm(as, subject)); err != nil {
		return kept, explain(spec, a, err)
	}
	if next.Tokens.Access == subject || slices.ContainsFunc(k.Issuers, func(i endpoint.Issuer) bool { return identity.MeantFor(next.Tokens.Access, i.Audiences) }) {
		return kept, intent.Refuse(intent.CodeNoAccount, "The token that the identity provider gave for %s is good at the gateway too, so it is not used. An administrator has to name the backend's own audience under as_caller.params.", spec.Name)
	}
	return k.Vault.Change(ctx, next.Key, func(r *accounts.Record) bool {
		var definitions []string
		if k.counts(spec, *r) {
			// Another call may be waiting on tokens that last longer.
			if r.Origin != exchangeAgain && next.Tokens.Refresh == "" && r.Tokens.Live() && r.Tokens.Expires.After(next.Tokens.Expires) && !next.Tokens.Expires.IsZero() {
				r.Origin = origin
				return true
			}
			definitions = r.Definitions
		}
		*r = next
		r.Definitions = definitions
		return true
	})
}

// subjectToken returns the provider's token for the caller. Behind one of the broker's is one that can decide, which is never stored here.
func (k *Keeper) subjectToken(ctx context.Context, a relay.Arrival) (string, error) {
	if !a.Brokered {
		return a.Token, nil
	}
	loan, err := relay.Lend.Ask(ctx, k.Relay, a.Token)
	if err != nil {
		return "", fmt.Errorf("asking the approver service for the caller's sign-in: %w", err)
	} else if loan.Refusal != nil {
		return "", loan.Refusal
	}
	inForce, err := k.Vault.Key.InForce(ctx)
	if err != nil {
		return "", err
	}
	key, err := k.Vault.Key.Private(inForce)
	if err != nil {
		return "", err
	}
	return loan.Open(key)
}

// behalfScope asks for a refresh token, which Entra gives only then.
func behalfScope(as *endpoint.AsCaller) string {
	if slices.Contains(as.Scopes, offlineAccess) {
		return strings.Join(as.Scopes, " ")
	}
	return strings.Join(as.Scopes, " ") + " " + offlineAccess
}

func exchangeForm(as *endpoint.AsCaller, subject string) url.Values {
	if as.By == endpoint.OnBehalfOf {
		return withParams(url.Values{
			"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "requested_token_use": {"on_behalf_of"},
			"assertion": {subject}, "scope": {behalfScope(as)},
		}, as)
	}
	return withParams(url.Values{
		"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "scope": {strings.Join(as.Scopes, " ")},
		"subject_token": {subject}, "subject_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
	}, as)
}

// explain says who can mend a refused exchange.
func explain(spec *policy.Backend, a relay.Arrival, err error) error {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return err
	}
	advice := "An administrator has to check its as_caller settings with the provider."
	switch {
	case refused.entra == "AADSTS65001" || refused.code == "consent_required":
		advice = "An administrator has to give the gateway's application consent to the backend's scopes."
	case refused.code == "interaction_required":
		advice = "Have your user sign in again, in the way that the provider asks for."
	case refused.entra == "AADSTS500131" || refused.entra == "AADSTS50013":
		advice = "An administrator has to see that as_caller.client_id is the application that callers' tokens are for."
	case refused.code == "invalid_request" || refused.code == "invalid_grant":
		advice = "Have your user sign in again. If that does not help, an administrator has to check its as_caller settings."
	}
	explained := intent.Refuse(intent.CodeNoAccount, "Calls to %s run under the caller's own account, and the identity provider refused a token for it (%v). %s", spec.Name, refused, advice)
	if !a.Brokered { // The broker's clients cannot ask the provider for anything.
		explained.Claims = refused.claims
	}
	return explained
}
