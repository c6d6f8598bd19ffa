package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

// WhyArgument is where an agent says why, for a tool that asks. No backend gets it.
const WhyArgument = "nodgate_reason"

const maxWhy = 1000

// askWhy adds the argument to what clients are shown.
func (t *Tool) askWhy() (err error) {
	var schema struct {
		Properties map[string]jsontext.Value `json:"properties"`
		Required   []string                  `json:"required"`
		Rest       map[string]jsontext.Value `json:",embed"`
	}
	schema.Properties = map[string]jsontext.Value{}
	if err := json.Unmarshal(t.Input, &schema); err != nil {
		return err
	} else if schema.Properties[WhyArgument] != nil {
		return fmt.Errorf("adds the argument %s, which the tool has already; rename that one", WhyArgument)
	}
	schema.Properties[WhyArgument] = fmt.Appendf(nil, `{"type":"string","maxLength":%d,"description":"Why you are making this call, in a sentence or two, for the person who decides on it."}`, maxWhy)
	schema.Required = append(schema.Required, WhyArgument)
	t.Input, err = json.Marshal(schema, json.Deterministic(true))
	t.advertise("inputSchema", t.Input)
	return err
}

// sayItWaits tells models of the wait beforehand, since some clients show them nothing of a call that has not ended.
func (t *Tool) sayItWaits() {
	a := t.Spec.Approval
	note := "A call waits for a person's approval, which can take minutes."
	if a.Quorum == 0 {
		note = "Some calls wait for a person's approval, which can take minutes."
	}
	if asks := func(r rule) bool { return r.Refuse == "" && or(r.Quorum, 1) > 0 }; !a.Observe && (a.Quorum > 0 || slices.ContainsFunc(t.rules, asks)) {
		t.Listed = strings.TrimSpace(t.Description + "\n\n" + note)
		t.advertise("description", encode(t.Listed))
	}
}

// advertise replaces a member of an upstream's definition, as clients get that.
func (t *Tool) advertise(key string, value jsontext.Value) {
	var members map[string]jsontext.Value
	if json.Unmarshal(t.Advertised, &members) == nil {
		members[key] = value
		t.Advertised, _ = json.Marshal(members, json.Deterministic(true)) // It is made of JSON.
	}
}

// takeWhy parts the reason from the arguments. Any error is a Refusal.
func (t *Tool) takeWhy(raw []byte) (rest jsontext.Value, why string, err error) {
	limits := t.limits()
	limits.Bytes += 8 * maxWhy
	whole, err := arguments.Canonical(raw, limits)
	if err != nil {
		return nil, "", invalid(err)
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(whole, &members) != nil || json.Unmarshal(members[WhyArgument], &why) != nil || strings.TrimSpace(why) == "" || utf8.RuneCountInString(why) > maxWhy {
		return nil, "", intent.Refuse(intent.CodeInvalid, "Say why you are making this call, in the argument %s, with at most %d characters.", WhyArgument, maxWhy)
	}
	delete(members, WhyArgument)
	return encode(members), strings.TrimSpace(why), nil
}
