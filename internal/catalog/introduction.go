package catalog

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Instructions is the name under which an upstream's Introduction is pinned and accepted, as if it were a tool.
const Instructions = "(instructions)"

// An Introduction is what an upstream tells models about itself. Its version is left out, so that an update alone needs no review.
type Introduction struct {
	Name         string `json:"name,omitempty"`
	Title        string `json:"title,omitempty"`
	Instructions string `json:"instructions,omitempty"`
}

// Definition returns what is pinned and passed on, which is cut to a length that leaves a model room for other things.
func (i Introduction) Definition() jsontext.Value {
	cut := Introduction{fmt.Sprintf("%.128s", i.Name), fmt.Sprintf("%.128s", i.Title), fmt.Sprintf("%.32000s", i.Instructions)}
	definition, _ := json.Marshal(cut, jsontext.AllowInvalidUTF8(true)) // Any text can be written so.
	return definition
}
