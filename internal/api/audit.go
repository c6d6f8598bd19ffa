package api

import "github.com/nodgate/nodgate/internal/audit/entry"

// AuditEntries answers GET /v1/audit/entries, newest first. Next is empty after the last page.
type AuditEntries struct {
	Entries []entry.Entry `json:"entries"`
	Next    string        `json:"next"`
}

// AuditCheckpoint answers GET /v1/audit/checkpoint with a signed note.
type AuditCheckpoint struct {
	Checkpoint string `json:"checkpoint"`
}

// AuditExportType is the media type of GET /v1/audit/export.
const AuditExportType = "application/jsonl"

// An AuditExportFailure ends an export that could not be finished.
type AuditExportFailure struct {
	Error string `json:"error"`
}
