// Package problem is the error format of the HTTP API: RFC 9457 problem details.
package problem

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ContentType is the media type of a Problem.
const ContentType = "application/problem+json"

// A Problem says why a request failed.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Detail is for people, and its wording can change.
	Detail string `json:"detail,omitempty"`
	// Code is for programs, and is stable.
	Code string `json:"code,omitempty"`
}

func (p Problem) Error() string { return cmp.Or(p.Detail, p.Title) }

// Write answers a request with a Problem.
func Write(w http.ResponseWriter, status int, code, detail string) {
	w.Header().Set("Content-Type", ContentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	p := Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail, Code: code}
	// This fails only if the caller has gone.
	_ = json.MarshalWrite(w, p, jsontext.AllowInvalidUTF8(true))
}
