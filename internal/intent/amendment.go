package intent

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An Amendment is where an intent comes from that an approver has made by changing another.
type Amendment struct {
	Of ID `json:"of"`
	// Was is the arguments as the agent gave them, before any amendment.
	Was jsontext.Value `json:"was,omitzero"`
	// WaitedMS is how long the call had waited by then, which counts towards its escalations.
	WaitedMS int64 `json:"waited_ms,omitzero"`
}

// Amendment returns the decision that amended the intent, or nil.
func (in *Intent) Amendment() *Decision {
	if in.Status != Amended {
		return nil
	}
	return &in.Decisions[len(in.Decisions)-1]
}

// AsAmended describes the intent to its successor.
func (in *Intent) AsAmended() *Amendment {
	a := Amendment{Was: in.Arguments}
	if in.Amends != nil {
		a = *in.Amends
	}
	if a.Of = in.ID; in.Status == Amended {
		a.WaitedMS += in.Amendment().At.Sub(in.AskedAt).Milliseconds()
	}
	return &a
}

// A Change is one argument that an amendment has altered. A value is nil where the argument is absent.
type Change struct {
	Name string         `json:"name"`
	From jsontext.Value `json:"from,omitzero"`
	To   jsontext.Value `json:"to,omitzero"`
}

// Changes returns how the arguments differ from the agent's own, by name.
func (r *Request) Changes() (changes []Change) {
	var was, is map[string]jsontext.Value
	if r.Amends == nil || json.Unmarshal(r.Amends.Was, &was) != nil || json.Unmarshal(r.Arguments, &is) != nil {
		return nil
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !bytes.Equal(was[name], is[name]) {
			changes = append(changes, Change{Name: name, From: was[name], To: is[name]})
		}
	}
	return changes
}

func (c Change) String() string {
	switch {
	case c.From == nil:
		return c.Name + " added as " + Excerpt(c.To)
	case c.To == nil:
		return c.Name + " removed"
	}
	return c.Name + " from " + Excerpt(c.From) + " to " + Excerpt(c.To)
}
