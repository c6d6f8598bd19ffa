package api

import "github.com/go-json-experiment/json/jsontext"

// An Inventory is every tool that agents could be offered, as one tenant's administrators see it.
type Inventory struct {
	Tools []Tool `json:"tools"`
	// Changes are the definitions that keep tools withheld.
	Changes   []Change   `json:"changes"`
	Upstreams []Upstream `json:"upstreams"`
}

// ToolState says whether agents can call a tool.
type ToolState string

// The states.
const (
	Served   ToolState = "served"
	Withheld ToolState = "withheld"
	Unusable ToolState = "unusable"
)

// A Tool is one row of the inventory.
type Tool struct {
	Name    string    `json:"name"`
	Backend string    `json:"backend"`
	State   ToolState `json:"state"`
	// Problem says why a tool is unusable. Such a tool has none of the members below.
	Problem string   `json:"problem,omitempty"`
	Owner   string   `json:"owner,omitempty"`
	Roles   []string `json:"roles,omitzero"`
	// Approval is nil for an ungated tool.
	Approval *ToolApproval `json:"approval,omitzero"`
	Ungated  bool          `json:"ungated,omitzero"`
	// Permit is set for a tool without a backend, whose caller acts.
	Permit bool `json:"permit,omitzero"`
	// Limits are the rate limit and the budgets, in words. A tool with neither is unlimited.
	Limits    []string `json:"limits,omitempty"`
	Unlimited bool     `json:"unlimited,omitzero"`
}

// ToolApproval is whose approval a tool's calls need where no rule says otherwise. What is computed from a call is given as written.
type ToolApproval struct {
	Roles       []string     `json:"roles"`
	AnyOf       []string     `json:"any_of,omitempty"`
	Exclude     string       `json:"exclude,omitempty"`
	Escalations []Escalation `json:"escalations,omitempty"`
	Amendable   []string     `json:"amendable,omitempty"`
	Quorum      int          `json:"quorum"`
	AllowSelf   bool         `json:"allow_self"`
	// Observe is set if calls run without those people.
	Observe bool `json:"observe,omitzero"`
	Rules   int  `json:"rules"`
}

// A Change is an upstream's definition that awaits review.
type Change struct {
	Acceptance
	// Withholds names the exposed tools that rest on it, as their call or as their preview.
	Withholds []string `json:"withholds"`
	// Trusted is absent for a new tool.
	Trusted jsontext.Value `json:"trusted,omitzero"`
	Offered jsontext.Value `json:"offered"`
}

// An Acceptance names one exact definition of a tool, by the upstream's own name for it.
type Acceptance struct {
	Backend string `json:"backend"`
	Tool    string `json:"tool"`
	Hash    string `json:"hash"`
}

// An Upstream is an MCP backend, as of its latest listing.
type Upstream struct {
	Name    string `json:"name"`
	Problem string `json:"problem,omitempty"`
	// Hidden names its tools that no rule exposes.
	Hidden []string `json:"hidden"`
}
