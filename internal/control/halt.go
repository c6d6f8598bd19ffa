package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Halt stops the calls of one tool, of one caller, of both, or, with neither, of the whole tenant.
type Halt struct {
	ID      string `json:"id"`
	Tool    string `json:"tool,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Alias is the subject's other spelling, under which earlier intents can wait.
	Alias  string    `json:"alias,omitempty"`
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// Gateway is set for an operator's halt of every tenant, which no tenant can lift.
	Gateway bool `json:"gateway,omitzero"`
}

// Covers reports whether the halt applies to a call within its tenant. was holds the tool's earlier names.
func (h Halt) Covers(caller intent.Principal, tool string, was ...string) bool {
	return (h.Tool == "" || h.Tool == tool || slices.Contains(was, h.Tool)) && (h.Subject == "" || caller.Named(h.Subject) || caller.Named(h.Alias))
}

// Repeats reports whether somebody has asked for the same halt as one in force. One that nodgate put there
// itself, after a gap, a restore or the loss of keys, is never the same: a person's halt has to outlast its resumption.
func (h Halt) Repeats(inForce Halt) bool {
	return h.Tool == inForce.Tool && h.Subject == inForce.Subject && h.Alias == inForce.Alias && h.Gateway == inForce.Gateway &&
		!IsGap(inForce.ID) && inForce.ID != RestoreHalt && inForce.ID != LostKeysHalt
}

// Seconded returns the halt with the reason for which somebody has asked for it again, unless it has that already.
// It stays one halt, which one resumption lifts. Of many reasons it keeps the first ones and the last.
func (h Halt) Seconded(by, reason string) Halt {
	const kept, between = 2000, " · "
	again := "Again, by " + by + ": " + reason
	if given := strings.Split(h.Reason, between); h.Reason != reason && given[0] != reason && !slices.Contains(given, again) {
		h.Reason = fmt.Sprintf("%.*s", kept, h.Reason) + between + again
	}
	return h
}

// Halted returns the refusal of a call that a halt covers, or nil.
func (s State) Halted(caller intent.Principal, tool string, was ...string) *intent.Refusal {
	for _, h := range s.Halts {
		switch {
		case !h.Covers(caller, tool, was...):
		case IsGap(h.ID):
			return intent.Refuse(intent.CodeHalted, "The gateway has halted all calls. %s", h.Reason)
		default:
			return intent.Refuse(intent.CodeHalted, "An administrator has halted such calls. Their reason: %s", h.Reason)
		}
	}
	return nil
}

// A Revocation voids a principal's earlier tokens, intents and decisions.
type Revocation struct {
	Subject string `json:"subject"`
	// Alias is the subject's other spelling, which is revoked with it. The gateway fills it in.
	Alias  string `json:"alias,omitempty"`
	Reason string `json:"reason"`
}

// revoked is a subject's latest revocation.
type revoked struct {
	subject string
	at      time.Time
}

func (r revoked) keys() []key { return []key{bySubject.key(r.subject)} }

// RevokedAt returns the time of the latest revocation of any of the subjects, or zero.
func (s State) RevokedAt(subjects ...string) (latest time.Time) {
	for _, subject := range subjects {
		if r, _ := s.revoked.get(bySubject.key(subject)); r.at.After(latest) {
			latest = r.at
		}
	}
	return latest
}

// withRevocation takes the subject's links and passkeys with it.
func (s State) withRevocation(e *Event) State {
	for _, subject := range (intent.Principal{Subject: e.Revocation.Subject, Alias: e.Revocation.Alias}).Subjects() {
		theirs := bySubject.key(subject)
		s.revoked, s.links, s.passkeys = s.revoked.with(revoked{subject: subject, at: e.At}), s.links.without(theirs), s.passkeys.without(theirs)
	}
	return s
}

// Void reports whether what p did at the given time, or the credential that it used, predates a revocation.
func (s State) Void(p intent.Principal, at time.Time) bool {
	revoked := s.RevokedAt(p.Subjects()...)
	return !revoked.IsZero() && (!p.IssuedAt.After(revoked) || !at.After(revoked))
}

// Voided returns the refusal of an intent whose caller or approver has been revoked, or nil.
func (s State) Voided(in *intent.Intent) *intent.Refusal {
	if s.Void(in.Caller, in.AskedAt) {
		return intent.Refuse(intent.CodeRevoked, "The caller's access was revoked.")
	}
	for _, d := range in.Decisions {
		if d.Allowance != "" && s.disallowed.has(byID.key(d.Allowance)) {
			return intent.Refuse(intent.CodeRevoked, "The allowance that approved this call was revoked.")
		}
		if s.Void(d.By, d.At) {
			return intent.Refuse(intent.CodeRevoked, "The access of a person who approved this call was revoked.")
		}
	}
	return nil
}
