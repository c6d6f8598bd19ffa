package policy

import (
	"encoding/base64"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/fields"
)

// noteKey is the only key of a result that stands in for one that the schema does not admit.
const noteKey = "nodgate_note"

// An Output is the schema of a tool's results. Clients reject a success that
// does not match it, and the agent would then repeat a call that has had its
// effect. So the schema that they get also admits a note in words.
type Output struct {
	Advertised jsontext.Value
	schema     *arguments.Schema
}

// Admits reports whether clients will accept the result.
func (o *Output) Admits(result jsontext.Value) bool { return o.schema.Matches(result) }

// Note returns a result that every Output admits.
func (*Output) Note(text string) jsontext.Value { return encode(map[string]string{noteKey: text}) }

func (c compiler) result(spec config.Tool) (picked fields.Set, output *Output) {
	picked = c.at("result", "fields").fields(spec.Result.Fields)
	if picked != nil && spec.Preview != nil && spec.Preview.Fields == nil {
		c.at("preview").ok(errors.New("would show the agent a whole answer, where result.fields holds parts back; list its fields too"))
	}
	if spec.Result.Schema != nil {
		var err error
		output, err = newOutput(spec.Result.Schema)
		c.at("result", "schema").ok(err)
	}
	return picked, output
}

func newOutput(declared jsontext.Value) (*Output, error) {
	_, err := arguments.CompileSchema(declared)
	if err != nil {
		return nil, err
	}
	var root struct {
		Properties map[string]jsontext.Value `json:"properties"`
		Rest       map[string]jsontext.Value `json:",embed"`
	}
	root.Properties = map[string]jsontext.Value{}
	if err := json.Unmarshal(declared, &root); err != nil {
		return nil, err
	}
	root.Properties[noteKey] = jsontext.Value(`{"type":"string","description":"Given alone, when the call succeeded and there is no result of this shape."}`)
	if required := root.Rest["required"]; required != nil && root.Rest["anyOf"] == nil {
		root.Rest["anyOf"] = encode([]map[string]jsontext.Value{{"required": required}, {"required": encode([]string{noteKey})}})
		delete(root.Rest, "required")
	}
	o := new(Output)
	if o.Advertised, err = json.Marshal(root, json.Deterministic(true)); err != nil {
		return nil, err
	}
	if o.schema, err = arguments.CompileSchema(o.Advertised); err != nil {
		return nil, err
	}
	if !o.Admits(o.Note("The call succeeded.")) {
		return nil, errors.New("leaves no way to report a success without a result; at its top level, use only properties, required and additionalProperties")
	}
	return o, nil
}

// DetailBytes is how much of an error's body administrators get to see.
const DetailBytes = 2 << 10

// Keep cuts a successful answer down to the tool's fields, and drops it unless its stored form fits the limit.
func (o *Operation) Keep(whole intent.Result) intent.Result {
	var size int
	kept := whole
	switch {
	case whole.JSON != nil:
		err := kept.JSON.Compact()
		if err == nil && o.Fields != nil {
			kept.JSON, err = o.Fields.Pick(kept.JSON)
		}
		kept.Dropped, size = err != nil, len(kept.JSON)
	case o.Fields != nil:
		return intent.Result{Dropped: whole.Dropped}
	default:
		size = len(encode(whole.Text)) - len(`""`) + base64.StdEncoding.EncodedLen(len(whole.Binary))
	}
	if kept.Dropped || size > o.AnswerBytes && (whole.Binary == nil || size > o.BinaryBytes) {
		return intent.Result{Dropped: true}
	}
	return kept
}
