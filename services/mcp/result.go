package mcp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// A toolResult is written in one pass. The SDK's own type has every result encoded once and checked three times.
type toolResult struct {
	sdk.ResultBase
	// ResultType is left out for older clients.
	ResultType string `json:"resultType,omitempty"`
	// Content holds a textContent, an sdk.Content, or an upstream's JSON.
	Content           []any          `json:"content"`
	StructuredContent jsontext.Value `json:"structuredContent,omitempty"`
	IsError           bool           `json:"isError,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

const (
	erroredLead = "Errored: the tool ran and reported an error, so it may have done part of its work. "
	afterError  = "Check what it did before you try again. An identical call is a new request, which a person has to approve."
	joinedNote  = "(This is the intent of an identical, earlier call.)"
)

// report words an intent for a model, and says first if that is not the call which it made.
func (s *Server) report(in *intent.Intent, joined bool) *toolResult {
	result := s.word(in, joined)
	if in.Amends != nil {
		result.Content = append(say(changed(in)), result.Content...)
	}
	return result
}

// word says first whether the call ran, then what to do next.
func (s *Server) word(in *intent.Intent, joined bool) *toolResult {
	if result := passOn(in.Outcome); result != nil && !in.Status.Open() {
		switch {
		case in.Status == intent.Errored:
			note := "(The tool ran and reported this error, so it may have done part of its work. " + afterError + ")"
			if joined {
				note += "\n" + joinedNote
			}
			result.Content = append(result.Content, say(note)...)
		case joined && in.Status == intent.Unknown:
			result.Content = append(result.Content, say("(This is the error of an identical, earlier call, which may have had an effect. It is not sent again until an approver has settled it.)")...)
		}
		return s.about(in, result)
	}
	if in.Status == intent.Succeeded {
		return s.about(in, success(*in.Outcome))
	}
	if in.Status == intent.Permitted && !in.Lapsed(time.Now()) {
		return s.about(in, &toolResult{Content: say("Permitted: you may now do exactly this, once. The gateway has done nothing itself.\n" + preview(&in.Request))})
	}
	await := fmt.Sprintf(`call %s with {"id": %q}`, api.ToolAwait, in.ID)
	var text string
	switch in.Status {
	case intent.Pending:
		text = fmt.Sprintf("Not run yet: this call is waiting for approval (%d of %d) until %s.\n%s\nTo wait for the outcome, %s. To take it back, call %s. Do not send the call again in other words.",
			len(in.Decisions), in.Terms.Quorum, in.Deadline.UTC().Format(time.RFC3339), preview(&in.Request), await, api.ToolWithdraw)
	case intent.Approved:
		text = "Not run yet: this call is approved and waiting for an executor. To wait for the outcome, " + await + "."
	case intent.Running:
		text = "Not finished yet: this call is approved and under way. To wait for the outcome, " + await + "."
	case intent.Unknown:
		text = "Outcome unknown: this call may or may not have taken effect. " + in.Outcome.Message +
			" Do not send it again. An approver has to find out and settle it; later, " + await + "."
	case intent.Errored:
		text = erroredLead + in.Outcome.Message + "\n" + afterError
	case intent.Denied:
		if text = "Denied: an approver said no, and the call did not run."; in.Outcome.Message != "" {
			text += " Their reason: " + in.Outcome.Message
		}
	case intent.Failed:
		text = "Failed: the call had no effect. " + in.Outcome.Message
	case intent.Expired:
		text = "Expired: the call did not run. " + in.Outcome.Message
	case intent.Amended:
		text = "Not run: an approver changed this call, and the changed one could not be made or is no longer on record. " + in.Outcome.Message
	case intent.Permitted:
		text = "Lapsed: this call was permitted too long ago. If you have not acted on it, ask again."
	case intent.Withdrawn:
		text = "Withdrawn: the call did not run."
	default:
		text = "Refused: the call did not run. " + in.Outcome.Message
	}
	if joined {
		text += "\n" + joinedNote
	}
	return s.about(in, failure(text))
}

// preview tells the agent what approvers are being shown.
func preview(r *intent.Request) string {
	text := "Call: " + r.Tool + " " + intent.Excerpt(r.Arguments)
	if r.Summary != "" {
		text += "\nSummary: " + r.Summary
	}
	if r.Account != nil {
		text += "\nRuns as: " + r.Account.String()
	}
	if r.Preview != nil {
		text += "\nPreview: " + intent.Excerpt(r.Preview)
	}
	if r.Shown != nil {
		text += "\nAlso shown: " + intent.Excerpt(r.Shown)
	}
	return text
}

func (s *Server) about(in *intent.Intent, result *toolResult) *toolResult {
	return withMeta(result, api.MetaIntent, api.NewHandle(in, s.PublicURL))
}

// ungatedResult tells programs, in _meta, of a write that did not succeed and yet may have had an effect.
func ungatedResult(tool *policy.Tool, outcome intent.Outcome) *toolResult {
	result := wordUngated(tool, outcome)
	if outcome.Status.Resolvable() && !tool.Hints.ReadOnly {
		return withMeta(result, api.MetaOutcome, outcome.Status)
	}
	return result
}

func wordUngated(tool *policy.Tool, outcome intent.Outcome) *toolResult {
	if result := passOn(&outcome); result != nil {
		return result
	}
	readOnly := tool.Hints.ReadOnly
	switch {
	case outcome.Status == intent.Refused:
		return refused(&intent.Refusal{Code: outcome.Code, Message: outcome.Message})
	case outcome.Result.Dropped && readOnly && outcome.Message != "":
		return failure("The answer is left out. " + outcome.Message)
	case outcome.Result.Dropped && readOnly:
		return failure(fmt.Sprintf("The answer was cut off, or is larger than the limit of %d bytes. Ask for less.", tool.Spec.Limits.ResultBytes))
	case outcome.Status == intent.Succeeded:
		return success(outcome)
	case outcome.Status == intent.Unknown && !readOnly:
		return failure("Outcome unknown: this call may or may not have taken effect. " + outcome.Message)
	case outcome.Status == intent.Errored && !readOnly:
		return failure(erroredLead + outcome.Message)
	}
	return failure("Failed: " + outcome.Message)
}

func success(outcome intent.Outcome) *toolResult {
	lead := "The call succeeded."
	if outcome.HTTPStatus == http.StatusAccepted {
		lead = "" // The message says that it may not be finished.
	}
	var answer *toolResult
	switch result := outcome.Result; {
	case result.JSON.Kind() == '{':
		answer = structured(result.JSON)
	case result.JSON != nil:
		// Before revision 2026-07-28, structured content has to be an object.
		answer = structured(slices.Concat([]byte(`{"result":`), result.JSON, []byte(`}`)))
	case result.Binary != nil:
		answer = &toolResult{Content: []any{binary(result)}}
	case result.Text != "":
		answer = &toolResult{Content: say(result.Text)}
	case result.Dropped:
		return &toolResult{Content: say(strings.TrimSpace(lead + " The backend's answer was cut off or too large, and is left out. " + outcome.Message))}
	default:
		return &toolResult{Content: say(strings.TrimSpace(lead + " " + outcome.Message))}
	}
	if outcome.HTTPStatus == http.StatusAccepted {
		answer.Content = append(answer.Content, say(outcome.Message)...)
	}
	return answer
}

// binary is an image only in the formats that models take, since another makes their whole request fail.
func binary(result intent.Result) sdk.Content {
	switch kind := result.MediaType; {
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind):
		return &sdk.ImageContent{Data: result.Binary, MIMEType: kind}
	case strings.HasPrefix(kind, "audio/"):
		return &sdk.AudioContent{Data: result.Binary, MIMEType: kind}
	}
	return &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "nodgate:result", MIMEType: result.MediaType, Blob: result.Binary}}
}

func structured(object jsontext.Value) *toolResult {
	return &toolResult{Content: say(string(object)), StructuredContent: object}
}

func refused(refusal *intent.Refusal) *toolResult {
	result := failure("Refused: " + refusal.Message)
	return withMeta(result, api.MetaRefusal, api.Refusal{Code: refusal.Code, Rule: refusal.Rule, RetryAt: refusal.RetryAt})
}

func unavailable() *toolResult {
	result := failure("The gateway's store is unavailable, so this request may or may not have been recorded. " +
		"Send exactly the same call again: it will join the first if that was recorded.")
	return withMeta(result, api.MetaRefusal, api.Refusal{Code: intent.CodeUnavailable})
}

// failure has no structured content, which clients would hold to the tool's output schema.
func failure(text string) *toolResult {
	return &toolResult{IsError: true, Content: say(text)}
}

func say(text string) []any { return []any{textContent{Type: "text", Text: text}} }
