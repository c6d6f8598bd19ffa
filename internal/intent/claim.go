package intent

import (
	"slices"
	"time"
)

// A Claim is an executor's hold on an intent.
type Claim struct {
	ID       string `json:"id"`
	Executor string `json:"executor"`
	// SendBy is the last moment at which the claim may start an attempt. The
	// holder renews it before each retry; once it passes, another may take over.
	SendBy time.Time `json:"send_by"`
	// RetryUntil is the last moment for any attempt, under any claim.
	RetryUntil time.Time `json:"retry_until"`
	// Idempotent is set if the backend may be sent the request more than once.
	Idempotent bool `json:"idempotent,omitzero"`
	// Seq is where in the log the claim was first made.
	Seq uint64 `json:"-"`
	// Answered is set once the claim's one answer is on record.
	Answered bool `json:"-"`
}

// Holder returns the claim that may send. The intent must have been claimed.
func (in *Intent) Holder() Claim { return in.Claims[len(in.Claims)-1] }

// HeldBy reports whether the intent is running under the claim with this ID.
func (in *Intent) HeldBy(claim string) bool {
	return in.Status == Running && in.Job == nil && in.Holder().ID == claim
}

// Claim starts an approved intent, renews a claim, or takes over from one that has lapsed.
func (in *Intent) Claim(c Claim, now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventClaimed, At: now, Claim: &c})
}

func (in *Intent) applyClaim(e *Event) error {
	claim := *e.Claim
	claim.Seq, claim.Answered = e.Seq, false
	switch {
	case in.Status == Approved && !e.At.Before(in.Deadline):
		return errStale
	case in.Status == Approved:
	case in.Job != nil:
		return in.wrongStatus("claimed")
	case in.HeldBy(claim.ID):
		claim.Seq = in.Holder().Seq
		in.Claims = in.Claims[:len(in.Claims)-1]
	case in.Status != Running || in.claimedBy(claim.ID) || e.At.Before(in.Holder().SendBy):
		return in.wrongStatus("claimed")
	}
	in.Status, in.Claims = Running, append(slices.Clip(in.Claims), claim)
	return nil
}

func (in *Intent) claimedBy(claim string) bool {
	return slices.ContainsFunc(in.Claims, func(c Claim) bool { return c.ID == claim })
}

// applyAnswer notes that a claim has answered, and ends the intent if that settles it.
func (in *Intent) applyAnswer(e *Event) error {
	i := slices.IndexFunc(in.Claims, func(c Claim) bool { return c.ID == e.Claim.ID && !c.Answered })
	settles := in.settledBy(e.Claim.ID, e.Outcome.Status)
	if i < 0 || settles != (e.Type == EventAnswered) {
		return ErrMalformed
	}
	in.Claims = slices.Clone(in.Claims)
	in.Claims[i].Answered = true
	if settles {
		in.end(*e.Outcome)
	}
	return nil
}

// An Authority is the stored right to run one intent, once.
type Authority struct {
	Approvals []Decision `json:"approvals,omitempty"`
	Spent     *Spend     `json:"spent,omitzero"`
}

// A Spend names the one claim that turned an Authority into a call. It repeats
// what a takeover needs to know, because only executors can write it.
type Spend struct {
	Claim      string    `json:"claim"`
	Seq        uint64    `json:"seq"`
	At         time.Time `json:"at"`
	RetryUntil time.Time `json:"retry_until"`
	Idempotent bool      `json:"idempotent,omitzero"`
	// IfMatch is the condition that every attempt is sent with.
	IfMatch string `json:"if_match,omitempty"`
	// Void is set if the claim spent the authority only so that no other could.
	Void bool `json:"void,omitzero"`
}

// Spend returns the record of c using up an Authority.
func (c Claim) Spend(now time.Time) Spend {
	return Spend{Claim: c.ID, Seq: c.Seq, At: now, RetryUntil: c.RetryUntil, Idempotent: c.Idempotent}
}

// Backs reports whether every decision that the intent shows is stored in a, and was
// made on these events: a copy of them could leave out a denial or a withdrawal.
func (a Authority) Backs(in *Intent) bool {
	return !slices.ContainsFunc(in.Decisions, func(d Decision) bool {
		return d.Origin != in.Origin() ||
			!slices.ContainsFunc(a.Approvals, func(stored Decision) bool { return slices.Equal(stored.Signature, d.Signature) })
	})
}

// Resumable reports whether another claim may send the intent's request again.
// A copy of the intent's events has other places in the log, and so may not.
func (s *Spend) Resumable(in *Intent, now time.Time) bool {
	return s.Idempotent && now.Before(s.RetryUntil) &&
		slices.ContainsFunc(in.Claims, func(c Claim) bool { return c.ID == s.Claim && c.Seq == s.Seq })
}
