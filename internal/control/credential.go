package control

import (
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// An Account is somebody in a chat system.
type Account struct {
	// Channel is the kind of chat, such as "slack".
	Channel string `json:"channel"`
	Team    string `json:"team"`
	User    string `json:"user"`
	// Name is for display, and its owner chooses it.
	Name string `json:"name,omitempty"`
}

// Is reports whether a and other are the same account, whatever they are called.
func (a Account) Is(other Account) bool {
	return a.Channel == other.Channel && a.Team == other.Team && a.User == other.User
}

// A Link lets a chat account decide as the person who signed in to confirm it.
type Link struct {
	ID      string    `json:"id"`
	Account Account   `json:"account"`
	Expires time.Time `json:"expires"`
	// Person is the author of the event.
	Person intent.Principal `json:"-"`
}

// A Passkey is a WebAuthn credential with which a person steps up.
type Passkey struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Credential is the authenticator's ID for it, and PublicKey is in COSE form.
	Credential     []byte `json:"credential"`
	PublicKey      []byte `json:"public_key"`
	BackupEligible bool   `json:"backup_eligible,omitzero"`
	// VouchedBy is the subject whose enrolment code was used, or empty after a fresh sign-in.
	VouchedBy string `json:"vouched_by,omitempty"`
	// Subject and At are those of the event.
	Subject string    `json:"-"`
	At      time.Time `json:"-"`
}

// A Removal ends a link or a passkey.
type Removal struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// withCredentials applies an event to the links and passkeys. A revocation takes the subject's with it.
func (s State) withCredentials(e *Event) State {
	switch {
	case e.Link != nil:
		link := *e.Link
		link.Person = e.By
		s.Links = append(without(s.Links, func(l Link) bool { return l.Account.Is(link.Account) || l.Expires.Before(e.At) }), link)
	case e.Unlink != nil:
		s.Links = without(s.Links, func(l Link) bool { return l.ID == e.Unlink.ID })
	case e.Passkey != nil:
		key := *e.Passkey
		key.Subject, key.At = e.By.Subject, e.At
		s.Passkeys = append(slices.Clip(s.Passkeys), key)
	case e.PasskeyRemoval != nil:
		s.Passkeys = without(s.Passkeys, func(k Passkey) bool { return k.ID == e.PasskeyRemoval.ID })
	case e.Revocation != nil:
		s.Links = without(s.Links, func(l Link) bool { return l.Person.Subject == e.Revocation.Subject })
		s.Passkeys = without(s.Passkeys, func(k Passkey) bool { return k.Subject == e.Revocation.Subject })
	}
	return s
}

// Linked returns the person whom a chat account stands for.
func (s State) Linked(account Account, now time.Time) (intent.Principal, bool) {
	for _, l := range s.Links {
		if l.Account.Is(account) && now.Before(l.Expires) {
			return l.Person, true
		}
	}
	return intent.Principal{}, false
}

// LinksOf returns a subject's links that have not expired.
func (s State) LinksOf(subject string, now time.Time) []Link {
	return without(s.Links, func(l Link) bool { return l.Person.Subject != subject || !now.Before(l.Expires) })
}

// PasskeysOf returns a subject's passkeys, oldest first.
func (s State) PasskeysOf(subject string) []Passkey {
	return without(s.Passkeys, func(k Passkey) bool { return k.Subject != subject })
}

func without[T any](all []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), drop)
}
