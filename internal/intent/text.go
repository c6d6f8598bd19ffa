package intent

import "github.com/go-json-experiment/json/jsontext"

// Text is what agents, backends and people wrote in one event. It is stored sealed, and erased by retention.
type Text struct {
	// Name, Email and Claims are those of the event's actor.
	Name   string         `json:"name,omitempty"`
	Email  string         `json:"email,omitempty"`
	Claims jsontext.Value `json:"claims,omitzero"`

	Arguments jsontext.Value `json:"arguments,omitzero"`
	Preview   jsontext.Value `json:"preview,omitzero"`
	Shown     jsontext.Value `json:"shown,omitzero"`
	Summary   string         `json:"summary,omitempty"`
	Salt      string         `json:"salt,omitempty"`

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
		e.Request = &r
	}
	if e.Decision != nil {
		e.Decision = new(*e.Decision)
		e.Decision.Reason, t.Reason = t.Reason, e.Decision.Reason
	}
	if e.Resolution != nil {
		e.Resolution = new(*e.Resolution)
		e.Resolution.Reason, t.Reason = t.Reason, e.Resolution.Reason
	}
	if actor := e.Actor(); actor != nil {
		actor.Name, actor.Email, actor.Claims, t.Name, t.Email, t.Claims = t.Name, t.Email, t.Claims, actor.Name, actor.Email, actor.Claims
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

// HasText reports whether the intent was folded from a request with its text.
func (in *Intent) HasText() bool { return len(in.Arguments) > 0 }
