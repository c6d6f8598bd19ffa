package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

const maxDefinitionBytes = 128 << 10

// A definition is the members of an MCP tool that clients hold to a type. One wrong member makes them reject the whole list.
type definition struct {
	Title       string         `json:"title"`
	Description string         `json:"description"`
	Input       jsontext.Value `json:"inputSchema"`
	Output      jsontext.Value `json:"outputSchema"`
	Annotations struct {
		Title       string `json:"title"`
		ReadOnly    bool   `json:"readOnlyHint"`
		Destructive *bool  `json:"destructiveHint"`
		Idempotent  bool   `json:"idempotentHint"`
		OpenWorld   bool   `json:"openWorldHint"`
	} `json:"annotations"`
	Icons []struct {
		Source string `json:"src"`
	} `json:"icons"`
	Meta map[string]jsontext.Value `json:"_meta"`
}

// adopt fills in what an upstream says about the tool. Its hints are passed on, and never decide whether a call is gated.
func (t *Tool) adopt(raw jsontext.Value) (err error) {
	if len(raw) > maxDefinitionBytes {
		return fmt.Errorf("the upstream's definition is larger than %d bytes", maxDefinitionBytes)
	}
	var d definition
	var members map[string]jsontext.Value
	err = json.Unmarshal(raw, &members)
	// PHP writes an empty object as []. Whether a call becomes a task is the gateway's business.
	maps.DeleteFunc(members, func(key string, value jsontext.Value) bool {
		return key == "execution" || value.Kind() == 'n' || string(value) == "[]"
	})
	if err != nil || json.Unmarshal(encode(members), &d) != nil {
		return errors.New("the upstream's definition has a member of the wrong type")
	}
	if t.Schema, err = arguments.CompileDialect(d.Input); err != nil {
		return fmt.Errorf("the upstream's inputSchema: %w", err)
	}
	members["inputSchema"] = t.Schema.JSON()
	// Clients reject a result that does not fit this schema, so an unsound one is dropped and not guessed at.
	if _, err := arguments.CompileForeignSchema(d.Output); err != nil {
		delete(members, "outputSchema")
	} else if output, err := arguments.CompileDialect(d.Output); err == nil {
		members["outputSchema"] = output.JSON()
	}
	members["name"], t.Description = encode(t.Name), d.Description
	hints := d.Annotations
	t.Hints = Hints{ReadOnly: hints.ReadOnly, Destructive: or(hints.Destructive, !hints.ReadOnly), Idempotent: hints.Idempotent}
	t.Advertised, err = json.Marshal(members, json.Deterministic(true))
	return err
}

// body is an answer as previews and conditions see it. That of a tool is its
// structured content or else its text, and that of a tool error is {"error": text}.
func body(result intent.Result) jsontext.Value {
	if !result.MCP {
		return result.JSON
	}
	var tool struct {
		Content    []jsontext.Value `json:"content"`
		Structured jsontext.Value   `json:"structuredContent"`
		IsError    bool             `json:"isError"`
	}
	if json.Unmarshal(result.JSON, &tool) != nil {
		return nil
	}
	if tool.Structured != nil && tool.Structured.Kind() != 'n' && !tool.IsError {
		return tool.Structured
	}
	var texts []string
	for _, item := range tool.Content {
		var content struct {
			Type string `json:"type"`
			Text string `json:"text"`
		}
		if json.Unmarshal(item, &content) != nil || content.Type != "text" {
			content.Text = string(item) // An image is part of the state too.
		}
		texts = append(texts, content.Text)
	}
	key := `{"text":`
	if tool.IsError {
		key = `{"error":`
	}
	return slices.Concat([]byte(key), encode(strings.Join(texts, "\n")), []byte("}"))
}

// readError turns a tool's error into the state that is bound. fields and show have nothing to pick from it.
func (p *Preview) readError(answer intent.Outcome) (Sight, error) {
	state := body(answer.Result)
	if state == nil || len(state) > p.limits.Bytes {
		return Sight{}, noPreview(answer.Message)
	}
	if !p.bindError {
		return Sight{}, noPreview("The tool answered " + intent.Excerpt(state))
	}
	return Sight{Bound: state}, nil
}
