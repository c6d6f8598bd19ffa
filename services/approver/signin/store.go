package signin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/approver/seal"
)

// Tokens are what a provider gave for a sign-in. They never leave the approver service.
type Tokens struct {
	Access, Refresh string
	AccessExpires   time.Time
	// Vouched is until when the token that describes the person is good, and Received is when it came.
	Vouched, Received time.Time
	// Renewing is until when one replica has the use of Refresh, which may work only once.
	Renewing time.Time
}

func keep(tokens *oauth2.Token, vouched time.Time) Tokens {
	return Tokens{Access: tokens.AccessToken, Refresh: tokens.RefreshToken, AccessExpires: cmp.Or(tokens.Expiry, vouched), Vouched: vouched, Received: time.Now()}
}

// A Holder is a pointer to a Session, or to a struct that embeds one.
type Holder[T any] interface {
	*T
	session() *Session
}

func (s *Session) session() *Session { return s }

// A Store keeps sign-ins until they expire. They are stored so that they can be ended, and sealed because the bucket is not authority.
type Store[T any, P Holder[T]] struct {
	desk   *Desk
	bucket channels.Bucket[string]
	box    seal.Box[T]
}

// NewStore returns the sign-ins of a kind, which is one word. Only a store with the same purpose opens them.
func NewStore[T any, P Holder[T]](d *Desk, kind, purpose string) Store[T, P] {
	return Store[T, P]{desk: d, bucket: channels.NewBucket[string](d.opts.Tickets.Channels, kind), box: seal.New[T](d.opts.Tickets, purpose)}
}

// Get returns a sign-in and its revision, or ErrSignedOut.
func (st Store[T, P]) Get(ctx context.Context, id string) (none T, revision uint64, err error) {
	sealed, revision, err := st.bucket.Get(ctx, id)
	if err != nil || sealed == nil {
		return none, 0, cmp.Or[error](err, ErrSignedOut)
	}
	value, err := st.box.Open(*sealed)
	if s := P(&value).session(); err != nil || s.ID != id || st.desk.revoked(*s) {
		return none, 0, ErrSignedOut
	}
	return value, revision, nil
}

// Add stores a new one.
func (st Store[T, P]) Add(ctx context.Context, value T) error { return st.put(ctx, value, 0) }

func (st Store[T, P]) put(ctx context.Context, value T, revision uint64) error {
	s := P(&value).session()
	_, err := st.bucket.Put(ctx, s.ID, revision, st.box.Seal(value, s.Expires), max(time.Until(s.Expires), time.Second))
	return err
}

// Change stores what edit makes of a sign-in, unless that fails. It is called again if another change comes first.
func (st Store[T, P]) Change(ctx context.Context, id string, edit func(P) error) (T, error) {
	for {
		value, revision, err := st.Get(ctx, id)
		if err == nil {
			err = edit(&value)
		}
		if err == nil {
			err = st.put(ctx, value, revision)
		}
		if !errors.Is(err, log.ErrConflict) {
			return value, err
		}
	}
}

// End overwrites a sign-in, and with it the provider's tokens.
func (st Store[T, P]) End(ctx context.Context, id string) error {
	for {
		_, revision, err := st.bucket.Get(ctx, id)
		if revision > 0 {
			_, err = st.bucket.Put(ctx, id, revision, "", time.Second)
		}
		if !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// Current is Get, after asking the provider about the person again if the tokens are stale and can be refreshed.
// Of the replicas that find them so, one asks and the others wait. If the provider refuses, the sign-in ends.
func (st Store[T, P]) Current(ctx context.Context, id string, stale func(Tokens) bool) (T, error) {
	for {
		value, revision, err := st.Get(ctx, id)
		s := P(&value).session()
		switch {
		case err != nil || s.Tokens.Refresh == "" || !stale(s.Tokens):
			return value, err
		case time.Now().Before(s.Tokens.Renewing):
			if !pace.Sleep(ctx, 50*time.Millisecond) {
				return value, ctx.Err()
			}
			continue
		}
		s.Tokens.Renewing = time.Now().Add(2 * exchangeLimit)
		if err = st.put(ctx, value, revision); err == nil {
			// The new refresh token has to be stored, even if whoever asked has gone.
			return st.renew(context.WithoutCancel(ctx), *s)
		} else if !errors.Is(err, log.ErrConflict) {
			return value, err
		}
	}
}

// A crash between the provider's answer and the write can cost the person a new sign-in.
func (st Store[T, P]) renew(ctx context.Context, s Session) (none T, err error) {
	failure := st.desk.refresh(ctx, &s)
	if _, passing := errors.AsType[ProviderError](failure); failure != nil && !passing {
		return none, cmp.Or[error](st.End(ctx, s.ID), ErrSignedOut)
	}
	s.Tokens.Renewing = time.Time{}
	value, err := st.Change(ctx, s.ID, func(stored P) error {
		stored.session().Person, stored.session().Tokens = s.Person, s.Tokens
		return nil
	})
	return value, cmp.Or(err, failure)
}

// refresh describes the person as the provider now does. Any error but a ProviderError is final.
func (d *Desk) refresh(ctx context.Context, s *Session) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeLimit)
	defer cancel()
	client, err := d.client(ctx, s.Issuer)
	if err != nil {
		return err
	}
	tokens, err := client.Refresh(ctx, s.Tokens.Refresh)
	if errors.Is(err, identity.ErrGrantRefused) {
		return err
	} else if err != nil {
		return ProviderError{err}
	}
	s.Tokens.Refresh = tokens.RefreshToken
	if client.GoesByID(tokens.AccessToken) && identity.IDTokenOf(tokens) == "" && time.Now().Before(s.Tokens.Vouched) {
		s.Tokens = keep(tokens, s.Tokens.Vouched) // A provider may leave the ID token out, and the last one holds until it expires.
		return nil
	}
	var c identity.Credential
	if !client.GoesByID(tokens.AccessToken) {
		c, err = d.opts.Verifier.Verify(ctx, tokens.AccessToken)
	} else if c, err = d.opts.Verifier.VerifyID(ctx, s.Issuer, client.ClientID, identity.IDTokenOf(tokens)); err == nil {
		c, err = c.Alone(tokens.AccessToken)
	}
	if failure, ok := errors.AsType[*identity.Error](err); ok && failure.Code == identity.IssuerUnavailable {
		return ProviderError{err}
	}
	if err != nil || c.Party() != s.Person.Party() || c.InPerson() != nil {
		return ErrSignedOut
	}
	// It keeps the date of the sign-in, so that no renewal escapes a revocation or passes for a recent sign-in.
	c.IssuedAt, c.Name, c.Email = s.Person.IssuedAt, cmp.Or(c.Name, s.Person.Name), cmp.Or(c.Email, s.Person.Email)
	s.Person, s.Tokens = c.AlsoCalled(s.Person.OtherNames...), keep(tokens, c.Expires)
	return nil
}
