package intent

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An Outcome is how a call ended.
type Outcome struct {
	Status Status `json:"status"`
	Code   Code   `json:"code,omitempty"`
	// Message is safe to show to the caller.
	Message string `json:"message,omitempty"`
	// Detail is what the backend said went wrong. Only administrators see it.
	Detail string `json:"detail,omitempty"`
	// HTTPStatus is the backend's, if it answered.
	HTTPStatus int    `json:"http_status,omitzero"`
	Result     Result `json:"result,omitzero"`
}

// A Result is what a backend returned for a call that succeeded, or the error that an upstream's tool reported.
type Result struct {
	JSON jsontext.Value `json:"json,omitzero"`
	// Text holds a body that is not JSON.
	Text string `json:"text,omitempty"`
	// Binary holds one that is not text either.
	Binary    []byte `json:"binary,omitempty"`
	MediaType string `json:"media_type,omitempty"`
	// MCP is set if JSON is an upstream's whole tool result, which may be a tool error.
	MCP bool `json:"mcp,omitzero"`
	// Dropped is set if the body was too large to keep, or could not be read.
	Dropped bool `json:"dropped,omitzero"`
}

// Brief returns the outcome without the parts that can be large.
func (o Outcome) Brief() Outcome {
	o.Message, o.Detail, o.Result = fmt.Sprintf("%.500s", o.Message), "", Result{Dropped: true, MCP: o.Result.MCP}
	return o
}

// Outcome is the refusal as the end of an intent.
func (r *Refusal) Outcome() Outcome {
	return Outcome{Status: Refused, Code: r.Code, Message: r.Message}
}

// Answer records what came of a claim. It is legal at any time, because an
// answer that comes too late to decide the status is still evidence.
func (in *Intent) Answer(claim Claim, outcome Outcome, now time.Time) (*Event, error) {
	event := Event{Type: EventAnswered, At: now, Claim: &claim, Outcome: &outcome}
	if outcome.Status == Running && in.mayAccept(claim.ID) {
		event.Type = EventAccepted
	} else if !in.settledBy(claim.ID, outcome.Status) {
		event.Type = EventAnsweredLate
	}
	return in.propose(event)
}

// settledBy reports whether a claim's answer decides the intent's status.
func (in *Intent) settledBy(claim string, status Status) bool {
	if in.Status.Final() || !in.claimedBy(claim) || in.Job != nil {
		return false
	}
	switch status {
	case Succeeded, Permitted:
		return true
	case Unknown:
		return in.HeldBy(claim)
	case Refused:
		return in.HeldBy(claim) && len(in.Claims) == 1
	case Failed, Errored:
		// Another claim may have sent too, unless the backend is one that is never called twice.
		return in.HeldBy(claim) || in.Status == Unknown && !slices.ContainsFunc(in.Claims, func(c Claim) bool { return c.Idempotent })
	default:
		return false
	}
}

// Reconcile settles an unknown or errored outcome by what the backend says now.
func (in *Intent) Reconcile(outcome Outcome, now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventReconciled, At: now, Outcome: &outcome})
}

func (in *Intent) applyReconciliation(outcome *Outcome) error {
	if !in.Status.Resolvable() || outcome.Status != Succeeded && outcome.Status != Failed {
		return in.wrongStatus("reconciled")
	}
	in.end(*outcome)
	return nil
}

// A Resolution is one person's finding on an intent whose outcome is unknown or errored.
type Resolution struct {
	Status Status    `json:"status"`
	By     Principal `json:"by"`
	Reason string    `json:"reason"`
}

// Resolve records a finding. The intent is settled once as many people agree as had to approve it.
func (in *Intent) Resolve(r Resolution, now time.Time) (*Event, error) {
	event, err := in.propose(Event{Type: EventResolved, At: now, Resolution: &r})
	// This is no rule of the fold, which also has to work without the text.
	if err == nil && strings.TrimSpace(r.Reason) == "" {
		return nil, Refuse(CodeInvalid, "Give a reason that says how you know the outcome.")
	}
	return event, err
}

// applyResolution leaves an intent whose terms have been erased to one administrator.
func (in *Intent) applyResolution(r *Resolution, stored Status) error {
	terms := in.Terms
	if terms.erased() {
		terms = Terms{Roles: []string{RoleAdmin}, Quorum: 1}
	}
	if err := terms.Admit(r.By, in.Caller); err != nil && (!in.Terms.erased() || stored == "") {
		return err
	}
	switch {
	case r.Status != Succeeded && r.Status != Failed:
		return Refuse(CodeInvalid, "The outcome must be %q or %q.", Succeeded, Failed)
	case !in.Status.Resolvable():
		return in.wrongStatus("resolved")
	case slices.ContainsFunc(in.Resolutions, func(old Resolution) bool { return old.By.Is(r.By) && old.Status == r.Status }):
		return Refuse(CodeAlreadyDecided, "You have already said so; somebody else has to agree.")
	}
	// A person who changes their mind replaces their earlier finding.
	others := slices.DeleteFunc(slices.Clone(in.Resolutions), func(old Resolution) bool { return old.By.Is(r.By) })
	in.Resolutions = append(slices.Clip(others), *r)

	var agreeing []Principal
	for _, finding := range in.Resolutions {
		if finding.Status == r.Status {
			agreeing = append(agreeing, finding.By)
		}
	}
	if trusted := in.Terms.erased() && stored != ""; trusted && stored == r.Status || !trusted && terms.quorate(agreeing, in.Caller) {
		in.end(Outcome{Status: r.Status, Message: "Settled by hand: " + r.Reason, Detail: in.Outcome.Detail})
	}
	return nil
}
