package intent

import "regexp"

// A Trace is a W3C traceparent: the span that later work on a call continues.
// It is never authority, so no digest binds it.
type Trace string

var traceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// ID returns the trace ID, or "" if t is not a traceparent.
func (t Trace) ID() string {
	if !traceparent.MatchString(string(t)) {
		return ""
	}
	return string(t[3:35])
}
