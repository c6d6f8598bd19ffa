package mcp

import (
	"strings"

	"github.com/nodgate/nodgate/internal/policy"
)

// outputSchema is nil for a tool without one, so that the key is left out.
func outputSchema(output *policy.Output) any {
	if output == nil {
		return nil
	}
	return output.Advertised
}

// conform gives every success structured content that the tool's output schema admits.
func conform(result *toolResult, output *policy.Output) *toolResult {
	if result == nil || result.IsError || output == nil {
		return result
	}
	if content := result.StructuredContent; content != nil && output.Admits(content) {
		return result
	}
	sentences := []string{"The call succeeded, without a result that fits the tool's output schema."}
	for _, part := range result.Content {
		if text, ok := part.(textContent); ok && text.Text != "The call succeeded." {
			sentences = append(sentences, text.Text)
		}
	}
	note := strings.Join(sentences, " ")
	result.Content, result.StructuredContent = say(note), output.Note(note)
	return result
}
