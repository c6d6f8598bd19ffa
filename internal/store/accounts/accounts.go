// Package accounts keeps callers' own credentials for backends, sealed under the account key.
package accounts

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/log"
)

const subjects = "$KV.META.account."

// Forget removes every record, without opening any or telling a provider.
func Forget(ctx context.Context, meta log.Remover) error {
	return meta.Purge(ctx, subjects+"*", math.MaxInt64)
}

// A Key names a record.
type Key struct {
	intent.Party
	Backend string
	// Client is set for a token that was exchanged, which has no more rights than that client's.
	Client string
	// Attempt is set for a connection that its person has begun and not finished.
	Attempt bool
}

func (k Key) subject() string {
	kind := "account"
	if k.Attempt {
		kind = "attempt"
	}
	return subjects + intent.Hash(kind, k.Tenant, k.Subject, k.Backend, k.Client)[:32]
}

// A Record is one caller's credential for one backend. The zero Record stands for none.
type Record struct {
	Key Key
	// Owner and Since tell whether a revocation covers it.
	Owner intent.Principal
	Since time.Time
	// Realm is that of the backend's configuration when the record was made. In another, it is not used.
	Realm   string
	Account intent.Account
	Client  Client
	Tokens  Tokens
	// Lease is set while an executor refreshes the tokens.
	Lease Lease `json:",omitzero"`
	// Origin is a hash of the token that was exchanged, and is empty for an account that was connected.
	Origin string `json:",omitempty"`
	// Definitions are the sorted hashes of what an upstream last listed for this caller.
	Definitions []string `json:",omitempty"`
	// State and Verifier are an attempt's.
	State, Verifier string `json:",omitempty"`
}

// Exists reports whether there is a record.
func (r Record) Exists() bool { return r.Realm != "" }

// A Client is nodgate at an authorization server. Secret is set only if nodgate registered itself.
type Client struct {
	ID, Secret, SecretIn            string
	Issuer, TokenURL, RevocationURL string
	// SaysIssuer is set if the server names itself whenever it sends a browser back.
	SaysIssuer bool
	// Resource is what the tokens are for, in the sense of RFC 8707.
	Resource string
}

// Tokens are what an authorization server answered once.
type Tokens struct {
	// ID tells them from the tokens before and after.
	ID              string
	Access, Refresh string
	// Expires is zero if the server did not say.
	Received, Expires time.Time
}

// Live reports whether the access token may still be accepted.
func (t Tokens) Live() bool {
	return t.Access != "" && (t.Expires.IsZero() || time.Now().Before(t.Expires))
}

// Lapsed reports whether only the caller can get new tokens.
func (t Tokens) Lapsed() bool { return !t.Live() && t.Refresh == "" }

// A Lease is one executor's turn.
type Lease struct {
	ID    string
	Until time.Time
}

// A Vault holds the records, in META.
type Vault struct {
	Meta log.Log
	Key  *keys.AccountKey
}

// open returns no record for one that was sealed under a key which has been lost and replaced.
func (v Vault) open(ctx context.Context, subject string, sealed keys.Sealed) (Record, error) {
	if sealed.Key == "" {
		return Record{}, nil
	}
	plain, err := v.Key.Open(sealed, []byte(subject))
	if errors.Is(err, keys.ErrNotHeld) {
		if inForce, _ := v.Key.InForce(ctx); inForce != "" && inForce != sealed.Key { // If that fails, the first error stands.
			return Record{}, nil
		}
	}
	if errors.Is(err, keys.ErrUnopenable) {
		return Record{}, nil // Connecting again replaces it.
	} else if err != nil {
		return Record{}, err
	}
	record, err := log.Decode[Record](plain)
	return *record, err
}

// Get returns a record, which may be none.
func (v Vault) Get(ctx context.Context, key Key) (Record, error) {
	return v.Change(ctx, key, func(*Record) bool { return false })
}

// Change stores what edit makes of a record, if it says so, and returns the result. It calls edit again after a lost race.
func (v Vault) Change(ctx context.Context, key Key, edit func(*Record) (write bool)) (Record, error) {
	return v.change(ctx, key.subject(), edit)
}

func (v Vault) change(ctx context.Context, subject string, edit func(*Record) bool) (Record, error) {
	for {
		sealed, revision, err := log.Hint[keys.Sealed](ctx, v.Meta, subject)
		if err != nil {
			return Record{}, err
		}
		record, err := v.open(ctx, subject, sealed)
		if err != nil || !edit(&record) {
			return record, err
		}
		if sealed, err = v.seal(ctx, subject, record); err == nil {
			_, err = log.Put(ctx, v.Meta, subject, revision, sealed)
		}
		if !errors.Is(err, log.ErrConflict) {
			return record, err
		}
	}
}

func (v Vault) seal(ctx context.Context, subject string, record Record) (keys.Sealed, error) {
	plain, err := log.Encode(record)
	if err != nil || !record.Exists() {
		return keys.Sealed{}, err
	}
	return v.Key.Seal(ctx, plain, []byte(subject))
}

// All yields every record. An error ends it.
func (v Vault) All(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for stored, err := range log.All(ctx, v.Meta, subjects+"*", 1) {
			var record Record
			if sealed, _ := log.Decode[keys.Sealed](stored.Data); err == nil { // One that cannot be read is none.
				record, err = v.open(ctx, stored.Subject, *sealed)
			}
			if (err != nil || record.Exists()) && !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Reseal puts every record under the key in force or, unless keep is set, removes them all.
// After a leak that includes those under the new key, which an executor may have just moved there.
func (v Vault) Reseal(ctx context.Context, keep bool) error {
	inForce, err := v.Key.InForce(ctx)
	if err != nil {
		return err
	}
	for stored, err := range log.All(ctx, v.Meta, subjects+"*", 1) {
		if sealed, _ := log.Decode[keys.Sealed](stored.Data); err == nil && sealed.Key != "" && (sealed.Key != inForce || !keep) {
			_, err = v.change(ctx, stored.Subject, func(r *Record) bool {
				if !keep {
					*r = Record{}
				}
				return r.Exists() || !keep
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
