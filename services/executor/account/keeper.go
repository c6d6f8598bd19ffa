// Package account gets and keeps the credentials with which calls run as their callers. No token leaves it, except to its backend.
package account

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// Options are what a Keeper needs.
type Options struct {
	Vault      accounts.Vault
	Directives *directives.Book
	Notes      *notes.Notebook
	Relay      relay.Link
	// Address is where browsers reach the gateway.
	Address string
	// Issuers are the gateway's own.
	Issuers []endpoint.Issuer
	Log     *slog.Logger
}

// A Keeper may run beside any number of others.
type Keeper struct {
	Options
	// alive ends when new tokens are no longer to be waited for.
	alive      context.Context
	refreshing sync.WaitGroup
}

// New does not use the network.
func New(alive context.Context, opts Options) *Keeper { return &Keeper{Options: opts, alive: alive} }

// Close waits for the refreshes under way, whose tokens would otherwise be lost.
func (k *Keeper) Close() { k.refreshing.Wait() }

func keyOf(spec *policy.Backend, caller intent.Principal) accounts.Key {
	key := accounts.Key{Party: caller.Party(), Backend: spec.Name}
	if !spec.Connects() {
		key.Client = caller.Client
	}
	return key
}

func newRecord(spec *policy.Backend, key accounts.Key, owner intent.Principal) accounts.Record {
	owner.Roles = nil
	return accounts.Record{Key: key, Owner: owner.Bare(), Since: time.Now(), Realm: spec.Realm}
}

func (k *Keeper) revoked(r accounts.Record) bool {
	return k.Directives.Known(r.Owner.Tenant).Void(r.Owner, r.Since)
}

// counts reports whether a record may be used for the backend as it is configured now.
func (k *Keeper) counts(spec *policy.Backend, r accounts.Record) bool {
	return r.Realm == spec.Realm && !k.revoked(r)
}

// get returns no record in place of one that does not count.
func (k *Keeper) get(ctx context.Context, spec *policy.Backend, caller intent.Principal) (accounts.Record, error) {
	r, err := k.Vault.Get(ctx, keyOf(spec, caller))
	if err != nil || !k.counts(spec, r) {
		return accounts.Record{}, err
	}
	return r, nil
}

// missing says what is wrong with a caller's credential, and what they can do.
func (k *Keeper) missing(spec *policy.Backend, caller intent.Principal, wrong string) *intent.Refusal {
	refusal := intent.Refuse(intent.CodeNoAccount, "Calls to %s run under the caller's own account, and %s.", spec.Name, wrong)
	if !spec.Connects() {
		refusal.Message += " Make the call again, which gets a new credential. If that fails too, have your user sign in again."
		return refusal
	}
	refusal.Link = relay.ConnectPage(k.Address, spec.Name, caller)
	refusal.Message += " Ask your user to connect it at " + refusal.Link + " or with \"nodgate accounts connect " + spec.Name + "\", and then make the call again."
	return refusal
}

// Arrive returns the record that a caller's calls would run under. It exchanges their token, where that is the way.
func (k *Keeper) Arrive(ctx context.Context, spec *policy.Backend, a relay.Arrival) (accounts.Record, error) {
	if a.Caller.Kind == intent.App && spec.AsCaller().By != endpoint.Exchange {
		return accounts.Record{}, intent.Refuse(intent.CodeNeedsUser, "Calls to %s run under a person's own account, and this token names no person.", spec.Name)
	}
	r, err := k.get(ctx, spec, a.Caller)
	switch {
	case err != nil:
		return r, err
	case a.Purpose != relay.ToPeek && !spec.Connects():
		return k.exchange(ctx, spec, a, r)
	case a.Purpose == relay.ToPeek || !r.Exists():
		return r, k.check(spec, a.Caller, r, &r.Account)
	}
	// Nobody is asked about a call that is known not to run. A provider that is down may be back by then.
	if _, err := k.token(ctx, spec, a.Caller, &r.Account, ""); intent.AsRefusal(err) != nil {
		return r, err
	}
	return r, nil
}

// check refuses a record under which a call that was made for an account cannot run.
func (k *Keeper) check(spec *policy.Backend, caller intent.Principal, r accounts.Record, want *intent.Account) error {
	switch {
	case !r.Exists() || !k.counts(spec, r):
		return k.missing(spec, caller, "the gateway has none for this caller")
	case want == nil || *want != r.Account:
		return intent.Refuse(intent.CodeNoAccount, "The caller has connected another account at %s since this call was made. Make the call again if it should run under that one.", spec.Name)
	case r.Tokens.Lapsed():
		return k.missing(spec, caller, "its credential has lapsed")
	}
	return nil
}

// NoteListing stores what an upstream has listed for the record's account.
func (k *Keeper) NoteListing(ctx context.Context, of accounts.Record, definitions []string) error {
	_, err := k.Vault.Change(ctx, of.Key, func(r *accounts.Record) bool {
		changed := r.Account == of.Account && r.Realm == of.Realm && !slices.Equal(r.Definitions, definitions)
		r.Definitions = definitions
		return changed
	})
	return err
}

// Listed returns the definitions that a backend's accounts were last shown.
func (k *Keeper) Listed(ctx context.Context, spec *policy.Backend) (map[string]bool, error) {
	listed := map[string]bool{}
	for r, err := range k.Vault.All(ctx) {
		if err != nil {
			return nil, err
		}
		if r.Key.Backend == spec.Name && k.counts(spec, r) {
			for _, hash := range r.Definitions {
				listed[hash] = true
			}
		}
	}
	return listed, nil
}

// List returns how a person stands with each backend at which they have an account, or could have one.
func (k *Keeper) List(ctx context.Context, p *policy.Policy, person intent.Principal) (list []api.Account, err error) {
	for _, spec := range p.Connectable() {
		r, err := k.get(ctx, spec, person)
		if err != nil {
			return nil, err
		}
		shown := api.Account{Backend: spec.Name, Status: api.Connected, Name: r.Account.Name, ConnectedAt: r.Since.UTC(), URL: relay.ConnectPage(k.Address, spec.Name, person)}
		if !r.Exists() {
			shown.Status = api.NotConnected
		} else if r.Tokens.Lapsed() {
			shown.Status = api.Lapsed
		}
		list = append(list, shown)
	}
	return list, nil
}

// Remove forgets a person's account. One that was made under an earlier configuration goes too.
func (k *Keeper) Remove(ctx context.Context, spec *policy.Backend, person intent.Principal, channel string) error {
	r, err := k.Vault.Get(ctx, keyOf(spec, person))
	if err != nil {
		return err
	} else if !r.Exists() {
		return intent.Refuse(intent.CodeNotFound, "You have connected no account at %s.", spec.Name)
	}
	return k.remove(ctx, spec, r, entry.Access(entry.AccountRemoved, person, channel))
}

// audit comes before the change, so that a crash cannot leave one that is not on record.
func (k *Keeper) audit(ctx context.Context, activity entry.Activity, of intent.Account) error {
	activity.Tool, activity.Object = of.Backend, of.ID
	return k.Notes.Record(ctx, activity)
}

// remove takes spec only to tell the provider, and it may be nil.
func (k *Keeper) remove(ctx context.Context, spec *policy.Backend, old accounts.Record, activity entry.Activity) error {
	connected := !old.Key.Attempt && old.Origin == ""
	if connected {
		if err := k.audit(ctx, activity, old.Account); err != nil {
			return err
		}
	}
	var removed accounts.Record
	_, err := k.Vault.Change(ctx, old.Key, func(r *accounts.Record) bool {
		if removed = (accounts.Record{}); r.Since.Equal(old.Since) {
			removed, *r = *r, removed
		}
		return removed.Exists()
	})
	if err == nil && connected && spec != nil {
		k.tellProvider(ctx, spec, removed)
	}
	return err
}

// tellProvider has the tokens of an account that is gone revoked. In another realm, the client's secret may be another provider's.
func (k *Keeper) tellProvider(ctx context.Context, spec *policy.Backend, gone accounts.Record) {
	if spec.Realm != gone.Realm {
		return
	}
	if err := revoke(ctx, spec, gone); err != nil {
		k.Log.Warn("an account was removed, but its provider has not revoked its tokens", "backend", spec.Name, "error", err)
	}
}

// exchangedFor is how long an exchanged token is kept after its last renewal, which outlasts any call and its job.
const exchangedFor = 30 * 24 * time.Hour

// sweep removes the accounts of people who have been revoked, and what nobody can use any more. Neither counts until then.
func (k *Keeper) sweep(ctx context.Context, p *policy.Policy) error {
	if inForce, err := k.Vault.Key.InForce(ctx); inForce == "" {
		return err
	} else if _, err := k.Vault.Key.Private(inForce); errors.Is(err, keys.ErrNotHeld) {
		return nil // No backend of this executor has as_caller.
	}
	for r, err := range k.Vault.All(ctx) {
		stale := r.Key.Attempt && time.Since(r.Since) > attemptLife || r.Origin != "" && time.Since(r.Tokens.Received) > exchangedFor
		if err == nil && (stale || k.revoked(r)) {
			activity := entry.Access(entry.AccountRemoved, r.Owner, "")
			activity.Code = intent.CodeRevoked
			err = k.remove(ctx, p.Backend(r.Key.Backend), r, activity)
		}
		if err != nil {
			return err
		}
	}
	// A record can have been written under the old key while that was being replaced.
	return k.Vault.Reseal(ctx, true)
}

// Tend sweeps at the start, after each directive, and once an hour, until ctx ends.
func (k *Keeper) Tend(ctx context.Context, source *policy.Source) {
	var numbers map[string]uint64
	var swept time.Time
	pace.Every(ctx, time.Second, func(ctx context.Context) {
		now := k.Directives.Numbers()
		if k.Vault.Key.Seen() == "" || maps.Equal(now, numbers) && time.Since(swept) < time.Hour {
			return
		}
		if err := k.sweep(ctx, source.Current()); err == nil {
			numbers, swept = now, time.Now()
		} else if ctx.Err() == nil {
			k.Log.Warn("removing accounts that no longer count", "error", err)
		}
	})
}
