package httpbackend

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/services/executor/backend"
)

const unreachable = "The backend could not be reached."

func notSent(message string, err error, transient bool) backend.Answer {
	return backend.Answer{Transient: transient, Outcome: intent.Outcome{
		Status: intent.Failed, Code: intent.CodeNotSent, Message: message, Detail: text([]byte(err.Error())),
	}}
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
	whole := intent.Result{Dropped: true}
	if err == nil && len(data) <= op.ReadBytes() {
		whole = decode(data, response.Header.Get("Content-Type"))
	}
	seen := policy.Response{Status: code, Header: response.Header, URL: response.Request.URL, JSON: whole.JSON}
	meaning, message := op.Interpret(call.Scope, seen)
	answer := backend.Answer{Outcome: intent.Outcome{HTTPStatus: code, Message: message}, ETag: text([]byte(response.Header.Get("ETag"))), RetryAfter: web.RetryAfter(response.Header)}
	if meaning == policy.Succeeded {
		if op.Poll != nil {
			if accepted, isJob := op.Poll.Accept(call.Scope, seen, time.Now()); isJob {
				return backend.Answer{Outcome: accepted}
			}
		}
		answer.Status, answer.Result = intent.Succeeded, op.Keep(whole)
		if code == http.StatusAccepted {
			answer.Message = strings.TrimSpace(message + " The backend has accepted the call (HTTP 202), and has not said that it is finished. It can still fail.")
		}
		if op.Fields != nil && (whole.Text != "" || whole.Binary != nil) {
			answer.Message = strings.TrimSpace(answer.Message + " The backend's answer is not JSON, and is left out.")
		} else if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); answer.Result.Dropped && err == nil && binaryType.MatchString(kind) {
			answer.Message = strings.TrimSpace(fmt.Sprintf("%s It is %.100s, and an administrator has to raise the tool's result_bytes for it to pass.", answer.Message, kind))
		}
		return answer
	}
	answer.Detail = text(data[:min(len(data), policy.DetailBytes)])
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

// decode reads a body as its header declares. What is not text stays as it came.
func decode(data []byte, contentType string) intent.Result {
	mediaType, params, _ := mime.ParseMediaType(contentType) // One that cannot be read declares nothing.
	plain, err := data, error(nil)
	if label := params["charset"]; label != "" && len(data) > 0 {
		var charset encoding.Encoding
		if charset, err = htmlindex.Get(label); err == nil {
			plain, _, err = transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), data)
		}
	}
	plain = bytes.TrimPrefix(plain, []byte("\uFEFF"))
	switch {
	case err == nil && jsontext.Value(plain).IsValid() && backend.Shallow(plain):
		return intent.Result{JSON: plain}
	case len(data) > 0 && (err != nil || binaryType.MatchString(mediaType) || !utf8.Valid(plain) || bytes.ContainsRune(plain, 0)):
		return intent.Result{Binary: data, MediaType: cmp.Or(text([]byte(mediaType)), "application/octet-stream")}
	}
	return intent.Result{Text: string(plain)}
}

// binaryType matches the types that are not text even where a server gives them a charset.
var binaryType = regexp.MustCompile(`^((image|audio|video|font)/[^+]*|application/(pdf|zip|gzip))$`)

func text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }
