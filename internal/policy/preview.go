package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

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
	absent    []int
	computed  map[string]*expr.Value
}

// absentKey is the field that shows that a call's target does not exist.
const absentKey = "absent"

// A Sight is a preview's answer: what a decision binds, and what is only displayed.
type Sight struct {
	Bound jsontext.Value `json:"bound,omitzero"`
	Shown jsontext.Value `json:"shown,omitzero"`
	// Absent is set if the target does not exist.
	Absent bool `json:"absent,omitzero"`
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
	p.absent, p.computed = spec.Absent, map[string]*expr.Value{}
	for name, source := range spec.Compute {
		var err error
		p.computed[name], err = env.With(answerShapes).Value(source, expr.Any)
		c.at("compute", name).ok(err)
	}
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

// previewed returns the variables of a call that has its preview. Expressions can use only the fields that are bound.
func (t *Tool) previewed() *expr.Env {
	spec := t.Spec.Preview
	if spec == nil {
		return expr.NewEnv(t.callShapes())
	}
	bound := slices.Clone(spec.Fields)
	if spec.BindError {
		bound = append(bound, "error")
	}
	if spec.Absent != nil {
		bound = append(bound, absentKey)
	}
	return expr.NewEnv(t.callShapes(), expr.Shapes{"preview": {Type: "object"}}).Checking(func(path expr.Path) error {
		if path[0] != "preview" {
			return nil
		}
		read := path[1:]
		within := func(field string) bool { return read.Within(strings.Split(field, ".")) }
		around := func(field string) bool { return expr.Path(strings.Split(field, ".")).Within(read) }
		if spec.Fields == nil && !slices.ContainsFunc(spec.Show, within) || spec.Fields != nil && (slices.ContainsFunc(bound, within) || slices.ContainsFunc(bound, around)) {
			return nil
		}
		return fmt.Errorf("%s is not bound, so it never has a value here; list %s under preview.fields", strings.Join(path, "."), strings.Join(read, "."))
	})
}

// Read turns the backend's answer into a Sight. Any error is a Refusal.
func (p *Preview) Read(scope expr.Scope, answer intent.Outcome) (sight Sight, err error) {
	body := body(answer.Result)
	switch sight.Absent = slices.Contains(p.absent, answer.HTTPStatus); {
	case sight.Absent:
		body = encode(map[string]bool{absentKey: true})
	case answer.Code == intent.CodeNoAccount:
		return sight, intent.Refuse(answer.Code, "%s", answer.Message)
	case answer.Code == intent.CodeToolError:
		return p.readError(answer)
	case answer.Status != intent.Succeeded:
		return sight, noPreview(answer.Message)
	case answer.Result.Dropped:
		return sight, noPreview("The backend's answer was cut off or too large.")
	case answer.Result.Binary != nil:
		body = encode(map[string]string{"media_type": answer.Result.MediaType, "sha256": fmt.Sprintf("%x", sha256.Sum256(answer.Result.Binary))})
	case body == nil:
		body = encode(map[string]string{"text": answer.Result.Text})
	case body.Kind() != '{':
		body = slices.Concat([]byte(`{"result":`), body, []byte(`}`))
	}
	if body, err = p.compute(scope.With("status", encode(answer.HTTPStatus)), body); err != nil {
		return sight, noPreview(fmt.Sprintf("%.200s.", err.Error()))
	}
	bound := p.bound
	if sight.Absent && bound != nil {
		bound = maps.Clone(bound)
		bound[absentKey] = nil
	} else if missing := p.required.Missing(body); missing != nil {
		return sight, noPreview("The backend's answer lacks " + strings.Join(missing, ", ") + ", which the tool binds and does not list under preview.optional.")
	}
	if p.shown != nil {
		sight.Shown, err = p.shown.Pick(body)
	}
	if err == nil && bound != nil {
		body, err = bound.Pick(body)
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

// compute returns an object with the computed fields. Each expression sees the object as it came.
func (p *Preview) compute(scope expr.Scope, object jsontext.Value) (jsontext.Value, error) {
	if len(p.computed) == 0 {
		return object, nil
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	scope["body"] = object
	for _, name := range slices.Sorted(maps.Keys(p.computed)) {
		value, err := p.computed[name].JSON(scope)
		if err != nil {
			return nil, fmt.Errorf("preview.compute.%s cannot be evaluated: %w", name, err)
		}
		if members[name] = value; value == nil {
			delete(members, name)
		}
	}
	return json.Marshal(members, json.Deterministic(true))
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
