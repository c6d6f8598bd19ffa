package api

import "github.com/go-json-experiment/json/jsontext"

// A caller can say with these which program it is, and in which directory it works. Both are percent-encoded, and only its own claims.
const (
	HeaderAgent   = "Nodgate-Agent"
	HeaderProject = "Nodgate-Project"
)

// A CallRequest is the body of POST /v1/intents, which answers with the Intent. That of an ungated tool has no ID.
type CallRequest struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
}

// A ReportRequest is the body of POST /v1/intents/{id}/report, which answers with the Intent.
type ReportRequest struct {
	ExitCode *int `json:"exit_code"`
}
