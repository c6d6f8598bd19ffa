package policy

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// The variables of expressions, as the checker and then the evaluator see them.

var (
	text      = arguments.Shape{Type: "string"}
	texts     = arguments.Shape{Type: "array", Items: &text}
	principal = arguments.Shape{Type: "object", Fields: map[string]arguments.Shape{
		"tenant": text, "subject": text, "client": text, "kind": text, "roles": texts,
		"name": text, "email": text, "claims": {Type: "object"}, "agent": text, "project": text,
	}}
	intentShapes = expr.Shapes{"intent": {Type: "object", Fields: map[string]arguments.Shape{"id": text}}}
	answerShapes = expr.Shapes{"status": {Type: "integer"}, "body": {}}
)

// Scope returns the variables of a call. id is empty where there is no intent.
func Scope(call intent.Call, id intent.ID) expr.Scope {
	return expr.Scope{
		"args": call.Arguments, "caller": describe(call.Caller), "preview": call.Preview,
		"intent": encode(struct {
			ID intent.ID `json:"id"`
		}{id}),
	}
}

func withAnswer(scope expr.Scope, answer intent.Outcome) expr.Scope {
	scope = scope.With("status", encode(answer.HTTPStatus))
	scope["body"] = body(answer.Result)
	return scope
}

func describe(p intent.Principal) jsontext.Value {
	if len(p.Claims) == 0 {
		p.Claims = jsontext.Value("{}")
	}
	return encode(struct {
		Tenant  string         `json:"tenant"`
		Subject string         `json:"subject"`
		Client  string         `json:"client"`
		Kind    intent.Kind    `json:"kind"`
		Roles   []string       `json:"roles"`
		Name    string         `json:"name"`
		Email   string         `json:"email"`
		Claims  jsontext.Value `json:"claims"`
		Agent   string         `json:"agent"`
		Project string         `json:"project"`
	}{p.Tenant, p.TokenSubject(), p.Client, p.Kind, p.Roles, p.Name, p.Email, p.Claims, p.Agent, p.Project})
}

// encode leaves a value that is not JSON unset, which is an error in any expression that uses it.
func encode[T any](value T) jsontext.Value {
	data, _ := json.Marshal(value)
	return data
}
