package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

// StoredCalls answers GET /v1/replay/calls. A page can be empty and still have a next one.
type StoredCalls struct {
	// Events are in the order in which they happened.
	Events []StoredEvent `json:"events"`
	// Textless counts the calls whose arguments the gateway does not have.
	Textless []Textless `json:"textless"`
	// First is when the page's first call of any kind was made.
	First time.Time `json:"first,omitzero"`
	// WholeSince is the time before which retention may have removed calls without a trace.
	WholeSince time.Time `json:"whole_since"`
	Next       string    `json:"next"`
}

// A StoredEvent is an intent's beginning, which has its Call, or its end.
type StoredEvent struct {
	ID     intent.ID     `json:"id"`
	At     time.Time     `json:"at"`
	Status intent.Status `json:"status"`
	Call   *StoredCall   `json:"call,omitzero"`
}

// A StoredCall is all that a policy looks at, and what the policy of the time made of it.
type StoredCall struct {
	intent.Call
	// Upstream is BACKEND/TOOL for a tool of an MCP server.
	Upstream string         `json:"upstream,omitempty"`
	Shown    jsontext.Value `json:"shown,omitzero"`
	Repeat   *intent.Repeat `json:"repeat,omitzero"`
	Plan     intent.ID      `json:"plan,omitempty"`
	Amends   intent.ID      `json:"amends,omitempty"`
	Approval Approval       `json:"approval"`
}

// Textless is some calls of one tool that are on record without their arguments.
type Textless struct {
	Tool     string `json:"tool"`
	Upstream string `json:"upstream,omitempty"`
	// Because is one of the causes below.
	Because string `json:"because"`
	Calls   int    `json:"calls"`
}

// Why a call's arguments are not stored.
const (
	WasUngated = "ungated"
	WasRefused = "refused"
	WasErased  = "erased"
)
