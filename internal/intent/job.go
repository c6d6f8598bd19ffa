package intent

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Job is a call that its backend has accepted and not yet finished. Nothing is sent again for it, and any executor may ask how it stands.
type Job struct {
	// Ticket is what the executor needs for that.
	Ticket jsontext.Value
	Since  time.Time
}

// mayAccept holds for any claim of a running intent: one that was taken over may still be the one that sent.
func (in *Intent) mayAccept(claim string) bool {
	return in.Status == Running && in.Job == nil && in.claimedBy(claim) && !in.AnsweredBy(claim)
}

func (in *Intent) applyAcceptance(e *Event) error {
	if !in.mayAccept(e.Claim.ID) {
		return ErrMalformed
	}
	in.Job, in.Claims = &Job{Ticket: e.Outcome.Result.JSON, Since: e.At}, slices.Clone(in.Claims)
	in.Claims[slices.IndexFunc(in.Claims, func(c Claim) bool { return c.ID == e.Claim.ID })].Answered = true
	return nil
}

// EndJob records what came of the intent's job.
func (in *Intent) EndJob(outcome Outcome, now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventJobEnded, At: now, Outcome: &outcome})
}

func (in *Intent) applyJobEnd(outcome *Outcome) error {
	if in.Status != Running || in.Job == nil || !slices.Contains([]Status{Succeeded, Failed, Errored, Unknown}, outcome.Status) {
		return in.wrongStatus("ended by a job")
	}
	in.end(*outcome)
	return nil
}
