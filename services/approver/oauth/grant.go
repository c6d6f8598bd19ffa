package oauth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/approver/signin"
)

const (
	grantLife = 30 * 24 * time.Hour
	// maxGrants is for each person. One more ends the one that was used least recently.
	maxGrants = 32
	// reuseGrace is how long a refresh token still works after its use, for an answer that was lost, or two windows of one client.
	reuseGrace = 30 * time.Second
)

// A grant is one person's consent to one client, and their sign-in at the provider.
type grant struct {
	signin.Session
	App App
	// Generation counts the refresh tokens so far, and Used is when the last was issued.
	Generation int
	Used       time.Time
}

type code struct{ Grant, Challenge string }

type refreshToken struct {
	Grant      string
	Generation int
}

// caller is the person as the client's tokens show them.
func (g grant) caller() intent.Principal {
	p := g.Person
	p.Client = g.App.Client
	return p
}

var errReplayed = errors.New("a code or a refresh token was used again")

// live returns a grant, or signin.ErrSignedOut if it has ended.
func (b *Broker) live(ctx context.Context, id string) (grant, error) {
	g, _, err := b.grants.Get(ctx, id)
	if err == nil && (!b.brokers(g.Issuer) || b.opts.Directives.Known(g.Person.Tenant).Disconnected(id)) {
		err = signin.ErrSignedOut
	}
	return g, err
}

// held is live for a grant that has to be the client's.
func (b *Broker) held(ctx context.Context, id string, c client) (grant, error) {
	g, err := b.live(ctx, id)
	if err == nil && g.App.Client != c.shortID() {
		err = signin.ErrSignedOut
	}
	return g, err
}

func (b *Broker) redeem(ctx context.Context, given code, c client, redirectURI string) (grant, error) {
	g, err := b.held(ctx, given.Grant, c)
	if err != nil {
		return g, err
	} else if g.App.RedirectURI != redirectURI {
		return g, oidc.ErrInvalidGrant().WithDescription("The redirect_uri is not the one that the code was sent to.")
	}
	g, err = b.advance(ctx, g.ID, func(g *grant) error {
		if g.Generation > 0 {
			return errReplayed
		}
		g.Generation, g.Used, g.Expires = 1, time.Now(), time.Now().Add(grantLife)
		if g.Tokens.Refresh == "" {
			g.Expires = g.Tokens.Vouched // The roles could not be confirmed after that.
		}
		return nil
	})
	// No token is issued for a grant that its person could not see, or that is not on record.
	if err == nil {
		err = b.list(ctx, g)
	}
	if err != nil {
		return g, err
	}
	connected := entry.Access(entry.ClientConnected, g.caller(), "")
	connected.Object = g.ID
	return g, b.opts.Notes.Record(ctx, connected)
}

// refresh asks the provider first, so that the client's token is still good if that cannot be reached.
func (b *Broker) refresh(ctx context.Context, token string, c client) (grant, error) {
	asked := time.Now()
	given, err := b.refreshes.Open(token)
	if err != nil {
		return grant{}, err
	}
	rotate := func(g *grant) error {
		switch {
		case given.Generation == g.Generation:
			g.Generation, g.Used = g.Generation+1, time.Now()
		case given.Generation != g.Generation-1 || asked.Sub(g.Used) > reuseGrace:
			return errReplayed
		}
		return nil
	}
	g, err := b.held(ctx, given.Grant, c)
	if err != nil {
		return g, err
	}
	if rotate(new(g)) == nil {
		_, err = b.grants.Current(ctx, g.ID, func(t signin.Tokens) bool { return t.Received.Before(asked) })
	}
	if errors.Is(err, signin.ErrSignedOut) {
		return g, cmp.Or(b.end(ctx, g), err)
	} else if err != nil {
		return g, err
	}
	return b.advance(ctx, g.ID, rotate)
}

// advance changes a grant. A replay ends it, since one of the two who have its tokens is not the client.
func (b *Broker) advance(ctx context.Context, id string, step func(*grant) error) (grant, error) {
	g, err := b.grants.Change(ctx, id, step)
	if errors.Is(err, errReplayed) {
		return g, cmp.Or[error](b.end(ctx, g), signin.ErrSignedOut)
	}
	return g, err
}

func (b *Broker) issue(g grant) (*oidc.AccessTokenResponse, error) {
	keys := b.opts.Approver.Tickets().Keys()
	if len(keys) == 0 {
		return nil, errors.New("the decision key in force is not here")
	}
	life := max(min(identity.BrokerTokenLife, time.Until(g.Expires)), time.Second)
	access, err := b.opts.Sign(keys[0], g.ID, g.Issuer, g.caller(), time.Now().Add(life))
	return &oidc.AccessTokenResponse{
		TokenType: oidc.BearerToken, AccessToken: access, ExpiresIn: uint64(life.Seconds()),
		RefreshToken: b.refreshes.Seal(refreshToken{g.ID, g.Generation}, g.Expires),
	}, err
}

// end takes effect with its directive. After a crash that follows it, the grant's record only waits to expire.
func (b *Broker) end(ctx context.Context, g grant) error {
	// A code's grant may be redeemed at this very moment, so its own expiry is not the latest.
	if err := b.opts.Approver.Disconnect(ctx, g.caller(), control.Disconnect{Grant: g.ID, Expires: time.Now().Add(grantLife + time.Hour).UTC()}); err != nil {
		return err
	}
	return b.grants.End(ctx, g.ID)
}

func (b *Broker) listKey(p intent.Principal) string {
	return b.opts.Chain.Name(intent.Hash("grants", p.Tenant, p.Subject))
}

// listed returns a person's grants that are in force, the one used last first.
func (b *Broker) listed(ctx context.Context, p intent.Principal) (grants []grant, revision uint64, err error) {
	ids, revision, err := b.lists.Get(ctx, b.listKey(p))
	if ids == nil {
		return nil, revision, err
	}
	for _, id := range *ids {
		if g, err := b.live(ctx, id); err == nil && g.Person.Party() == p.Party() {
			grants = append(grants, g)
		} else if err != nil && !errors.Is(err, signin.ErrSignedOut) {
			return nil, 0, err
		}
	}
	slices.SortFunc(grants, func(a, b grant) int { return b.Used.Compare(a.Used) })
	return grants, revision, nil
}

// list adds a grant to its person's.
func (b *Broker) list(ctx context.Context, added grant) error {
	for {
		grants, revision, err := b.listed(ctx, added.Person)
		if err != nil {
			return err
		}
		ids := []string{added.ID}
		for _, g := range grants {
			if len(ids) < maxGrants {
				ids = append(ids, g.ID)
			} else if err := b.end(ctx, g); err != nil {
				return err
			}
		}
		if _, err = b.lists.Put(ctx, b.listKey(added.Person), revision, ids, grantLife); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// A Connection is a client that can call as a person.
type Connection struct {
	App
	ID          string
	Since, Used time.Time
}

// Connections returns a person's, the one used last first.
func (b *Broker) Connections(ctx context.Context, p intent.Principal) (all []Connection, err error) {
	grants, _, err := b.listed(ctx, p)
	for _, g := range grants {
		all = append(all, Connection{App: g.App, ID: g.ID, Since: g.Person.IssuedAt, Used: g.Used})
	}
	return all, err
}

// Disconnect ends one of the person's connections.
func (b *Broker) Disconnect(ctx context.Context, by intent.Principal, id string) error {
	g, err := b.live(ctx, id)
	if errors.Is(err, signin.ErrSignedOut) || err == nil && g.Person.Party() != by.Party() {
		return intent.Refuse(intent.CodeNotFound, "You have no such connected client.")
	} else if err != nil {
		return err
	}
	return b.end(ctx, g)
}

// grantOf returns the ID of an access token's grant, or "".
func (b *Broker) grantOf(ctx context.Context, accessToken string) string {
	c, _ := b.opts.Verifier.With(b.opts.Broker).Verify(ctx, accessToken) // A bad token has no grant.
	return c.Grant
}

// ProviderToken returns a current access token of the provider, for the grant behind one of the broker's.
// It was issued to an approver client and can decide, so it is for exchanging, and leaves this service only as a [relay.Loan].
// The error is signin.ErrSignedOut if the person has to connect again.
func (b *Broker) ProviderToken(ctx context.Context, accessToken string) (string, error) {
	g, err := b.live(ctx, b.grantOf(ctx, accessToken))
	if err == nil {
		g, err = b.grants.Current(ctx, g.ID, func(t signin.Tokens) bool { return time.Until(t.AccessExpires) < time.Minute })
	}
	if err != nil {
		return "", err
	} else if time.Now().After(g.Tokens.AccessExpires) {
		return "", signin.ErrSignedOut
	}
	return g.Tokens.Access, nil
}
