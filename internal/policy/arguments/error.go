package arguments

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An Error tells an agent why its arguments were refused, in one line of bounded length.
// It can quote the caller's keys, so it belongs in the answer and not in logs or audit.
type Error struct {
	// Limit is true if the arguments passed a limit, and false if they are malformed.
	Limit   bool
	Message string
}

func (e *Error) Error() string { return e.Message }

const (
	maxPointerBytes = 120
	maxDetailBytes  = 200
)

func malformed(at jsontext.Pointer, format string, args ...any) *Error {
	return &Error{Message: subject(at) + ": " + clip(fmt.Sprintf(format, args...), maxDetailBytes)}
}

func overLimit(at jsontext.Pointer, format string, args ...any) *Error {
	err := malformed(at, format, args...)
	err.Limit = true
	return err
}

func subject(at jsontext.Pointer) string {
	if at == "" {
		return "arguments"
	}
	return fmt.Sprintf("argument %q", clip(string(at), maxPointerBytes))
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
