// Package api defines what travels over nodgate's HTTP API and in the _meta of
// its MCP results. schemas/openapi.yaml describes the same.
package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// Keys of _meta in MCP requests and results.
const (
	MetaIntent         = "nodgate/intent"
	MetaRefusal        = "nodgate/refusal"
	MetaIdempotencyKey = "nodgate/idempotency_key"
	// MetaDryRun is true in a request, and a Verdict in its result.
	MetaDryRun = "nodgate/dry_run"
	// MetaOutcome is "unknown" or "errored" for an ungated write that may have had an effect.
	MetaOutcome = "nodgate/outcome"
	// MetaWait shortens how long one call is held, as a duration such as "0s".
	MetaWait = "nodgate/wait"
)

// The built-in MCP tools.
const (
	ToolAwait    = "await_intent"
	ToolWithdraw = "withdraw_intent"
	ToolList     = "list_intents"
)

// A Handle is the value of MetaIntent.
type Handle struct {
	ID        intent.ID     `json:"id"`
	Status    intent.Status `json:"status"`
	Digest    intent.Digest `json:"digest"`
	ExpiresAt time.Time     `json:"expires_at"`
	URL       string        `json:"url"`
	// AuditID is the ID of the audit entry that ended the intent.
	AuditID string `json:"audit_id,omitempty"`
}

// NewHandle describes an intent of the gateway at publicURL.
func NewHandle(in *intent.Intent, publicURL string) Handle {
	handle := Handle{
		ID: in.ID, Status: in.Status, Digest: in.Digest, ExpiresAt: in.Deadline.UTC(),
		URL: publicURL + "/inbox/intents/" + string(in.ID),
	}
	if ending, ok := in.Ending(); ok {
		handle.AuditID = entry.IDAt(ending.Seq)
		if in.Status == intent.Permitted {
			handle.ExpiresAt = ending.At.Add(in.Terms.RunWithin).UTC()
		}
	}
	return handle
}

// A Refusal is the value of MetaRefusal.
type Refusal struct {
	Code    intent.Code `json:"code"`
	Rule    string      `json:"rule,omitempty"`
	RetryAt time.Time   `json:"retry_at,omitzero"`
}

// An Intent is an intent as the API shows it.
type Intent struct {
	Handle
	Target
	Caller      Party          `json:"caller"`
	RequestedAt time.Time      `json:"requested_at"`
	Approval    Approval       `json:"approval"`
	Needed      *intent.Lack   `json:"needed,omitzero"`
	Repeat      *intent.Repeat `json:"repeat,omitzero"`
	// UnattendedSince is set for a pending intent whose caller no longer waits for it.
	UnattendedSince time.Time `json:"unattended_since,omitzero"`
	// Halted says why a waiting intent would be refused if it came to run now.
	Halted string `json:"halted,omitempty"`
	// VoteHelps is set if the viewer has a vote left. It is false if the approvals that are missing are for roles which they lack.
	VoteHelps *bool `json:"vote_helps,omitzero"`
	// Step is set for one of a plan.
	Step *PlanStep `json:"step,omitzero"`
	// Amends and Changes are set for an intent that an approver made of another, which has it as its Successor.
	Amends    intent.ID       `json:"amends,omitempty"`
	Changes   []intent.Change `json:"changes,omitempty"`
	Successor intent.ID       `json:"successor,omitempty"`
	// Report is what a permit's caller says came of it.
	Report      *intent.Report  `json:"report,omitzero"`
	Decisions   []Decision      `json:"decisions"`
	Resolutions []Resolution    `json:"resolutions,omitempty"`
	Outcome     *intent.Outcome `json:"outcome,omitzero"`
	History     []Step          `json:"history"`
}

// A Party is a principal without its roles.
type Party struct {
	Tenant  string      `json:"tenant"`
	Subject string      `json:"subject"`
	Name    string      `json:"name,omitempty"`
	Client  string      `json:"client,omitempty"`
	Kind    intent.Kind `json:"kind"`
	// Agent and Project are what a caller says of itself.
	Agent   string `json:"agent,omitempty"`
	Project string `json:"project,omitempty"`
}

// A Decision is a verdict that has been given.
type Decision struct {
	Verdict intent.Verdict `json:"verdict"`
	By      Party          `json:"by"`
	Channel string         `json:"channel"`
	Reason  string         `json:"reason,omitempty"`
	At      time.Time      `json:"at"`
}

// A Resolution is a finding on an unknown or errored outcome.
type Resolution struct {
	Outcome intent.Status `json:"outcome"`
	By      Party         `json:"by"`
	Reason  string        `json:"reason"`
}

// A Step is one line of an intent's timeline.
type Step struct {
	Event  intent.EventType `json:"event"`
	Status intent.Status    `json:"status"`
	At     time.Time        `json:"at"`
	By     string           `json:"by,omitempty"`
}

// NewIntent returns the intent as viewer may see it.
func NewIntent(in *intent.Intent, viewer intent.Principal, publicURL string) Intent {
	shown := Intent{
		Handle: NewHandle(in, publicURL), Target: newTarget(in.Request), Caller: party(in.Caller),
		RequestedAt: in.AskedAt.UTC(), Repeat: in.Repeat,
		Approval: NewApproval(in.Terms),
	}
	if shown.Report = in.Report; in.Amends != nil {
		shown.Amends, shown.Changes = in.Amends.Of, in.Changes()
	}
	if d := in.Amendment(); d != nil {
		shown.Successor = d.Successor
	}
	if p := in.Place; p != nil {
		shown.Step = &PlanStep{Plan: p.Plan, Number: p.Index + 1, Of: p.Count, LeftOut: in.LeftOut()}
	}
	if in.Status == intent.Pending {
		shown.Needed = new(in.Terms.Lacking(in.Decisions, in.Caller))
	}
	if in.Awaits(viewer) {
		shown.VoteHelps = new(in.Needs(viewer))
	}
	for _, d := range in.Decisions {
		shown.Decisions = append(shown.Decisions, Decision{Verdict: d.Verdict, By: party(d.By), Channel: d.Channel, Reason: d.Reason, At: d.At.UTC()})
	}
	for _, r := range in.Resolutions {
		shown.Resolutions = append(shown.Resolutions, Resolution{Outcome: r.Status, By: party(r.By), Reason: r.Reason})
	}
	for _, s := range in.History {
		shown.History = append(shown.History, Step{Event: s.Type, Status: s.Status, At: s.At.UTC(), By: s.By})
	}
	if in.Outcome != nil {
		shown.Outcome = new(*in.Outcome)
		// An administrator's agent holds the role too, and is still an agent.
		if !viewer.Has(intent.RoleAdmin) || viewer.InPerson() != nil {
			shown.Outcome.Detail = ""
		}
	}
	return shown
}

func party(p intent.Principal) Party {
	return Party{Tenant: p.Tenant, Subject: p.Subject, Name: p.Name, Client: p.Client, Kind: p.Kind, Agent: p.Agent, Project: p.Project}
}

// IntentList answers GET /v1/intents?status=&tool=&prefix=&limit=&cursor=. A
// page can be short or empty and still have a next one.
type IntentList struct {
	Intents []Intent `json:"intents"`
	// Next is the cursor of the next page, or empty after the last.
	Next string `json:"next"`
	// Settings changes with any setting of the gateway's configuration. Only people get it.
	Settings string `json:"settings,omitempty"`
}

// DecisionRequest is the body of POST /v1/intents/{id}/decisions, which answers with the Intent.
type DecisionRequest struct {
	Verdict intent.Verdict `json:"verdict"`
	Digest  intent.Digest  `json:"digest"`
	Reason  string         `json:"reason,omitempty"`
	// Arguments are the whole new ones, for the verdict amend.
	Arguments jsontext.Value `json:"arguments,omitzero"`
}

// ResolutionRequest is the body of POST /v1/intents/{id}/resolutions, which answers with the Intent.
type ResolutionRequest struct {
	Outcome intent.Status `json:"outcome"`
	Reason  string        `json:"reason"`
}

// AuditTail answers GET /v1/audit/tail. Without a cursor it holds the last
// ?limit= entries of the viewer's tenant. With ?cursor= it holds the entries
// that follow, and waits up to ?wait= (a duration) for one.
type AuditTail struct {
	Entries []entry.Entry `json:"entries"`
	Next    string        `json:"next"`
}
