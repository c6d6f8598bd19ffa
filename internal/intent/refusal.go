package intent

import (
	"errors"
	"fmt"
	"time"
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
	CodeNeedsUser       Code = "needs_user"
	CodeNoAccount       Code = "no_account"
	CodeRule            Code = "refused_by_rule"
	CodePolicyError     Code = "policy_error"
	CodeNoPreview       Code = "no_preview"
	CodeRateLimited     Code = "rate_limited"
	CodeOverBudget      Code = "over_budget"
	CodeDuplicate       Code = "duplicate"
	CodeHalted          Code = "halted"
	CodeRevoked         Code = "revoked"
	CodeAuditBehind     Code = "audit_behind"
	CodeStoreFull       Code = "store_full"
	CodeUnavailable     Code = "unavailable"
)

// Reasons to refuse a step of an intent.
const (
	CodeNotFound       Code = "not_found"
	CodeNotAPerson     Code = "not_a_person"
	CodeSelfApproval   Code = "self_approval"
	CodeExcluded       Code = "excluded"
	CodeInPlan         Code = "in_plan"
	CodeWrongClient    Code = "wrong_client"
	CodeWrongDigest    Code = "wrong_digest"
	CodeWrongStatus    Code = "wrong_status"
	CodeTooLate        Code = "too_late"
	CodeStepUpRequired Code = "step_up_required"
	CodeAlreadyDecided Code = "already_decided"
)

// Reasons for which an approved intent does not succeed.
const (
	CodeBadDecision    Code = "bad_decision"
	CodeToolChanged    Code = "tool_changed"
	CodePolicyChanged  Code = "policy_changed"
	CodePreviewChanged Code = "preview_changed"
	CodePlanStopped    Code = "plan_stopped"
	CodeDirectory      Code = "directory"
	CodeNotSent        Code = "not_sent"
	CodeRejected       Code = "rejected"
	CodeToolError      Code = "tool_error"
	CodeNeedsInput     Code = "needs_input"
	CodeNoAnswer       Code = "no_answer"
	CodeUnclearAnswer  Code = "unclear_answer"
	CodeJobFailed      Code = "job_failed"
	CodeJobLost        Code = "job_lost"
	CodeExecutorLost   Code = "executor_lost"
)

// A Refusal is a definite no, as opposed to a fault. Its message is safe to
// show to whoever was refused.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Rule names the rule that refused, if one did.
	Rule string `json:"rule,omitempty"`
	// RetryAt is when the same request could be accepted, if that is known.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Link is a page on which the caller's person can mend what is wrong.
	Link string `json:"link,omitempty"`
	// Claims is JSON: what the identity provider wants in the caller's next token.
	Claims string `json:"claims,omitempty"`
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
