// Package entry defines what the audit log says. It does no I/O.
package entry

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

// An Entry is one line of the audit log. It holds no arguments, results, names
// or text that a caller wrote, apart from the Fields that an operator chose.
type Entry struct {
	// Index counts entries from zero, without gaps.
	Index uint64 `json:"index"`
	// ID is the place in INTENTS that the entry was made from.
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Event string    `json:"event"`
	// Status is the intent's after the event, or how a call without an intent ended.
	Status intent.Status `json:"status,omitempty"`
	Tenant string        `json:"tenant,omitempty"`
	// Subject and Client say who acted. They are empty where nodgate did.
	Subject string `json:"subject,omitempty"`
	Client  string `json:"client,omitempty"`
	// Caller is the subject that asked for the intent, or that a directive is about.
	Caller string        `json:"caller,omitempty"`
	Tool   string        `json:"tool,omitempty"`
	Intent intent.ID     `json:"intent,omitempty"`
	Digest intent.Digest `json:"digest,omitempty"`
	Policy string        `json:"policy,omitempty"`
	Rule   string        `json:"rule,omitempty"`
	// Call joins the start and the end of an ungated call that can have an effect.
	Call string `json:"call,omitempty"`
	// Object is the ID of the halt, grant, allowance, connection or account that it is about.
	Object string `json:"order,omitempty"`
	// Quorum is how many people the policy asked for. Zero ran without a person.
	Quorum *int `json:"quorum,omitzero"`
	// Observed is how many people a call of an observed tool would have needed.
	Observed *int `json:"observed,omitzero"`
	// Plan is set for a step of one. Amends and Successor link an amended intent and the one that was made of it.
	Plan intent.ID `json:"plan,omitempty"`
	// ExitCode is what a permit's caller has reported.
	ExitCode  *int           `json:"exit_code,omitzero"`
	LeftOut   bool           `json:"left_out,omitzero"`
	Amends    intent.ID      `json:"amends,omitempty"`
	Successor intent.ID      `json:"successor,omitempty"`
	Verdict   intent.Verdict `json:"verdict,omitempty"`
	StepUp    string         `json:"step_up,omitempty"`
	Channel   string         `json:"channel,omitempty"`
	// Outcome is what an executor or a person reported. It differs from Status if it did not settle the intent.
	Outcome    intent.Status `json:"outcome,omitempty"`
	Code       intent.Code   `json:"code,omitempty"`
	HTTPStatus int           `json:"http_status,omitzero"`
	DurationMS int64         `json:"duration_ms,omitzero"`
	// Trace is the ID of the call's trace.
	Trace string `json:"trace,omitempty"`
	// Count is set where one entry stands for several identical refusals.
	Count int `json:"count,omitzero"`
	// Fields are the arguments that the tool allow-lists.
	Fields jsontext.Value `json:"fields,omitzero"`
	// Key is the checkpoint key that takes over.
	Key string `json:"key,omitempty"`
	// Replaced names the key that a rotation replaced, and Cause says why, if it was compromised or lost.
	Replaced string `json:"replaced,omitempty"`
	Cause    string `json:"cause,omitempty"`
	// Fingerprint identifies the key that follows it.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Previous is the last checkpoint of the origin before this one.
	Previous string `json:"previous,omitempty"`
	// Nonce keeps the entry from being guessed from its hash.
	Nonce string `json:"nonce,omitempty"`
}

// IDAt is the ID of the entry made from the event at seq.
func IDAt(seq uint64) string { return strconv.FormatUint(seq, 10) }

// FromEvent returns the entry for an event of an intent.
func FromEvent(e *intent.Event) Entry {
	about := e.About
	entry := Entry{
		ID: IDAt(e.Seq), Time: e.At.UTC(), Event: string(e.Type), Status: e.Status,
		Tenant: about.Tenant, Caller: about.Caller, Tool: about.Tool, Intent: about.Intent, Digest: about.Digest,
		Policy: about.Policy, Rule: about.Rule, Trace: about.Trace.ID(), Plan: about.Plan,
	}
	if actor := e.Actor(); actor != nil {
		entry.Subject, entry.Client = actor.Subject, actor.Client
	}
	switch {
	case e.Type == intent.EventWithdrawn:
		entry.Subject = about.Caller
	case e.Request != nil:
		entry.Quorum, entry.Fields = &e.Request.Terms.Quorum, e.Request.Audited
		if entry.Observed = e.Request.Terms.Observed; e.Request.Amends != nil {
			entry.Amends = e.Request.Amends.Of
		}
	case e.Decision != nil:
		entry.Verdict, entry.Channel, entry.StepUp = e.Decision.Verdict, e.Decision.Channel, e.Decision.StepUp
		entry.Object, entry.Successor, entry.LeftOut = e.Decision.Allowance, e.Decision.Successor, e.Decision.LeaveOut
	case e.Report != nil:
		entry.Subject, entry.ExitCode = about.Caller, &e.Report.ExitCode
	case e.Resolution != nil:
		entry.Outcome = e.Resolution.Status
	case e.Outcome != nil:
		entry.Outcome, entry.Code, entry.HTTPStatus = e.Outcome.Status, e.Outcome.Code, e.Outcome.HTTPStatus
	}
	if !e.Status.Open() {
		entry.DurationMS = e.At.Sub(about.AskedAt).Milliseconds()
	}
	return entry
}
