package httpbackend

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/executor/backend"
)

const (
	// detailBytes is how much of an error's body administrators get to see.
	detailBytes = 2 << 10
	// maxDepth leaves room for the records and messages that wrap a result, whose
	// encoders and parsers have limits of their own. Deeper JSON is kept as text.
	maxDepth = 100
)

func notSent(err error, transient bool) backend.Answer {
	return backend.Answer{Transient: transient, Outcome: intent.Outcome{
		Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend could not be reached.", Detail: text([]byte(err.Error())),
	}}
}

func lost(err error) backend.Answer {
	return backend.Answer{Transient: true, Outcome: intent.Outcome{
		Status: intent.Unknown, Code: intent.CodeNoAnswer, Message: "The request was sent, but no answer came back.", Detail: text([]byte(err.Error())),
	}}
}

func read(response *http.Response, limit int) backend.Answer {
	code := response.StatusCode
	answer := backend.Answer{Outcome: intent.Outcome{HTTPStatus: code}, ETag: text([]byte(response.Header.Get("ETag")))}
	if code/100 == 2 {
		answer.Status, answer.Result = intent.Succeeded, result(response.Body, limit)
		return answer
	}
	detail, _ := io.ReadAll(io.LimitReader(response.Body, detailBytes)) // Part of it is better than none.
	answer.Detail, answer.RetryAfter = text(detail), retryAfter(response.Header.Get("Retry-After"))
	// The standard phrase, since the backend's own could say anything.
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	if code/100 == 4 {
		answer.Status, answer.Code, answer.Message = intent.Failed, intent.CodeRejected, "The backend rejected the call ("+status+")."
		answer.Transient = code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code == http.StatusTooEarly
		answer.Busy = code == http.StatusConflict
		return answer
	}
	answer.Status, answer.Code, answer.Message = intent.Unknown, intent.CodeUnclearAnswer, "The backend answered "+status+"."
	answer.Transient = code/100 == 5
	return answer
}

// result keeps a body whose stored form fits the limit. The status stands either way.
func result(body io.Reader, limit int) intent.Result {
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err != nil || len(data) > limit {
		return intent.Result{Dropped: true}
	}
	if value := jsontext.Value(data); value.IsValid() && shallow(value) && value.Compact() == nil {
		return intent.Result{JSON: value}
	}
	plain := text(data)
	if quoted, _ := jsontext.AppendQuote(nil, plain); len(quoted)-len(`""`) > limit {
		return intent.Result{Dropped: true}
	}
	return intent.Result{Text: plain}
}

func shallow(value jsontext.Value) bool {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); decoder.StackDepth() <= maxDepth; {
		if _, err := decoder.ReadToken(); err != nil {
			return true
		}
	}
	return false
}

func text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}
