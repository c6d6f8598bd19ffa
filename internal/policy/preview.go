package policy

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
)

// A Preview fetches the state that a call would act on.
type Preview struct {
	*Operation
	IfMatch bool

	// bound is nil for the whole body, less what is only shown.
	bound, shown fields.Set
	// required is the bound fields that are not optional.
	required  fields.Set
	limits    arguments.Limits
	bindError bool
}

// A Sight is a preview's answer: what a decision binds, and what is only displayed.
type Sight struct {
	Bound jsontext.Value `json:"bound,omitzero"`
	Shown jsontext.Value `json:"shown,omitzero"`
}

func (c compiler) preview(t *Tool, env *expr.Env) *Preview {
	spec, most := t.Spec.Preview, int(t.Spec.Limits.ResultBytes)
	p := &Preview{
		Operation: c.ask(t, spec.Operation, spec.ToolCall, env), IfMatch: spec.IfMatch, bindError: spec.BindError,
		limits: arguments.Limits{Bytes: most, Depth: 101, ArrayLength: most},
	}
	p.AnswerBytes = max(p.AnswerBytes, most)
	p.bound = c.at("fields").fields(spec.Fields)
	// Its errors are those of fields.
	p.required, _ = fields.Parse(slices.DeleteFunc(slices.Clone(spec.Fields), func(path string) bool { return slices.Contains(spec.Optional, path) }))
	p.shown = c.at("show").fields(spec.Show)
	return p
}

// previewSettings is the preview's part of a tool's Definition. Optional changes
// nothing that is bound, so marking a field spares the calls that wait.
func previewSettings(spec *config.Preview) string {
	if spec != nil {
		spec = new(*spec)
		spec.Optional = nil
	}
	return settings(spec)
}

// shape lets expressions use only the fields that are bound.
func (p *Preview) shape() arguments.Shape {
	shape := arguments.Shape{Type: "object"}
	if p.bindError || p.bound == nil {
		return shape
	}
	shape.Fields = map[string]arguments.Shape{}
	for name := range p.bound {
		shape.Fields[name] = arguments.Shape{}
	}
	return shape
}

// Read turns the backend's answer into a Sight. Any error is a Refusal.
func (p *Preview) Read(answer intent.Outcome) (sight Sight, err error) {
	body := body(answer.Result)
	switch {
	case answer.Code == intent.CodeToolError:
		return p.readError(answer)
	case answer.Status != intent.Succeeded:
		return sight, noPreview(answer.Message)
	case answer.Result.Dropped:
		return sight, noPreview("The backend's answer was cut off or too large.")
	case body == nil:
		body = encode(map[string]string{"text": answer.Result.Text})
	case body.Kind() != '{':
		body = slices.Concat([]byte(`{"result":`), body, []byte(`}`))
	}
	if missing := p.required.Missing(body); missing != nil {
		return sight, noPreview("The backend's answer lacks " + strings.Join(missing, ", ") + ", which the tool binds and does not list under preview.optional.")
	}
	if p.shown != nil {
		sight.Shown, err = p.shown.Pick(body)
	}
	if err == nil && p.bound != nil {
		body, err = p.bound.Pick(body)
	} else if err == nil && p.shown != nil {
		body, err = p.shown.Omit(body)
	}
	if err == nil {
		sight.Bound, err = arguments.Canonical(body, p.limits)
	}
	if err != nil || len(sight.Bound)+len(sight.Shown) > p.limits.Bytes {
		return Sight{}, noPreview("It is larger than the tool's result_bytes, or has a number that is too long.")
	}
	return sight, nil
}

func noPreview(why string) *intent.Refusal {
	return intent.Refuse(intent.CodeNoPreview, "The current state of the call's target could not be read. %s", why)
}

const maxSummary = 300

// Summarize returns the tool's one line about a call. It is empty if the tool
// has none or it cannot be made, and people then go by the arguments alone.
func (t *Tool) Summarize(call intent.Call) string {
	if t.summary == nil {
		return ""
	}
	line, err := t.summary.Render(Scope(call, ""))
	// Cutting it short would let a long argument push the amount out of sight.
	if line = strings.Join(strings.Fields(line), " "); err != nil || len([]rune(line)) > maxSummary {
		return ""
	}
	return line
}
