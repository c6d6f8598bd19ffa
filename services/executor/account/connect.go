package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/accounts"
)

const (
	attemptLife  = 10 * time.Minute
	maxUserBytes = 1 << 20
)

// redirectURI is each backend's own, so that one provider's code is never sent to another.
func (k *Keeper) redirectURI(spec *policy.Backend) string {
	return k.Address + api.AccountsPath + "/" + spec.Name + "/callback"
}

func attemptKey(spec *policy.Backend, person intent.Principal) accounts.Key {
	return accounts.Key{Party: person.Party(), Backend: spec.Name, Attempt: true}
}

func notConnected(spec *policy.Backend, why error) *intent.Refusal {
	return intent.Refuse(intent.CodeNoAccount, "No account was connected at %s: %.400s.", spec.Name, strings.ToValidUTF8(why.Error(), ""))
}

// Begin returns the provider's page on which the person lets nodgate use their account. It replaces their last attempt.
func (k *Keeper) Begin(ctx context.Context, spec *policy.Backend, person intent.Principal) (string, error) {
	s, err := discover(ctx, spec, k.redirectURI(spec))
	if err != nil {
		return "", notConnected(spec, err)
	}
	attempt := newRecord(spec, attemptKey(spec, person), person)
	attempt.Client, attempt.State, attempt.Verifier = s.Client, rand.Text(), oauth2.GenerateVerifier()
	if _, err := k.Vault.Change(ctx, attempt.Key, func(r *accounts.Record) bool { *r = attempt; return true }); err != nil {
		return "", err
	}
	form := url.Values{"resource": {s.Resource}}
	if slices.Contains(s.scopes, offlineAccess) {
		form.Set("prompt", "consent") // OpenID Connect gives a refresh token only then.
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier)}
	for name, values := range withParams(form, spec.AsCaller()) {
		options = append(options, oauth2.SetAuthURLParam(name, values[0]))
	}
	request := oauth2.Config{ClientID: s.ID, Endpoint: oauth2.Endpoint{AuthURL: s.authorizationURL}, RedirectURL: k.redirectURI(spec), Scopes: s.scopes}
	return request.AuthCodeURL(attempt.State, options...), nil
}

// Finish redeems a code, once, and only for the person who began. So nobody can have another's account connected as their own, nor the reverse.
func (k *Keeper) Finish(ctx context.Context, spec *policy.Backend, person intent.Principal, channel string, back relay.Callback) (accounts.Record, error) {
	var attempt accounts.Record
	_, err := k.Vault.Change(ctx, attemptKey(spec, person), func(r *accounts.Record) bool {
		if attempt = (accounts.Record{}); subtle.ConstantTimeCompare([]byte(r.State), []byte(back.State)) == 1 {
			attempt, *r = *r, attempt
		}
		return attempt.Exists()
	})
	switch issuer := attempt.Client.Issuer; {
	case err != nil:
		return attempt, err
	case !k.counts(spec, attempt) || time.Since(attempt.Since) > attemptLife:
		return attempt, notConnected(spec, errors.New("you did not begin this connection, or it has expired or was used already. If somebody sent you the link, tell an administrator"))
	case issuer != "" && back.Issuer != issuer && (back.Issuer != "" || attempt.Client.SaysIssuer):
		return attempt, notConnected(spec, errors.New("the answer came from another server than the one that was asked"))
	case errorCode.MatchString(back.Error) || back.Code == "":
		return attempt, notConnected(spec, fmt.Errorf("the provider answered %s", cmp.Or(errorCode.FindString(back.Error), "without a code")))
	}
	next := newRecord(spec, keyOf(spec, person), person)
	tokens, idToken, err := grant(ctx, spec, attempt.Client, url.Values{
		"grant_type": {"authorization_code"}, "code": {back.Code}, "code_verifier": {attempt.Verifier}, "redirect_uri": {k.redirectURI(spec)},
	})
	if err == nil {
		next.Client, next.Tokens = attempt.Client, tokens
		next.Account, err = identify(ctx, spec, next, idToken)
	}
	if err != nil {
		return next, notConnected(spec, err)
	}
	if err := k.audit(ctx, entry.Access(entry.AccountConnected, person, channel), next.Account); err != nil {
		return next, err
	}
	var replaced accounts.Record
	stored, err := k.Vault.Change(ctx, next.Key, func(r *accounts.Record) bool { replaced, *r = *r, next; return true })
	if err == nil && grantedApart(replaced, next) {
		k.tellProvider(ctx, spec, replaced)
	}
	return stored, err
}

// grantedApart reports whether two connections are known to be of different clients or users.
// Otherwise a provider may keep one grant for both, and revoking the old tokens would end the new ones.
func grantedApart(old, next accounts.Record) bool {
	return old.Client.ID != next.Client.ID || old.Account.Name != "" && next.Account.Name != "" && old.Account.ID != next.Account.ID
}

// identify says whose the tokens are. If the provider does not, each connection counts as another account.
func identify(ctx context.Context, spec *policy.Backend, r accounts.Record, idToken string) (intent.Account, error) {
	claims := unverifiedClaims(cmp.Or(idToken, r.Tokens.Access))
	if address := spec.AsCaller().UserURL; address != "" {
		var err error
		if claims, err = fetchUser(ctx, spec, address, r.Tokens.Access); err != nil {
			return intent.Account{}, fmt.Errorf("asking user_url whose account it is: %w", err)
		}
	}
	first := func(names ...string) string {
		for _, name := range names {
			if number, ok := claims[name].(json.Number); ok {
				return number.String()
			} else if text, _ := claims[name].(string); text != "" {
				return text
			}
		}
		return ""
	}
	return intent.Account{
		Backend: spec.Name, ID: intent.Hash("account", spec.Realm, r.Client.Issuer, cmp.Or(first("sub", "id"), rand.Text()))[:16],
		// A display name is whatever its owner types, so it could pass for somebody else's.
		Name: fmt.Sprintf("%.100s", first("preferred_username", "login", "username", "email", "sub", "id")),
	}, nil
}

func fetchUser(ctx context.Context, spec *policy.Backend, address, token string) (user map[string]any, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/json"}, "User-Agent": {"nodgate"}}
	response, err := webClient(spec).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered HTTP %d", response.StatusCode)
	}
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxUserBytes))
	decoder.UseNumber() // A long ID must not be rounded into another.
	err = decoder.Decode(&user)
	return user, err
}
