package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/executor/backend"
)

const (
	// leaseFor outlasts a request to the provider. After it, the executor that held the lease counts as gone.
	leaseFor = requestTimeout + 10*time.Second
	// renewEarly keeps a token from expiring on its way, or by a clock that is ahead.
	renewEarly = time.Minute
	lookAgain  = 50 * time.Millisecond
)

func due(t accounts.Tokens) bool {
	return !t.Live() || !t.Expires.IsZero() && time.Until(t.Expires) < min(renewEarly, t.Expires.Sub(t.Received)/2)
}

// Use calls send with the token of the account that a call was made under. send reports whether it certainly had no effect.
// If the backend turns the token away, send gets one more try, with a new one. After an error, nothing has had an effect.
func (k *Keeper) Use(ctx context.Context, call backend.Call, spec *policy.Backend, send func(context.Context) (failed bool)) error {
	inTime, cancel := context.WithDeadline(ctx, call.SendBy)
	defer cancel()
	var rejected string
	for range 2 {
		tokens, err := k.token(inTime, spec, call.Caller, call.Account, rejected)
		if err != nil {
			return err
		}
		bearer := &backend.Bearer{Account: call.Account.ID, Token: tokens.Access}
		if failed := send(backend.WithBearer(ctx, bearer)); !failed || !bearer.Rejected.Load() {
			return nil
		}
		rejected = tokens.ID
	}
	return k.missing(spec, call.Caller, "the backend does not accept its credential")
}

// token returns current tokens, other than those with the ID rejected. Of all who find them due, one takes the lease and refreshes.
func (k *Keeper) token(ctx context.Context, spec *policy.Backend, caller intent.Principal, want *intent.Account, rejected string) (accounts.Tokens, error) {
	for lease := rand.Text(); ; {
		r, err := k.Vault.Change(ctx, keyOf(spec, caller), func(r *accounts.Record) bool {
			switch {
			case k.check(spec, caller, *r, want) != nil:
				return false
			case r.Tokens.ID == rejected && r.Tokens.Access != "" && r.Tokens.Refresh != "":
				r.Tokens.Access = ""
				return true
			case r.Tokens.ID == rejected && r.Tokens.Refresh == "" && r.Origin != "":
				r.Origin = exchangeAgain
				return true
			case !due(r.Tokens) || r.Tokens.Refresh == "" || time.Now().Before(r.Lease.Until):
				return false
			}
			r.Lease = accounts.Lease{ID: lease, Until: time.Now().Add(leaseFor)}
			return true
		})
		if err == nil {
			err = k.check(spec, caller, r, want)
		}
		switch {
		case err != nil:
			return accounts.Tokens{}, err
		case r.Lease.ID == lease:
			return k.awaitRefresh(ctx, spec, caller, r)
		case r.Tokens.Live() && r.Tokens.ID == rejected:
			// There is no other token, and the backend may have turned this one away for one path alone.
			return accounts.Tokens{}, k.missing(spec, caller, "the backend does not accept its credential")
		case r.Tokens.Live():
			return r.Tokens, nil
		case time.Now().Before(r.Lease.Until) && !pace.Sleep(ctx, lookAgain):
			return accounts.Tokens{}, errSlow
		}
	}
}

var errSlow = errors.New("the account's provider did not answer in time")

// awaitRefresh leaves the refresh running if ctx ends. Cut off, it could spend a refresh token and lose the next.
func (k *Keeper) awaitRefresh(ctx context.Context, spec *policy.Backend, caller intent.Principal, leased accounts.Record) (accounts.Tokens, error) {
	var r accounts.Record
	var err error
	done := make(chan struct{})
	k.refreshing.Go(func() {
		defer close(done)
		r, err = k.refresh(spec, leased)
	})
	select {
	case <-done:
	case <-ctx.Done():
		return accounts.Tokens{}, errSlow
	}
	if err != nil && leased.Tokens.Live() {
		return leased.Tokens, nil
	} else if err != nil {
		return accounts.Tokens{}, err
	}
	return r.Tokens, k.check(spec, caller, r, &leased.Account)
}

// refresh stores its result even after its lease has ended, unless other tokens have come since. A crash between the
// provider's answer and the store's loses the new tokens: the next executor tries the old ones, which some providers still honour.
func (k *Keeper) refresh(spec *policy.Backend, leased accounts.Record) (accounts.Record, error) {
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {leased.Tokens.Refresh}}
	if as := spec.AsCaller(); as.By == endpoint.OnBehalfOf {
		form.Set("scope", behalfScope(as))
	}
	tokens, _, asked := grant(k.alive, spec, leased.Client, form)
	refused, _ := errors.AsType[*refusal](asked)
	// A client that nodgate registered by itself is registered anew with the next connection.
	ended := refused != nil && (refused.endsGrant() || refused.code == "invalid_client" && spec.AsCaller().ClientID == "")
	if asked != nil {
		k.Log.Warn("refreshing a caller's token", "backend", spec.Name, "error", asked)
	}
	for {
		r, err := k.Vault.Change(context.WithoutCancel(k.alive), leased.Key, func(r *accounts.Record) bool {
			switch {
			case r.Tokens.ID != leased.Tokens.ID:
				return false
			case asked == nil:
				r.Tokens = tokens
				r.Tokens.Refresh = cmp.Or(tokens.Refresh, leased.Tokens.Refresh)
			case ended:
				r.Tokens.Access, r.Tokens.Refresh = "", ""
			case r.Lease.ID != leased.Lease.ID:
				return false
			}
			r.Lease = accounts.Lease{}
			return true
		})
		if !errors.Is(err, log.ErrUnavailable) || !pace.Sleep(k.alive, time.Second) {
			if ended {
				return r, err
			}
			return r, errors.Join(asked, err)
		}
	}
}
