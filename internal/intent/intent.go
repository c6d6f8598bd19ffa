// Package intent is nodgate's domain: what an agent asked for, who decided on
// it and what came of it. It does no I/O and reads no clock.
//
// An Intent is the fold of its Events. Methods named for a transition return
// the event that makes it, or a Refusal; nothing changes until that event has
// been stored and applied.
package intent

import (
	"slices"
	"time"
)

// Status is where an intent stands.
type Status string

// The statuses. Errored means that the tool ran and reported an error, and so may have done part of its work.
// Permitted means that the caller was told that it may act, and that nodgate sent nothing.
// Amended means that an approver changed the call, which made another intent of it.
const (
	Pending   Status = "pending"
	Approved  Status = "approved"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Permitted Status = "permitted"
	Failed    Status = "failed"
	Errored   Status = "errored"
	Unknown   Status = "unknown"
	Denied    Status = "denied"
	Amended   Status = "amended"
	Expired   Status = "expired"
	Withdrawn Status = "withdrawn"
	Refused   Status = "refused"
)

// Statuses lists every status.
var Statuses = []Status{Pending, Approved, Running, Succeeded, Permitted, Failed, Errored, Unknown, Denied, Amended, Expired, Withdrawn, Refused}

// Open reports whether the intent is still on its way to an outcome.
func (s Status) Open() bool { return s == Pending || s == Approved || s == Running }

// Final reports whether nothing waits on the intent any more: it leaves the views, an identical
// call is a new intent, and retention may remove it. Unknown is neither open nor final.
func (s Status) Final() bool { return !s.Open() && s != Unknown }

// Resolvable reports whether people or a look-up may yet say that the call succeeded or failed.
func (s Status) Resolvable() bool { return s == Unknown || s == Errored }

// Settled reports whether the status can never change. Errored is final, but not settled.
func (s Status) Settled() bool { return !s.Open() && !s.Resolvable() }

// MayHaveHadEffect reports whether the backend, or a permit's caller, may have acted on the call. Such an intent keeps its budgets and its business key.
func (s Status) MayHaveHadEffect() bool {
	return s == Running || s == Succeeded || s == Permitted || s.Resolvable()
}

// RepeatWindow is how long an outcome waits for its caller, and how long after
// it an identical call needs a person whatever the policy says.
const RepeatWindow = time.Hour

// An Intent is one gated call. Values are shared between goroutines and never
// modified: Apply returns a new one.
type Intent struct {
	ID     ID
	Digest Digest
	Request
	AskedAt time.Time

	Status Status
	// Deadline is when a pending intent must be decided, or an approved one claimed.
	Deadline  time.Time
	Decisions []Decision
	// Claims holds each executor's latest claim. Only the last one may send.
	Claims []Claim
	// Job is set once the backend has accepted the call, and gone on working.
	Job         *Job
	Outcome     *Outcome
	Resolutions []Resolution
	// Report is set once a permit's caller has said what came of it.
	Report  *Report
	History []Step

	// skipped counts its records that could not be applied.
	skipped int
}

// A Step is one event, as a timeline shows it.
type Step struct {
	Type   EventType
	Status Status
	At     time.Time
	Seq    uint64
	// By is the label of the principal that took the step, if one did.
	By string
}

// A Ref names an intent. An ID means nothing outside its tenant.
type Ref struct {
	Tenant string
	ID     ID
}

// Ref returns the intent's name.
func (in *Intent) Ref() Ref { return Ref{Tenant: in.Caller.Tenant, ID: in.ID} }

// Origin is where in the log the intent began, and Latest where its last event is.
func (in *Intent) Origin() uint64 { return in.History[0].Seq }
func (in *Intent) Latest() uint64 { return in.History[len(in.History)-1].Seq }

// Ending returns the step that gave the intent its present status, unless it is open.
func (in *Intent) Ending() (Step, bool) {
	if in.Status.Open() || len(in.History) == 0 {
		return Step{}, false
	}
	return in.Became(), true
}

// Became returns the step that gave the intent its present status.
func (in *Intent) Became() Step {
	return in.History[slices.IndexFunc(in.History, func(s Step) bool { return s.Status == in.Status })]
}

// VisibleTo reports whether p may read the intent: its caller, those who could
// decide on it, and administrators.
func (in *Intent) VisibleTo(p Principal) bool {
	return p.Tenant == in.Caller.Tenant && (p.Is(in.Caller) || p.Has(RoleAdmin) || in.Terms.Qualifies(p))
}

// Weight is the size of the parts of the intent that can be large.
func (in *Intent) Weight() int {
	weight := len(in.Arguments) + len(in.Preview) + len(in.Shown)
	if in.Outcome != nil {
		weight += len(in.Outcome.Result.JSON) + len(in.Outcome.Result.Text) + len(in.Outcome.Result.Binary) + len(in.Outcome.Detail)
	}
	return weight
}

// AnsweredBy reports whether the claim's answer is on record.
func (in *Intent) AnsweredBy(claim string) bool {
	return slices.ContainsFunc(in.Claims, func(c Claim) bool { return c.ID == claim && c.Answered })
}
