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

// A Link lets a chat account decide as the person who signed in to confirm it.
type Link struct {
	ID      string    `json:"id"`
	Account Account   `json:"account"`
	Expires time.Time `json:"expires"`
	// Person is the author of the event.
	Person intent.Principal `json:"-"`
	at     time.Time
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

func (a Account) key() key { return byAccount.key(a.Channel, a.Team, a.User) }

func (l Link) keys() []key {
	return []key{l.Account.key(), byID.key(l.ID), bySubject.key(l.Person.Subject, l.ID), deadlineKey(l.Expires, l.ID)}
}

func (k Passkey) keys() []key {
	return []key{byID.key(k.ID), bySubject.key(k.Subject, k.ID), byCredential.key(string(k.Credential), k.ID)}
}

// Linked returns the person whom a chat account stands for.
func (s State) Linked(account Account, now time.Time) (intent.Principal, bool) {
	if l, ok := s.links.get(account.key()); ok && s.holds(l, l.Person, now) {
		return l.Person, true
	}
	return intent.Principal{}, false
}

// holds looks at revocations, since one under a person's other subject has left the link in the table.
func (s State) holds(l Link, p intent.Principal, now time.Time) bool {
	return now.Before(l.Expires) && !s.RevokedAt(p.Subjects()...).After(l.at)
}

// LinksOf returns a person's links that are in force, the first to expire first.
func (s State) LinksOf(p intent.Principal, now time.Time) []Link {
	links := s.links.where(func(l Link) bool { return s.holds(l, p, now) }, bySubject.of(p)...)
	slices.SortStableFunc(links, func(a, b Link) int { return a.Expires.Compare(b.Expires) })
	return links
}

// PasskeysOf returns a person's passkeys, oldest first.
func (s State) PasskeysOf(p intent.Principal) []Passkey {
	revoked := s.RevokedAt(p.Subjects()...)
	passkeys := s.passkeys.where(func(k Passkey) bool { return !revoked.After(k.At) }, bySubject.of(p)...)
	slices.SortStableFunc(passkeys, func(a, b Passkey) int { return a.At.Compare(b.At) })
	return passkeys
}

// Enrolled reports whether anybody has a passkey with this credential.
func (s State) Enrolled(credential []byte) bool {
	return len(slices.Collect(s.passkeys.under(byCredential.key(string(credential))))) > 0
}

// A Disconnect ends the tokens that the broker has issued to one client of a person.
type Disconnect struct {
	// Grant names the connection, and Expires is when it would have ended anyway.
	Grant   string    `json:"grant"`
	Expires time.Time `json:"expires"`
}

func (d Disconnect) keys() []key { return []key{byID.key(d.Grant), deadlineKey(d.Expires, d.Grant)} }

// Disconnected reports whether a client's connection has been ended.
func (s State) Disconnected(grant string) bool {
	return grant != "" && s.disconnects.has(byID.key(grant))
}
