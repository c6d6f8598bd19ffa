package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
)

// A call is an agent's use of one of its own tools.
type call struct {
	Dir        string `json:"cwd"`
	Tool       string `json:"tool_name"`
	Input      input  `json:"tool_input"`
	Transcript string `json:"transcript_path"`
	Mode       string `json:"permission_mode"`

	builtin `json:"-"`
	agent   string
	project string
	places  *places
}

// readCall returns nil for a tool that the hook has no say in.
func readCall(agent string, data []byte, own []string) (*call, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct {
		Tool string `json:"tool_name"`
	}
	if err := json.Unmarshal(data, &head); err != nil || head.Tool == "" {
		return nil, errors.New("the hook's input is not a JSON object with a tool_name")
	}
	tool, gated := builtins[agent][head.Tool]
	if !gated {
		return nil, nil
	}
	c := &call{builtin: tool, agent: agent}
	if err := json.Unmarshal(data, c); err != nil {
		return nil, fmt.Errorf("read the hook's input: %w", err)
	} else if c.Input == nil || !filepath.IsAbs(c.Dir) {
		return nil, errors.New("the hook's input lacks a tool_input, or an absolute cwd")
	}
	// The cwd of these two is that of the command, which the model chooses.
	switch agent {
	case "claude":
		c.project = os.Getenv("CLAUDE_PROJECT_DIR")
	case "codex":
		c.project = sessionDir(c.Transcript)
	}
	c.project = cmp.Or(c.project, c.Dir)
	var err error
	c.places, err = survey(c.project, own)
	return c, err
}

// A verdict is the hook's answer. Its zero value leaves the call to the agent.
type verdict struct {
	// blocked is why the tool must not run.
	blocked string
	// vouched lets the tool run without the agent's own question.
	vouched bool
	// instead is the input to run the tool with, and note what to tell the model about that.
	instead input
	note    string
}

// An answer has the members that one agent or another reads.
type answer struct {
	Decision string   `json:"decision,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Input    input    `json:"tool_input,omitzero"`
	Specific specific `json:"hookSpecificOutput,omitzero"`
}

type specific struct {
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision,omitempty"`
	Reason   string `json:"permissionDecisionReason,omitempty"`
	Updated  input  `json:"updatedInput,omitzero"`
	Context  string `json:"additionalContext,omitempty"`
	Input    input  `json:"tool_input,omitzero"`
}

// encode returns what the agent reads on standard output, which may be nothing.
func (v verdict) encode(agent string) ([]byte, error) {
	a := answer{Decision: "allow"}
	switch claudeLike := agent == "claude" || agent == "codex"; {
	case claudeLike && v.blocked != "":
		a = answer{Specific: specific{Event: "PreToolUse", Decision: "deny", Reason: v.blocked}}
	case claudeLike && v.instead != nil, agent == "claude" && v.vouched:
		a = answer{Specific: specific{Event: "PreToolUse", Decision: "allow", Updated: v.instead, Context: v.note}}
	case claudeLike:
		return nil, nil
	case v.blocked != "":
		a = answer{Decision: "deny", Reason: v.blocked}
	case agent == "gemini" && v.instead != nil:
		a.Specific = specific{Event: "BeforeTool", Input: v.instead}
	default:
		a.Input = v.instead
	}
	text, err := json.Marshal(a)
	return append(text, '\n'), err
}
