package intent

import (
	"errors"
	"fmt"
)

// A Code is a reason from a fixed list, fit for programs, audit and metrics.
type Code string

// Reasons to refuse a call.
const (
	CodeUnauthenticated Code = "unauthenticated"
	CodeUnknownTool     Code = "unknown_tool"
	CodeMissingRole     Code = "missing_role"
	CodeInvalid         Code = "invalid"
	CodeTooLarge        Code = "too_large"
	CodeTooManyOpen     Code = "too_many_open"
	CodeKeyReused       Code = "idempotency_key_reused"
	CodeUnavailable     Code = "unavailable"
)

// Reasons to refuse a step of an intent.
const (
	CodeNotFound       Code = "not_found"
	CodeNotAPerson     Code = "not_a_person"
	CodeSelfApproval   Code = "self_approval"
	CodeWrongClient    Code = "wrong_client"
	CodeWrongDigest    Code = "wrong_digest"
	CodeWrongStatus    Code = "wrong_status"
	CodeTooLate        Code = "too_late"
	CodeAlreadyDecided Code = "already_decided"
)

// Reasons for which an approved intent does not succeed.
const (
	CodeBadDecision   Code = "bad_decision"
	CodeToolChanged   Code = "tool_changed"
	CodePolicyChanged Code = "policy_changed"
	CodeNotSent       Code = "not_sent"
	CodeRejected      Code = "rejected"
	CodeNoAnswer      Code = "no_answer"
	CodeUnclearAnswer Code = "unclear_answer"
	CodeExecutorLost  Code = "executor_lost"
)

// A Refusal is a definite no, as opposed to a fault. Its message is safe to
// show to whoever was refused.
type Refusal struct {
	Code    Code
	Message string
}

// ErrNotFound also stands for intents that the asker may not see.
var ErrNotFound = Refuse(CodeNotFound, "There is no such intent, or it is not yours to see.")

// Refuse returns a Refusal with a formatted message.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

// AsRefusal returns the Refusal in err, or nil.
func AsRefusal(err error) *Refusal {
	refusal, _ := errors.AsType[*Refusal](err)
	return refusal
}
