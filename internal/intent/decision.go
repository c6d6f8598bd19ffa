package intent

import (
	"crypto/ed25519"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Verdict is a person's answer.
type Verdict string

// The verdicts.
const (
	Approve Verdict = "approve"
	Deny    Verdict = "deny"
	Amend   Verdict = "amend"
)

// A Decision is one person's verdict on one exact call.
type Decision struct {
	Intent  ID        `json:"intent"`
	Digest  Digest    `json:"digest"`
	Verdict Verdict   `json:"verdict"`
	By      Principal `json:"by"`
	Channel string    `json:"channel"`
	Reason  string    `json:"reason,omitempty"`
	// StepUp names how the person proved their presence for this decision, if they did.
	StepUp string    `json:"step_up,omitempty"`
	At     time.Time `json:"at"`
	// Allowance is the ID of the standing vote that this decision came from, if it did.
	Allowance string `json:"allowance,omitempty"`
	// Plan is the digest of the list that a vote on a plan was given on. LeaveOut is set for a denial that lets the other steps go on.
	Plan     Digest `json:"plan,omitempty"`
	LeaveOut bool   `json:"leave_out,omitzero"`
	// Successor is the intent that an amendment makes, and Arguments are that one's.
	Successor ID             `json:"successor,omitempty"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Deadline is when the decision stops being good for a claim.
	Deadline time.Time `json:"deadline"`
	// Origin is where in the log the intent began. A replay of its events begins elsewhere.
	Origin    uint64 `json:"origin"`
	Signature []byte `json:"signature"`
}

func (d *Decision) signed() []byte {
	by := d.By
	parts := by.bound("nodgate decision v1", string(d.Intent), string(d.Digest), string(d.Verdict),
		stamp(d.At), stamp(d.Deadline), strconv.FormatUint(d.Origin, 10), d.Channel, d.StepUp, d.Allowance,
		by.Tenant, by.Subject, by.Client, string(by.Kind), strconv.FormatBool(by.ApproverClient),
		stamp(by.IssuedAt), string(frame(by.Roles...)))
	// An amendment's arguments are left out, since the executor holds the successor's own against the policy.
	if d.Plan != "" || d.Successor != "" {
		parts = append(parts, string(d.Plan), strconv.FormatBool(d.LeaveOut), string(d.Successor))
	}
	return frame(parts...)
}

// SignedBy reports whether one of the keys signed the decision.
func (d *Decision) SignedBy(keys []ed25519.PublicKey) bool {
	signed := d.signed()
	return slices.ContainsFunc(keys, func(key ed25519.PublicKey) bool { return ed25519.Verify(key, signed, d.Signature) })
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Decide signs d, which names the digest that the person saw, and returns the event that carries it.
func (in *Intent) Decide(d Decision, key ed25519.PrivateKey) (*Event, error) {
	d.Intent, d.Origin, d.At = in.ID, in.Origin(), wall(d.At)
	// A vote that leaves the intent pending has to last as long as the intent does.
	d.Deadline = in.Deadline.Add(in.Terms.RunWithin)
	if in.Terms.MetBy(append(slices.Clip(in.Decisions), d), in.Caller) {
		d.Deadline = d.At.Add(in.Terms.RunWithin)
	}
	event, err := in.propose(Event{Type: EventDecided, At: d.At, Decision: &d})
	if err == nil {
		d.Signature = ed25519.Sign(key, d.signed())
	}
	return event, err
}

// applyDecision goes by the status that a stored event gives only where the terms have been erased, and nothing can run any more.
func (in *Intent) applyDecision(d *Decision, stored Status) error {
	if err := in.Terms.Admit(d.By, in.Caller); err != nil && (!in.Terms.erased() || stored == "") {
		return err
	}
	switch {
	case d.Verdict != Approve && d.Verdict != Deny && (d.Verdict != Amend || !d.Successor.Valid()):
		return Refuse(CodeInvalid, "The verdict must be %q, %q or %q.", Approve, Deny, Amend)
	case in.Status != Pending:
		return in.wrongStatus("decided")
	case !d.At.Before(in.Deadline):
		return Refuse(CodeTooLate, "The time to decide ran out at %s.", in.Deadline.UTC().Format(time.RFC3339))
	case d.Intent != in.ID || d.Digest != in.Digest:
		return Refuse(CodeWrongDigest, "The digest is not this intent's. Read the intent again and decide on what it shows.")
	case in.Place != nil && (d.Verdict == Amend || d.Verdict == Approve && d.Plan == ""):
		return Refuse(CodeInPlan, "This call is step %d of %d in plan %s. Decide on the plan, which shows them together.", in.Place.Index+1, in.Place.Count, in.Place.Plan)
	case d.Verdict == Approve && in.DecidedBy(d.By):
		return Refuse(CodeAlreadyDecided, "You have already approved this call; it is waiting for somebody else.")
	case d.Verdict == Approve && in.Terms.StepUp && d.StepUp == "":
		return Refuse(CodeStepUpRequired, "Approving this call takes a passkey or a fresh sign-in.")
	}
	in.Decisions = append(slices.Clip(in.Decisions), *d)
	switch {
	case d.Verdict == Deny:
		in.end(Outcome{Status: Denied, Message: d.Reason})
	case d.Verdict == Amend:
		in.end(Outcome{Status: Amended, Message: d.Reason})
	case in.Terms.erased() && stored == Approved, !in.Terms.erased() && in.Terms.MetBy(in.Decisions, in.Caller):
		in.Status, in.Deadline = Approved, d.At.Add(in.Terms.RunWithin)
	}
	return nil
}

// VoidVotes takes a waiting intent back to before anybody approved it, so that they can do so again.
func (in *Intent) VoidVotes(now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventVotesVoided, At: now})
}

func (in *Intent) applyVotesVoided() error {
	if !in.Waiting() || len(in.Decisions) == 0 {
		return in.wrongStatus("cleared of its votes")
	}
	in.Status, in.Decisions, in.Deadline = Pending, nil, in.AskedAt.Add(in.Terms.DecideWithin)
	return nil
}

// DecidedBy reports whether p has given a verdict on the intent.
func (in *Intent) DecidedBy(p Principal) bool {
	return slices.ContainsFunc(in.Decisions, func(d Decision) bool { return d.By.Is(p) })
}

// Awaits reports whether the intent is pending and p has a vote on it that they have not used.
func (in *Intent) Awaits(p Principal) bool {
	// Qualifies comes first because a list asks this of many, and Admit words its refusals.
	return in.Status == Pending && in.Terms.Qualifies(p) && (in.Terms.AllowSelf || !p.Is(in.Caller)) &&
		!in.DecidedBy(p) && in.Terms.Admit(p, in.Caller) == nil
}

// Authorize checks that the intent's decisions are genuine and that, under
// terms, they let it be claimed at the given time. Anybody who can write to the
// log can make an intent look approved; only this says that it is.
func (in *Intent) Authorize(terms Terms, keys []ed25519.PublicKey, at time.Time) error {
	var approvedAt time.Time
	for _, d := range in.Decisions {
		if d.Intent != in.ID || d.Digest != in.digest(in.ID) || !d.SignedBy(keys) {
			return Refuse(CodeBadDecision, "A decision on this call does not carry a valid signature.")
		}
		if !at.Before(d.Deadline) {
			return errStale
		}
		if d.At.After(approvedAt) {
			approvedAt = d.At
		}
	}
	if len(in.Decisions) == 0 {
		approvedAt = in.AskedAt
	}
	// Each vote counts by who had a say at the time that was signed with it.
	timely := slices.DeleteFunc(slices.Clone(in.Decisions), func(d Decision) bool {
		return d.Verdict == Approve && !terms.After(d.At.Sub(in.AskedAt)).Qualifies(d.By)
	})
	if !terms.After(at.Sub(in.AskedAt)).MetBy(timely, in.Caller) {
		return Refuse(CodePolicyChanged, "The approvals that this call has are not the ones that the current policy asks for.")
	}
	if !at.Before(approvedAt.Add(terms.RunWithin)) {
		return errStale
	}
	return nil
}

var errStale = Refuse(CodeTooLate, "The approval ran out before the call could be made.")
