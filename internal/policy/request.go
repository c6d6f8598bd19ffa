package policy

import (
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

var approverShapes = expr.Shapes{"approvers": {Type: "array", Items: &arguments.Shape{Type: "object", Fields: map[string]arguments.Shape{
	"subject": text, "name": text, "email": text,
}}}}

// RequestScope returns the variables of an intent's request.
func (t *Tool) RequestScope(in *intent.Intent) expr.Scope {
	scope := Scope(in.Call, in.ID)
	if t.Call.Route == nil || !t.Call.Route.Reads("approvers") {
		return scope
	}
	type approver struct {
		Subject string `json:"subject"`
		Name    string `json:"name"`
		Email   string `json:"email"`
	}
	var approvers []approver
	for _, d := range in.Decisions {
		approvers = append(approvers, approver{d.By.TokenSubject(), d.By.Label(), d.By.Email})
	}
	scope["approvers"] = encode(approvers)
	return scope
}

// Foreseen returns the intent that a call could become, with names in capitals for what only a real one has.
func Foreseen(call intent.Call) *intent.Intent {
	approver := intent.Principal{Subject: "APPROVER", Name: "APPROVER_NAME", Email: "APPROVER_EMAIL"}
	return &intent.Intent{ID: "INTENT_ID", Request: intent.Request{Call: call}, Decisions: []intent.Decision{{By: approver}}}
}

// ReadsPreview reports whether the tool's request can be made only once the preview is known.
func (t *Tool) ReadsPreview() bool { return t.Call.Route != nil && t.Call.Route.Reads("preview") }

// Sendable refuses a call of which no request can be made, before anybody is asked about it.
// Admit has done that, unless the request reads the preview.
func (t *Tool) Sendable(call intent.Call) error {
	if t.Call.Route == nil {
		return nil
	}
	if _, err := t.Call.Route.Build(t.RequestScope(Foreseen(call))); err != nil {
		return intent.Refuse(intent.CodeInvalid, "Invalid arguments: %v.", err)
	}
	return nil
}

// restyles reports whether the intent's query has a list that a gateway of format 1 would have written in another way.
func (t *Tool) restyles(in *intent.Intent) bool {
	if t.Call.Route == nil {
		return false
	}
	request, err := t.Call.Route.Build(t.RequestScope(in))
	return err == nil && request.Repeats
}
