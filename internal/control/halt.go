package control

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Halt stops the calls of one tool, of one caller, of both, or, with neither, of the whole tenant.
type Halt struct {
	ID      string    `json:"id"`
	Tool    string    `json:"tool,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Reason  string    `json:"reason"`
	By      string    `json:"by"`
	At      time.Time `json:"at"`
}

// Covers reports whether the halt applies to a call within its tenant.
func (h Halt) Covers(caller intent.Principal, tool string) bool {
	return (h.Tool == "" || h.Tool == tool) && (h.Subject == "" || h.Subject == caller.Subject)
}

// Halted returns the refusal of a call that a halt covers, or nil.
func (s State) Halted(caller intent.Principal, tool string) *intent.Refusal {
	for _, h := range s.Halts {
		if h.Covers(caller, tool) {
			return intent.Refuse(intent.CodeHalted, "An administrator has halted such calls. Their reason: %s", h.Reason)
		}
	}
	return nil
}

// A Revocation voids a principal's earlier tokens, intents and decisions.
type Revocation struct {
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}

// Void reports whether what p did at the given time, or the credential that it used, predates a revocation.
func (s State) Void(p intent.Principal, at time.Time) bool {
	revoked, ok := s.Revoked[p.Subject]
	return ok && (!p.IssuedAt.After(revoked) || !at.After(revoked))
}

// Voided returns the refusal of an intent whose caller or approver has been revoked, or nil.
func (s State) Voided(in *intent.Intent) *intent.Refusal {
	if s.Void(in.Caller, in.AskedAt) {
		return intent.Refuse(intent.CodeRevoked, "The caller's access was revoked.")
	}
	for _, d := range in.Decisions {
		if s.Disallowed[d.Allowance] {
			return intent.Refuse(intent.CodeRevoked, "The allowance that approved this call was revoked.")
		}
		if s.Void(d.By, d.At) {
			return intent.Refuse(intent.CodeRevoked, "The access of a person who approved this call was revoked.")
		}
	}
	return nil
}
