package config

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Tool is one thing that agents can ask for.
type Tool struct {
	Description string `yaml:"description" as:"prose"`
	Backend     string `yaml:"backend" need:"name one of the backends"`
	Operation   `yaml:",inline"`
	// Permit makes a tool without a backend, whose caller acts once it has been told that it may.
	Permit bool `yaml:"permit" instead:"backend request"`
	// Unlisted keeps the tool out of what MCP clients are shown.
	Unlisted bool `yaml:"unlisted"`
	// Input is the JSON Schema of the arguments.
	Input jsontext.Value `yaml:"input" default:"{\"type\":\"object\"}"`
	// Unsent names the arguments that are only for approvers and policy.
	Unsent      []string    `yaml:"unsent"`
	Result      Result      `yaml:"result"`
	Annotations Annotations `yaml:"annotations"`
	ToolPolicy  `yaml:",inline"`
}

// An Operation is one request to a backend: a tool's call, its preview or a look-up.
type Operation struct {
	// Request is a method and a path template: POST /orders/{order_id}/cancel.
	Request  string   `yaml:"request" as:"prose" need:"give a method and a path, such as POST /orders/{order_id}/cancel"`
	Encoding Encoding `yaml:"encoding" default:"json" oneof:"json form multipart text base64"`
	// ContentType is empty for the encoding's own.
	ContentType string `yaml:"content_type"`
	// Styles says how lists are written in a query or form, by the parameter's name or by *.
	Styles map[string]string `yaml:"styles"`
	// Query, Headers and Body are nil, or JSON in which {"$": CEL} stands for a value.
	Query   jsontext.Value `yaml:"query"`
	Headers jsontext.Value `yaml:"headers"`
	Body    jsontext.Value `yaml:"body"`
	// Outcome is nil where the status code decides.
	Outcome []OutcomeRule `yaml:"outcome" empty:"no"`
}

// Encoding is the format of a request body.
type Encoding string

// The body encodings.
const (
	JSON      Encoding = "json"
	Form      Encoding = "form"
	Multipart Encoding = "multipart"
	// Plain sends a string as it is, and Base64 the bytes that it stands for.
	Plain  Encoding = "text"
	Base64 Encoding = "base64"
)

// Annotations override the hints that follow from a tool's request method.
type Annotations struct {
	ReadOnly    *bool `yaml:"read_only"`
	Destructive *bool `yaml:"destructive"`
	Idempotent  *bool `yaml:"idempotent"`
}

// ToolPolicy is who may use a tool, how much, and on whose approval.
type ToolPolicy struct {
	Owner string        `yaml:"owner" as:"prose"`
	Roles []string      `yaml:"roles" empty:"yes" need:"list the roles that a caller must hold, or write [] for any authenticated caller"`
	Wait  time.Duration `yaml:"wait" default:"45s" zero:"yes" max:"10m"`
	// Was lists the tool's earlier names, oldest first.
	Was []string `yaml:"was" empty:"no" single:"yes"`
	// Approval is nil only where the file says "approval: none".
	Approval  *Approval  `yaml:"approval" nil:"none" need:"write approval: {roles: [ROLE]} to gate the tool, or approval: none to run it unapproved"`
	Summary   string     `yaml:"summary" as:"prose"`
	Preview   *Preview   `yaml:"preview"`
	Budgets   []Budget   `yaml:"budgets"`
	Unique    *Unique    `yaml:"unique"`
	Reconcile *Reconcile `yaml:"reconcile"`
	Poll      *Poll      `yaml:"poll"`
	RateLimit string     `yaml:"rate_limit"`
	// AuditFields are the arguments that audit entries may hold.
	AuditFields []string `yaml:"audit_fields"`
	// Concurrency is zero if only the backend's applies.
	Concurrency int        `yaml:"concurrency"`
	Limits      ToolLimits `yaml:"limits"`
	// Retention is zero if the general one applies.
	Retention time.Duration `yaml:"retention" max:"87840h"`

	// Sensitive names the top-level arguments that never reach chat.
	Sensitive         []string `yaml:"sensitive" empty:"no"`
	SlackChannel      string   `yaml:"slack_channel"`
	MattermostChannel string   `yaml:"mattermost_channel"`
}

// Approval says who decides on a tool's calls, and how long they have.
type Approval struct {
	// Roles, AnyOf and OneFromEach can have CEL in braces.
	Roles       []string     `yaml:"roles" empty:"no"`
	AnyOf       []string     `yaml:"any_of" empty:"no" single:"yes"`
	Exclude     string       `yaml:"exclude" as:"prose"`
	Escalate    []Escalation `yaml:"escalate" empty:"no"`
	Quorum      int          `yaml:"quorum" default:"1" zero:"yes" max:"10"`
	OneFromEach []string     `yaml:"one_from_each" empty:"no"`
	AllowSelf   bool         `yaml:"allow_self"`
	RequireUser bool         `yaml:"require_user"`
	// Repeatable lets an identical call be judged like the first.
	Repeatable   bool          `yaml:"repeatable"`
	StepUp       bool          `yaml:"step_up"`
	DecideWithin time.Duration `yaml:"decide_within" default:"15m" max:"168h"`
	RunWithin    time.Duration `yaml:"run_within" default:"5m" max:"12h"`
	MaxAllow     time.Duration `yaml:"max_allow" max:"168h"`
	// RequireReason adds an argument in which the agent says why.
	RequireReason bool   `yaml:"require_reason"`
	Amend         *Amend `yaml:"amend"`
	// Observe records who would be needed, and asks nobody.
	Observe bool   `yaml:"observe"`
	Rules   []Rule `yaml:"rules"`
}

// An Escalation lets more people decide on a call that has waited.
type Escalation struct {
	After             time.Duration `yaml:"after" need:"give how long the call waits first, such as 10m"`
	AnyOf             []string      `yaml:"any_of" single:"yes" need:"list the roles that may then decide too"`
	SlackChannel      string        `yaml:"slack_channel"`
	MattermostChannel string        `yaml:"mattermost_channel"`
}

// Amend says what an approver may change in a call.
type Amend struct {
	Fields []string `yaml:"fields" single:"yes" need:"list the arguments that an approver may change, or \"*\" for all"`
	When   string   `yaml:"when" as:"prose"`
}

// NamesApprovers reports whether the rule replaces the tool's roles, any_of and escalate with its own.
func (r Rule) NamesApprovers() bool { return r.Roles != nil || r.AnyOf != nil }

// A Rule changes the approval that some calls need.
type Rule struct {
	Name        string       `yaml:"name"`
	When        string       `yaml:"when" as:"prose" need:"give a CEL condition, such as args.amount_cents > 1000"`
	Refuse      string       `yaml:"refuse" as:"prose"`
	Quorum      *int         `yaml:"quorum" zero:"yes" max:"10"`
	Roles       []string     `yaml:"roles" empty:"no"`
	AnyOf       []string     `yaml:"any_of" empty:"no" single:"yes"`
	Exclude     string       `yaml:"exclude" as:"prose"`
	Escalate    []Escalation `yaml:"escalate" empty:"no"`
	OneFromEach []string     `yaml:"one_from_each"`
	StepUp      *bool        `yaml:"step_up"`
}

// A Preview fetches the state that a call would act on.
type Preview struct {
	Operation `yaml:",inline"`
	ToolCall  `yaml:",inline"`
	// BindError makes a tool's error the state that is bound, where it would refuse the call.
	BindError bool `yaml:"bind_error"`
	// Fields are bound into the decision, and Show only displayed.
	Fields  []string `yaml:"fields" empty:"no"`
	Show    []string `yaml:"show"`
	IfMatch bool     `yaml:"if_match"`
	// Optional lists the Fields that an answer may lack.
	Optional []string `yaml:"optional" empty:"no"`
	// Absent lists the statuses which say that the target does not exist, and make that the state.
	Absent []int `yaml:"absent" empty:"no" single:"yes" max:"499"`
	// Compute holds a CEL expression for each field that is added to the answer, or replaces one of it.
	Compute map[string]string `yaml:"compute"`
}

// Reconcile asks the backend what became of a call whose outcome is unknown.
type Reconcile struct {
	Operation `yaml:",inline"`
	ToolCall  `yaml:",inline"`
	Succeeded string `yaml:"succeeded" as:"prose" need:"give a CEL condition on body that proves the effect"`
	Failed    string `yaml:"failed" as:"prose"`
	// Absent lists the statuses, besides 2xx, on which Succeeded is tried.
	Absent []int `yaml:"absent" empty:"no" single:"yes" max:"499"`
}

// Poll follows the job that a backend has made of a call.
type Poll struct {
	// When, ID and URL are CEL on the answer to the call.
	When      string `yaml:"when" as:"prose" default:"status == 202"`
	ID        string `yaml:"id" as:"prose"`
	URL       string `yaml:"url" as:"prose" instead:"request"`
	Operation `yaml:",inline"`
	// These are CEL on the answer about the job.
	Succeeded string `yaml:"succeeded" as:"prose" need:"give a CEL condition on body that shows the job to be done"`
	Failed    string `yaml:"failed" as:"prose"`
	Errored   string `yaml:"errored" as:"prose"`
	Message   string `yaml:"message" as:"prose"`

	Every time.Duration `yaml:"every" default:"2s" max:"1h"`
	For   time.Duration `yaml:"for" default:"1h" max:"168h"`
}

// A RateLimit is shared by the tools that name it, per tenant and caller.
type RateLimit struct {
	Calls int           `yaml:"calls" need:"give the number of calls that the window may hold"`
	Per   time.Duration `yaml:"per" max:"24h" need:"give the length of the window, such as 1m"`
}

// Directory confirms, before a gated call runs, that its people still hold their roles.
type Directory struct {
	Backend   string `yaml:"backend" need:"name one of the backends"`
	Operation `yaml:",inline"`
	Check     string `yaml:"check" as:"prose" need:"give a CEL condition on body, principal and roles"`
}
