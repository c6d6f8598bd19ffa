package intent

import (
	"errors"
	"slices"
	"time"
)

// EventType says what happened.
type EventType string

// The event types.
const (
	EventRequested    EventType = "requested"
	EventDecided      EventType = "decided"
	EventEscalated    EventType = "escalated"
	EventWithdrawn    EventType = "withdrawn"
	EventExpired      EventType = "expired"
	EventRefused      EventType = "refused"
	EventClaimed      EventType = "claimed"
	EventAnswered     EventType = "answered"
	EventAnsweredLate EventType = "answered_late"
	EventAccepted     EventType = "accepted"
	EventJobEnded     EventType = "job_ended"
	EventReported     EventType = "reported"
	EventReconciled   EventType = "reconciled"
	EventResolved     EventType = "resolved"
	EventRestored     EventType = "restored"
	EventUnreadable   EventType = "unreadable"
	EventVotesVoided  EventType = "votes_voided"
)

// An Event is one step of an intent, as the log stores it.
type Event struct {
	Type EventType `json:"type"`
	At   time.Time `json:"at"`
	// Status is the intent's status after the event.
	Status Status `json:"status"`
	About  About  `json:"about"`

	Request    *Request    `json:"request,omitzero"`
	Decision   *Decision   `json:"decision,omitzero"`
	Claim      *Claim      `json:"claim,omitzero"`
	Outcome    *Outcome    `json:"outcome,omitzero"`
	Resolution *Resolution `json:"resolution,omitzero"`
	Report     *Report     `json:"report,omitzero"`

	// Seq is the event's place in the log, once it has one.
	Seq uint64 `json:"-"`
}

// About is repeated in every event, so that audit and history can read one without the rest.
type About struct {
	Intent  ID        `json:"intent"`
	Tenant  string    `json:"tenant"`
	Caller  string    `json:"caller"`
	Client  string    `json:"client,omitempty"`
	Tool    string    `json:"tool"`
	Digest  Digest    `json:"digest"`
	AskedAt time.Time `json:"asked_at"`
	Policy  string    `json:"policy"`
	Rule    string    `json:"rule,omitempty"`
	Trace   Trace     `json:"trace,omitempty"`
	// Plan is set for a step of one.
	Plan ID `json:"plan,omitempty"`
}

// About returns what every event of the intent says about it.
func (in *Intent) About() About {
	about := About{
		Intent: in.ID, Tenant: in.Caller.Tenant, Caller: in.Caller.Subject, Client: in.Caller.Client,
		Tool: in.Tool, Digest: in.Digest, AskedAt: in.AskedAt, Policy: in.Terms.Policy, Rule: in.Terms.Rule, Trace: in.Trace,
	}
	if in.Place != nil {
		about.Plan = in.Place.Plan
	}
	return about
}

// ErrMalformed marks an event that no transition could have produced.
var ErrMalformed = errors.New("malformed event")

// Ask returns the first event of a new intent.
func Ask(id ID, request Request, now time.Time) *Event {
	now = wall(now)
	in := start(id, &request, now)
	return &Event{Type: EventRequested, At: now, Status: in.Status, About: in.About(), Request: &request}
}

// wall drops a time's monotonic reading, as storing it would. That clock stands still while a machine sleeps, and deadlines must not.
func wall(t time.Time) time.Time { return t.Round(0) }

// Ends reports whether the event gives its intent a final status that it did not have before.
func (e *Event) Ends() bool {
	return e.Status.Final() && e.Type != EventAnsweredLate && e.Type != EventReported && (e.Type != EventResolved || e.Status.Settled())
}

// Start returns the intent that begins with e. The digest is computed afresh,
// so what people are shown is always what they sign.
func Start(e *Event) (*Intent, error) {
	if e.Type != EventRequested || e.Request == nil || !e.About.Intent.Valid() {
		return nil, ErrMalformed
	}
	in := start(e.About.Intent, e.Request, e.At)
	if !in.HasText() {
		in.Digest = e.About.Digest // Nobody can decide on it or run it.
	}
	return in.record(e)
}

func start(id ID, request *Request, at time.Time) *Intent {
	in := &Intent{ID: id, Digest: request.digest(id), Request: *request, AskedAt: at}
	in.Terms = in.Terms.After(0)
	in.Status, in.Deadline = Pending, at.Add(in.Terms.DecideWithin)
	if in.Terms.MetBy(nil, in.Caller) {
		in.Status, in.Deadline = Approved, at.Add(in.Terms.RunWithin)
	}
	return in
}

// Apply returns the intent after e, or the reason why e cannot follow.
func (in *Intent) Apply(e *Event) (*Intent, error) {
	next := *in
	if err := next.apply(e); err != nil {
		return nil, err
	}
	return next.record(e)
}

// propose completes e if it can follow.
func (in *Intent) propose(e Event) (*Event, error) {
	next := *in
	e.At = wall(e.At)
	if err := next.apply(&e); err != nil {
		return nil, err
	}
	e.Status, e.About = next.Status, in.About()
	return &e, nil
}

func (in *Intent) record(e *Event) (*Intent, error) {
	if e.About.Intent != in.ID || e.About.Tenant != in.Caller.Tenant || e.About.Digest != in.Digest || e.Status != in.Status {
		return nil, ErrMalformed
	}
	step := Step{Type: e.Type, Status: e.Status, At: e.At, Seq: e.Seq}
	if actor := e.Actor(); actor != nil {
		step.By = actor.Label()
	}
	in.History = append(slices.Clip(in.History), step)
	return in, nil
}

// Actor returns the principal that the event names as its author, if any.
func (e *Event) Actor() *Principal {
	switch {
	case e.Request != nil:
		return &e.Request.Caller
	case e.Decision != nil:
		return &e.Decision.By
	case e.Resolution != nil:
		return &e.Resolution.By
	}
	return nil
}

// apply is the state machine. It modifies in, which must be a copy.
func (in *Intent) apply(e *Event) error {
	switch {
	case e.Type == EventDecided && e.Decision != nil:
		return in.applyDecision(e.Decision, e.Status)
	case e.Type == EventClaimed && e.Claim != nil:
		return in.applyClaim(e)
	case e.Type == EventResolved && e.Resolution != nil:
		return in.applyResolution(e.Resolution, e.Status)
	case e.Type == EventReconciled && e.Outcome != nil:
		return in.applyReconciliation(e.Outcome)
	case e.Type == EventRestored && e.Outcome != nil && e.Outcome.Status == Unknown:
		return in.applyRestore(e.Outcome)
	case e.Type == EventUnreadable && e.Outcome != nil && (e.Outcome.Status == Unknown || e.Outcome.Status == Refused):
		return in.applyUnreadable(e.Outcome)
	case e.Type == EventAccepted && e.Claim != nil && e.Outcome != nil:
		return in.applyAcceptance(e)
	case e.Type == EventJobEnded && e.Outcome != nil:
		return in.applyJobEnd(e.Outcome)
	case e.Type == EventReported && e.Report != nil:
		return in.applyReport(e.Report)
	case e.Type == EventEscalated:
		return in.applyEscalation(e.At)
	case e.Type == EventVotesVoided:
		return in.applyVotesVoided()
	case e.Type == EventWithdrawn:
		return in.abandon(Outcome{Status: Withdrawn})
	case e.Type == EventRefused && e.Outcome != nil && e.Outcome.Status == Refused:
		return in.abandon(*e.Outcome)
	case e.Type == EventExpired && !e.At.Before(in.Deadline):
		if in.Status == Pending {
			return in.abandon(Outcome{Status: Expired, Message: "Nobody decided in time."})
		}
		return in.abandon(Outcome{Status: Expired, Message: "It was approved, but no executor took it up in time."})
	case (e.Type == EventAnswered || e.Type == EventAnsweredLate) && e.Claim != nil && e.Outcome != nil:
		return in.applyAnswer(e)
	}
	return ErrMalformed
}

// Waiting reports whether the intent is open and no executor has claimed it.
func (in *Intent) Waiting() bool { return in.Status == Pending || in.Status == Approved }

// Overdue reports whether the intent is waiting past its deadline.
func (in *Intent) Overdue(now time.Time) bool { return in.Waiting() && !now.Before(in.Deadline) }

// Withdraw ends a waiting intent at its caller's wish.
func (in *Intent) Withdraw(by Principal, now time.Time) (*Event, error) {
	if !by.Is(in.Caller) {
		return nil, ErrNotFound
	}
	return in.propose(Event{Type: EventWithdrawn, At: now})
}

// Expire ends an overdue intent.
func (in *Intent) Expire(now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventExpired, At: now})
}

// Refuse ends a waiting intent that may no longer run.
func (in *Intent) Refuse(why *Refusal, now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventRefused, At: now, Outcome: new(why.Outcome())})
}

func (in *Intent) abandon(outcome Outcome) error {
	if !in.Waiting() {
		return in.wrongStatus(string(outcome.Status))
	}
	in.end(outcome)
	return nil
}

func (in *Intent) end(outcome Outcome) { in.Status, in.Outcome = outcome.Status, &outcome }

func (in *Intent) wrongStatus(verb string) error {
	return Refuse(CodeWrongStatus, "The intent cannot be %s: its status is %s.", verb, in.Status)
}
