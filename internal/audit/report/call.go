// Package report folds the audit log's entries into a row for each call, and those into figures for each tool. It does no I/O.
package report

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Call is one row of a report: an intent, or a call that was refused before it became one, which has no ID.
// Summary and the names are not from the log. Whoever may open them adds them.
type Call struct {
	ID      intent.ID `json:"id,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	Summary string    `json:"summary,omitempty"`
	// Erased is set if the store no longer has the call's text.
	Erased bool           `json:"erased,omitzero"`
	Fields jsontext.Value `json:"fields,omitzero"`
	Asked  Act            `json:"asked"`
	Rule   string         `json:"rule,omitempty"`
	Quorum *int           `json:"quorum,omitzero"`
	// Observed is how many people the call would have needed, had its tool not been observed.
	Observed  *int   `json:"observed,omitzero"`
	Escalated bool   `json:"escalated,omitzero"`
	Votes     []Vote `json:"votes,omitempty"`
	// Findings are all that were given, those that their authors have since changed included.
	Findings []Finding `json:"findings,omitempty"`
	// DecidedAt is when the vote was given that approved, denied or amended the call.
	DecidedAt time.Time     `json:"decided_at,omitzero"`
	EndedAt   time.Time     `json:"ended_at,omitzero"`
	Status    intent.Status `json:"status"`
	Code      intent.Code   `json:"code,omitempty"`
	// Count is set where the row stands for several identical refusals.
	Count     int       `json:"count,omitzero"`
	ExitCode  *int      `json:"exit_code,omitzero"`
	Plan      intent.ID `json:"plan,omitempty"`
	LeftOut   bool      `json:"left_out,omitzero"`
	Amends    intent.ID `json:"amends,omitempty"`
	Successor intent.ID `json:"successor,omitempty"`
	// Cursor goes on with the calls before this one.
	Cursor string `json:"-"`
}

// An Act is somebody's part in a call.
type Act struct {
	// Subject is as the log writes it.
	Subject string    `json:"subject"`
	Name    string    `json:"name,omitempty"`
	At      time.Time `json:"at"`
	// Record is the place in INTENTS of the event, which has its text.
	Record uint64 `json:"-"`
}

// A Vote is one person's verdict.
type Vote struct {
	Act
	Verdict intent.Verdict `json:"verdict"`
	Channel string         `json:"channel"`
	StepUp  string         `json:"step_up,omitempty"`
	// Void is set if the vote stopped counting, because the key that signed it was compromised.
	Void bool `json:"void,omitzero"`
}

// A Finding is what somebody said came of a call whose outcome was in doubt.
type Finding struct {
	Act
	Outcome intent.Status `json:"outcome"`
}

func actOf(e *entry.Entry) Act { return Act{Subject: e.Subject, At: e.Time, Record: e.Record()} }

// Begin returns the call that starts with a request or a refusal.
func Begin(e *entry.Entry) *Call {
	c := &Call{
		Tool: e.Tool, Fields: e.Fields, Asked: actOf(e), Rule: e.Rule, Quorum: e.Quorum, Observed: e.Observed,
		Status: e.Status, Code: e.Code, Count: e.Count, Plan: e.Plan, Amends: e.Amends,
	}
	if e.OfIntent() {
		c.ID = e.Intent
	}
	return c
}

// Apply takes in the next of the call's own entries.
func (c *Call) Apply(e *entry.Entry) {
	switch intent.EventType(e.Event) {
	case intent.EventDecided:
		c.Votes = append(c.Votes, Vote{Act: actOf(e), Verdict: e.Verdict, Channel: e.Channel, StepUp: e.StepUp})
		if c.Successor, c.LeftOut = e.Successor, e.LeftOut; e.Status != intent.Pending {
			c.DecidedAt = e.Time
		}
	case intent.EventVotesVoided:
		for i := range c.Votes {
			c.Votes[i].Void = true
		}
		c.DecidedAt = time.Time{}
	case intent.EventEscalated:
		c.Escalated = true
	case intent.EventResolved:
		c.Findings = append(c.Findings, Finding{Act: actOf(e), Outcome: e.Outcome})
	case intent.EventReported:
		c.ExitCode = e.ExitCode
	default:
	}
	if e.Status != c.Status {
		if c.Status, c.Code = e.Status, e.Code; !e.Status.Open() {
			c.EndedAt = e.Time
		}
	}
}

// Closed reports whether no later entry can change the row.
func (c *Call) Closed() bool {
	return c.Status.Settled() && (c.Status != intent.Permitted || c.ExitCode != nil)
}

// Acts returns the request, and then the votes and findings.
func (c *Call) Acts() []*Act {
	acts := []*Act{&c.Asked}
	for i := range c.Votes {
		acts = append(acts, &c.Votes[i].Act)
	}
	for i := range c.Findings {
		acts = append(acts, &c.Findings[i].Act)
	}
	return acts
}

// Matches reports whether the call has the filter's outcome, principal and verdict. With both of those, it has to be that person's verdict.
func (c *Call) Matches(f entry.Filter) bool {
	switch {
	case f.Outcome != "" && f.Outcome != c.Status:
		return false
	case f.Verdict != "":
		return slices.ContainsFunc(c.Votes, func(v Vote) bool { return v.Verdict == f.Verdict && f.Names(v.Subject) })
	}
	return slices.ContainsFunc(c.Acts(), func(a *Act) bool { return f.Names(a.Subject) })
}

// Advance reports whether the vote was given before the call was made, as a grant or an allowance.
func (v Vote) Advance() bool { return v.Channel == "grant" || v.Channel == "allow" }
