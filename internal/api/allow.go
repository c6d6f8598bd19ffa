package api

import (
	"time"

	"github.com/nodgate/nodgate/internal/control"
)

// AllowRequest is the body of POST /v1/allowances, which answers with the Allowance.
type AllowRequest struct {
	Tool string `json:"tool"`
	// When is a CEL condition on the call.
	When string `json:"when"`
	// For is a duration, such as "1h".
	For string `json:"for"`
	// Subject is whose calls are allowed: by default, those of the person's own agents.
	Subject string `json:"subject,omitempty"`
}

// An Allowance is a standing vote.
type Allowance struct {
	ID        string    `json:"id"`
	Tool      string    `json:"tool"`
	When      string    `json:"when"`
	Subject   string    `json:"subject"`
	By        Party     `json:"by"`
	ExpiresAt time.Time `json:"expires_at"`
	// Whom is set only in the answer to giving one.
	Whom
}

// NewAllowance describes an allowance.
func NewAllowance(a control.Allowance) Allowance {
	return Allowance{ID: a.ID, Tool: a.Tool, When: a.When, Subject: a.Subject, By: party(a.By), ExpiresAt: a.Deadline}
}

// AllowanceList answers GET /v1/allowances and DELETE /v1/allowances/{id} with those in force.
type AllowanceList struct {
	Allowances []Allowance `json:"allowances"`
}
