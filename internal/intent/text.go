package intent

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
)

// Text is what agents, backends and people wrote in one event. It is stored sealed, and erased by retention.
type Text struct {
	// Name, Email, OtherNames and Claims are those of the event's actor.
	Name       string         `json:"name,omitempty"`
	Email      string         `json:"email,omitempty"`
	OtherNames []string       `json:"other_names,omitempty"`
	Claims     jsontext.Value `json:"claims,omitzero"`

	Arguments jsontext.Value `json:"arguments,omitzero"`
	Preview   jsontext.Value `json:"preview,omitzero"`
	Shown     jsontext.Value `json:"shown,omitzero"`
	Summary   string         `json:"summary,omitempty"`
	Salt      string         `json:"salt,omitempty"`

	Agent   string         `json:"agent,omitempty"`
	Project string         `json:"project,omitempty"`
	Why     string         `json:"why,omitempty"`
	Was     jsontext.Value `json:"was,omitzero"`
	Title   string         `json:"title,omitempty"`
	Account *Account       `json:"account,omitzero"`
	// Voters is set where they were computed from the call.
	Voters *voters `json:"voters,omitzero"`

	Reason string `json:"reason,omitempty"`

	Message string `json:"message,omitempty"`
	Detail  string `json:"detail,omitempty"`
	Result  Result `json:"result,omitzero"`
}

// Split returns the event without its text, and the text. That is nil for the kinds of event that have none.
func (e *Event) Split() (bare *Event, text *Text) {
	if e.Actor() == nil && e.Outcome == nil {
		return e, nil
	}
	// Whoever gets only the bare event must not take a missing result for an empty one.
	text = &Text{Result: Result{Dropped: true}}
	return e.swapped(text), text
}

// With is the reverse of Split.
func (e *Event) With(text Text) *Event { return e.swapped(&text) }

// swapped returns a copy of the event that has exchanged its text with t.
func (e Event) swapped(t *Text) *Event {
	if e.Request != nil {
		r := *e.Request
		r.Arguments, r.Preview, r.Shown, t.Arguments, t.Preview, t.Shown = t.Arguments, t.Preview, t.Shown, r.Arguments, r.Preview, r.Shown
		r.Summary, r.Salt, t.Summary, t.Salt = t.Summary, t.Salt, r.Summary, r.Salt
		r.swapContext(t)
		e.Request = &r
	}
	if e.Decision != nil {
		e.Decision = new(*e.Decision)
		e.Decision.Reason, t.Reason = t.Reason, e.Decision.Reason
		e.Decision.Arguments, t.Arguments = t.Arguments, e.Decision.Arguments
	}
	if e.Resolution != nil {
		e.Resolution = new(*e.Resolution)
		e.Resolution.Reason, t.Reason = t.Reason, e.Resolution.Reason
	}
	if actor := e.Actor(); actor != nil {
		actor.Name, actor.Email, actor.Claims, t.Name, t.Email, t.Claims = t.Name, t.Email, t.Claims, actor.Name, actor.Email, actor.Claims
		actor.OtherNames, t.OtherNames = t.OtherNames, actor.OtherNames
	}
	if e.Outcome == nil {
		t.Result = Result{}
		return &e
	}
	o := *e.Outcome
	o.Message, o.Detail, o.Result, t.Message, t.Detail, t.Result = t.Message, t.Detail, t.Result, o.Message, o.Detail, o.Result
	e.Outcome = &o
	return &e
}

// voters is the part of Terms that says who may decide.
type voters struct {
	Roles       []string     `json:"roles,omitempty"`
	AnyOf       []string     `json:"any_of,omitempty"`
	OneFromEach []string     `json:"one_from_each,omitempty"`
	Exclude     []string     `json:"exclude,omitempty"`
	Escalations []Escalation `json:"escalations,omitempty"`
}

// swapContext exchanges the text that only some requests have.
func (r *Request) swapContext(t *Text) {
	r.Caller.Agent, r.Caller.Project, t.Agent, t.Project = t.Agent, t.Project, r.Caller.Agent, r.Caller.Project
	r.Account, t.Account = t.Account, r.Account
	if r.Why, t.Why = t.Why, r.Why; r.Amends != nil {
		r.Amends = new(*r.Amends)
		r.Amends.Was, t.Was = t.Was, r.Amends.Was
	}
	if r.Place != nil {
		r.Place = new(*r.Place)
		r.Place.Title, t.Title = t.Title, r.Place.Title
	}
	if terms := &r.Terms; terms.Computed {
		v := cmp.Or(t.Voters, &voters{})
		t.Voters = &voters{terms.Roles, terms.AnyOf, terms.OneFromEach, terms.Exclude, terms.Escalations}
		terms.Roles, terms.AnyOf, terms.OneFromEach, terms.Exclude, terms.Escalations = v.Roles, v.AnyOf, v.OneFromEach, v.Exclude, v.Escalations
	}
}

// HasText reports whether the intent was folded from a request with its text.
func (in *Intent) HasText() bool { return len(in.Arguments) > 0 }
