package api

import (
	"github.com/nodgate/nodgate/internal/audit/report"
)

// AuditBehind is what to tell the reader of a report that is Behind.
const AuditBehind = "The audit log is behind, so the latest calls are missing. Check the audit service, and try again."

// ApprovedIsAStatus is what to tell somebody who searches for that outcome.
const ApprovedIsAStatus = "A call has the status approved only from its last approval until it runs."

// A CallReport answers GET /v1/reports/calls. Next is empty after the last page, and a short page can have one.
type CallReport struct {
	Calls []*report.Call `json:"calls"`
	Next  string         `json:"next"`
	Meant *Meant         `json:"meant,omitzero"`
	// Behind is set on a first page if the audit log does not cover all that has happened.
	Behind bool `json:"behind,omitzero"`
}

// An Overview answers GET /v1/reports/overview.
type Overview struct {
	report.Overview
	Behind bool `json:"behind,omitzero"`
}

// Meant is whom an auditor's search was taken to mean. It answers GET /v1/reports/people.
type Meant struct {
	Subject string `json:"subject"`
	Alias   string `json:"alias,omitempty"`
	Name    string `json:"name,omitempty"`
	// Unseen is set if nobody is known by the text. It is then taken for a subject, and Near has those who come close.
	Unseen bool    `json:"unseen,omitzero"`
	Near   []Meant `json:"near,omitempty"`
}

func (m Meant) String() string {
	if m.Name == "" {
		return m.Subject
	}
	return m.Name + " (" + m.Subject + ")"
}
