package approver

import (
	"context"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/seal"
)

const (
	// offerLife is how long a person has to follow a LinkURL and sign in.
	offerLife = 10 * time.Minute
	// recentSignIn is how new a token has to be to link an account.
	recentSignIn = 10 * time.Minute
)

func (a *Approver) offers() seal.Box[control.Account] {
	return seal.New[control.Account](a.Tickets(), "link")
}

// LinkURL returns a page at which a person signs in and confirms, once, that
// the account is theirs. Show it to that account alone. It is empty if the inbox is off.
func (a *Approver) LinkURL(account control.Account) string {
	if a.opts.LinkFor == 0 {
		return ""
	}
	return a.opts.PublicURL + "/inbox/link/" + a.offers().Seal(account, time.Now().Add(offerLife))
}

// Offered returns the account that the last part of a LinkURL would link.
func (a *Approver) Offered(ctx context.Context, offer string) (control.Account, error) {
	return a.offers().Peek(ctx, offer)
}

// MayLink refuses all but a person who has just signed in, because a link outlasts a stolen session or token.
func MayLink(by intent.Principal) error {
	if err := by.InPerson(); err != nil {
		return err
	}
	if time.Since(by.IssuedAt) > recentSignIn {
		return intent.Refuse(intent.CodeStepUpRequired, "Linking an account takes a sign-in from the last few minutes.")
	}
	return nil
}

// Link spends an offer, and lets its account decide as the person.
func (a *Approver) Link(ctx context.Context, by intent.Principal, offer string) error {
	if err := MayLink(by); err != nil {
		return a.Audited(by, err)
	}
	account, err := a.offers().Spend(ctx, offer)
	if err != nil {
		return a.Audited(by, err)
	}
	// A crash here costs the person a new offer.
	return a.personal(ctx, by, func(_ control.State, now time.Time) (*control.Event, error) {
		return &control.Event{Link: &control.Link{ID: newDirectiveID(), Account: account, Expires: now.Add(a.opts.LinkFor)}}, nil
	})
}

// Unlink ends one of the person's links.
func (a *Approver) Unlink(ctx context.Context, by intent.Principal, id string) error {
	return a.personal(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if !slices.ContainsFunc(state.LinksOf(by, now), func(l control.Link) bool { return l.ID == id }) {
			return nil, intent.Refuse(intent.CodeNotFound, "You have no such linked account.")
		}
		return &control.Event{Unlink: &control.Removal{ID: id, Subject: by.Subject}}, nil
	})
}

// Disconnect has every replica refuse the tokens of one of a person's MCP clients.
func (a *Approver) Disconnect(ctx context.Context, by intent.Principal, d control.Disconnect) error {
	return a.give(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if state.Disconnected(d.Grant) {
			return nil, nil
		}
		return &control.Event{Disconnect: &d}, nil
	})
}

// personal appends a directive about a person's own credentials. The check for a
// revocation is inside the append, so that none can slip in before it.
func (a *Approver) personal(ctx context.Context, by intent.Principal, step directive) error {
	return a.Audited(by, a.give(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if err := by.InPerson(); err != nil {
			return nil, err
		}
		if state.Void(by, now) {
			return nil, errRevoked
		}
		return step(state, now)
	}))
}
