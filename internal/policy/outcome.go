package policy

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// A Meaning is what an answer says about the call's effect.
type Meaning string

// Failed and Retry say that there was no effect; Unknown and Resend that there
// may have been one. After Retry and Resend, another attempt could fare better.
const (
	Succeeded Meaning = "succeeded"
	Failed    Meaning = "failed"
	Retry     Meaning = "retry"
	Resend    Meaning = "resend"
	Unknown   Meaning = "unknown"
)

var responseShapes = expr.Shapes{"status": {Type: "integer"}, "headers": {Type: "object"}, "body": {}}

type outcomeRule struct {
	when    *expr.Expr
	is      Meaning
	message *expr.Template
}

func (c compiler) outcome(specs []config.OutcomeRule, env *expr.Env, graphQL bool) (rules []outcomeRule) {
	if specs == nil {
		if graphQL {
			c.at("request").ok(errors.New("is GraphQL, which reports failures with status 200; add outcome rules that read body"))
		}
		return nil
	}
	c = c.at("outcome")
	readsBody := false
	for i, spec := range specs {
		c := c.at(strconv.Itoa(i))
		rule := outcomeRule{when: c.at("when").expr(env, spec.When, expr.Bool), is: Meaning(spec.Is)}
		var err error
		rule.message, err = env.Template(spec.Message)
		c.at("message").ok(err)
		readsBody = readsBody || rule.when == nil || rule.when.Mentions("body")
		if graphQL && rule.is == Succeeded && !readsBody {
			c.at("when").ok(errors.New("takes a GraphQL answer for success without a look at body; test it for errors here, or in an earlier rule"))
		}
		rules = append(rules, rule)
	}
	if !slices.ContainsFunc(rules, func(rule outcomeRule) bool { return rule.is == Succeeded }) {
		c.ok(errors.New("has no rule with is: succeeded, so no call could succeed; add one"))
	}
	return rules
}

// A Response is what an HTTP backend answered.
type Response struct {
	Status int
	Header http.Header
	// URL is the request's.
	URL *url.URL
	// JSON is nil if the body is empty, cut off, too large or not JSON.
	JSON jsontext.Value
}

// within returns the scope with the response's variables.
func (r Response) within(scope expr.Scope) expr.Scope {
	headers := map[string]string{}
	for name, values := range r.Header {
		headers[strings.ToLower(name)] = strings.ToValidUTF8(strings.Join(values, ", "), "\uFFFD")
	}
	scope = scope.With("status", encode(r.Status))
	scope["headers"], scope["body"] = encode(headers), r.JSON
	return scope
}

// siftBytes bounds an answer that is read for outcome rules or result.fields.
const siftBytes = 4 << 20

// ReadBytes bounds how much of an answer's body is read.
func (o *Operation) ReadBytes() int {
	if o.outcome == nil && o.Fields == nil && o.Poll == nil {
		return max(o.AnswerBytes, o.BinaryBytes)
	}
	return max(o.AnswerBytes, o.BinaryBytes, siftBytes)
}

// Interpret says what a response means, with a message for the agent if there is a particular one.
func (o *Operation) Interpret(scope expr.Scope, r Response) (Meaning, string) {
	usual := byStatus(r.Status)
	if o.outcome == nil {
		return usual, ""
	}
	scope = r.within(scope)
	for _, rule := range o.outcome {
		matches, err := rule.when.Bool(scope)
		if err != nil || matches && rule.is == Succeeded && o.graphQL && !hasData(r.JSON) {
			break
		}
		if !matches {
			continue
		}
		if rule.is == Retry && usual == Resend && r.Status != http.StatusServiceUnavailable {
			// A server that broke, or a proxy that gave up on it, cannot vouch that nothing happened.
			return Resend, say(rule.message, scope)
		}
		return rule.is, say(rule.message, scope)
	}
	if usual == Resend {
		return usual, ""
	}
	return Unknown, "The tool's outcome rules do not say what the backend's answer (HTTP " + strconv.Itoa(r.Status) + ") means."
}

func byStatus(code int) Meaning {
	switch {
	case code/100 == 2:
		return Succeeded
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code == http.StatusTooEarly:
		return Retry
	case code/100 == 4:
		return Failed
	case code/100 == 5:
		return Resend
	}
	return Unknown
}

// hasData holds for every GraphQL answer to an operation that ran.
func hasData(body jsontext.Value) bool {
	var answer struct {
		Data jsontext.Value `json:"data"`
	}
	return json.Unmarshal(body, &answer) == nil && answer.Data.Kind() == '{'
}

const maxMessage = 500

// say is empty if the message cannot be made. The verdict stands either way.
func say(template *expr.Template, scope expr.Scope) string {
	message, _ := template.Render(scope)
	line := []rune(strings.Join(strings.Fields(message), " "))
	if len(line) > maxMessage {
		line = append(line[:maxMessage], '…')
	}
	return string(line)
}
