package httpbackend

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// detailBytes is how much of an error's body administrators get to see.
const detailBytes = 2 << 10

func notSent(err error, transient bool) backend.Answer {
	return backend.Answer{Transient: transient, Outcome: intent.Outcome{
		Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend could not be reached.", Detail: text([]byte(err.Error())),
	}}
}

// unauthenticated is an attempt that ended before anything was sent, for want of credentials that work.
func unauthenticated(message string, err error, transient bool) backend.Answer {
	answer := notSent(err, transient)
	answer.Message = message
	return answer
}

func lost(err error) backend.Answer {
	return backend.Answer{Transient: true, Outcome: intent.Outcome{
		Status: intent.Unknown, Code: intent.CodeNoAnswer, Message: "The request was sent, but no answer came back.", Detail: text([]byte(err.Error())),
	}}
}

// read classifies the whole answer, and only then cuts it down.
func read(response *http.Response, call backend.Call) backend.Answer {
	op, code := call.Operation, response.StatusCode
	data, err := io.ReadAll(io.LimitReader(response.Body, int64(op.ReadBytes())+1))
	whole := err == nil && len(data) <= op.ReadBytes()
	var value jsontext.Value
	if whole && jsontext.Value(data).IsValid() && backend.Shallow(data) {
		value = data
	}
	meaning, message := op.Interpret(call.Scope, policy.Response{Status: code, Header: response.Header, JSON: value})
	answer := backend.Answer{Outcome: intent.Outcome{HTTPStatus: code, Message: message}, ETag: text([]byte(response.Header.Get("ETag")))}
	if meaning == policy.Succeeded {
		answer.Status, answer.Result = intent.Succeeded, intent.Result{Dropped: true}
		switch {
		case value != nil:
			answer.Result = keepJSON(value, op)
		case whole && op.Fields == nil:
			answer.Result = keepText(data, op.AnswerBytes)
		case whole && len(data) > 0:
			answer.Result, answer.Message = intent.Result{}, strings.TrimSpace(message+" The backend's answer is not JSON, and is left out.")
		case whole:
			answer.Result = intent.Result{}
		}
		return answer
	}
	answer.Detail, answer.RetryAfter = text(data[:min(len(data), detailBytes)]), web.RetryAfter(response.Header)
	answer.Transient = meaning == policy.Retry || meaning == policy.Resend
	// The standard phrase, since the backend's own could say anything.
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	if meaning == policy.Failed || meaning == policy.Retry {
		answer.Status, answer.Code, answer.Message = intent.Failed, intent.CodeRejected, cmp.Or(message, "The backend rejected the call ("+status+").")
		answer.Busy = code == http.StatusConflict
		return answer
	}
	answer.Status, answer.Code, answer.Message = intent.Unknown, intent.CodeUnclearAnswer, cmp.Or(message, "The backend answered "+status+".")
	return answer
}

// keepJSON and keepText keep a result whose stored form fits the limit. The status stands either way.
func keepJSON(value jsontext.Value, op *policy.Operation) intent.Result {
	err := value.Compact()
	if err == nil && op.Fields != nil {
		value, err = op.Fields.Pick(value)
	}
	if err != nil || len(value) > op.AnswerBytes {
		return intent.Result{Dropped: true}
	}
	return intent.Result{JSON: value}
}

func keepText(data []byte, limit int) intent.Result {
	plain := text(data)
	if quoted, _ := jsontext.AppendQuote(nil, plain); len(quoted)-len(`""`) > limit {
		return intent.Result{Dropped: true}
	}
	return intent.Result{Text: plain}
}

func text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }
