package entry

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

// Action is something that was tried without changing an intent.
type Action string

// The actions.
const (
	CallStarted     Action = "call_started"
	Called          Action = "called"
	CallRefused     Action = "call_refused"
	DecisionRefused Action = "decision_refused"
	Read            Action = "read"
	ToolPinned      Action = "tool_pinned"
	ToolWithheld    Action = "tool_withheld"
	DryRun          Action = "dry_run"
	Reloaded        Action = "policy_reloaded"
	ReloadRefused   Action = "reload_refused"
	AccessRefused   Action = "access_refused"
	SignedIn        Action = "signed_in"
	SignedOut       Action = "signed_out"
	ClientConnected Action = "client_connected"
	// AccountConnected and AccountRemoved have the backend as their tool, and the account's ID as their object.
	AccountConnected Action = "account_connected"
	AccountRemoved   Action = "account_removed"
	// EvidenceExported is the action of reading an intent's arguments through the audit log.
	EvidenceExported Action = "evidence_exported"
	// ReportRead is the action of reading calls' summaries in a report.
	ReportRead Action = "report_read"
	// CallsReplayed is the action of reading stored calls for a replay. Count says how many were shown.
	CallsReplayed Action = "calls_replayed"
)

// An Activity is an ungated call or a refusal.
type Activity struct {
	At     time.Time     `json:"at"`
	Action Action        `json:"action"`
	Status intent.Status `json:"status,omitempty"`
	Tenant string        `json:"tenant,omitempty"`
	// Subject and Client are empty for a request without a valid token.
	Subject string `json:"subject,omitempty"`
	Client  string `json:"client,omitempty"`
	// Tool is always the name of a configured tool, never what a caller made up.
	Tool       string       `json:"tool,omitempty"`
	Intent     intent.ID    `json:"intent,omitempty"`
	Call       string       `json:"call,omitempty"`
	Object     string       `json:"order,omitempty"`
	Policy     string       `json:"policy,omitempty"`
	Rule       string       `json:"rule,omitempty"`
	Channel    string       `json:"channel,omitempty"`
	Code       intent.Code  `json:"code,omitempty"`
	HTTPStatus int          `json:"http_status,omitzero"`
	DurationMS int64        `json:"duration_ms,omitzero"`
	Count      int          `json:"count,omitzero"`
	Trace      intent.Trace `json:"trace,omitempty"`
	// Fields is JSON: the arguments that the tool allow-lists.
	Fields string `json:"fields,omitempty"`
}

// Ungated returns the activity of a call that needs no approval. id is empty for one that only reads.
func Ungated(action Action, id string, call intent.Call, policy string, trace intent.Trace, fields jsontext.Value) Activity {
	return Activity{
		Action: action, Call: id, Tenant: call.Caller.Tenant, Subject: call.Caller.Subject, Client: call.Caller.Client,
		Tool: call.Tool, Policy: policy, Trace: trace, Fields: string(fields),
	}
}

// Refusal returns the activity of turning p down.
func Refusal(action Action, p intent.Principal, code intent.Code) Activity {
	return Activity{Action: action, Status: intent.Refused, Tenant: p.Tenant, Subject: p.Subject, Client: p.Client, Code: code}
}

// Access returns the activity of p signing in or out, through a channel.
func Access(action Action, p intent.Principal, channel string) Activity {
	return Activity{Action: action, Tenant: p.Tenant, Subject: p.Subject, Client: p.Client, Channel: channel}
}

// FromActivity returns the entry for the nth activity of the batch at seq.
func FromActivity(seq uint64, n int, a Activity) Entry {
	fields := jsontext.Value(a.Fields)
	if a.Fields == "" || !fields.IsValid() {
		fields = nil
	}
	return Entry{
		ID: IDAt(seq) + "." + strconv.Itoa(n), Time: a.At.UTC(), Event: string(a.Action), Status: a.Status,
		Tenant: a.Tenant, Subject: a.Subject, Client: a.Client, Tool: a.Tool, Intent: a.Intent, Call: a.Call, Object: a.Object, Channel: a.Channel,
		Policy: a.Policy, Rule: a.Rule, Code: a.Code, HTTPStatus: a.HTTPStatus, DurationMS: a.DurationMS, Count: a.Count,
		Trace:  a.Trace.ID(),
		Fields: fields,
	}
}
