package openapi

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nodgate/nodgate/internal/config"
)

// tool returns the request's entry under tools, and the comments that go above it.
func (r *request) tool() (tool mapping, comments []string, err error) {
	input, cut, err := r.input()
	if err != nil {
		return tool, nil, err
	}
	tool = newMapping().setText("description", r.description()).setText("backend", r.name).setText("request", r.line(r.Method)).
		setText("encoding", string(r.encoding)).setText("content_type", unexpanded(r.contentType))
	placeAll(tool, r.args, r.implicit, r.accept())
	tool.set("input", input.orNil())
	for _, why := range r.omitted {
		comments = append(comments, "Not offered: "+why+".")
	}
	if cut {
		comments = append(comments, "The input's deepest objects are left open. Approvers see them whole, and the API checks them.")
	}
	if !r.gated() {
		return tool.set("roles", r.role("Read")).setText("approval", "none"), comments, nil
	}
	if r.spec.Responses.Value("202") != nil {
		comments = append(comments, "The API may only accept this call. Add poll to follow it to its end.")
	}
	var sensitive []string
	for _, a := range r.args {
		if r.isSensitive(a) {
			sensitive = append(sensitive, unexpanded(a.name))
		}
	}
	tool.setText("summary", r.summary()).set("sensitive", texts(sensitive...))
	r.addLookups(tool)
	return tool.set("roles", r.role("Write")).set("approval", newMapping().set("roles", r.role("Approve")).Node), comments, nil
}

func (r *request) gated() bool { return r.Method != http.MethodGet }

func (r *request) description() string {
	description, more := r.Summary(), brief(r.spec.Description, 300)
	if strings.HasPrefix(more, strings.TrimRight(description, ".…")) {
		description = more
	} else if more != "" {
		description = strings.TrimSuffix(description, ".") + ". " + more
	}
	if r.spec.Deprecated {
		return "Deprecated. " + description
	}
	return description
}

// summary names the target by the arguments in the path.
func (r *request) summary() string {
	summary := strings.ReplaceAll(strings.TrimSuffix(r.Summary(), "."), "{", "{{")
	var target []string
	for _, a := range r.args {
		if a.in == inPath {
			target = append(target, a.name+" {args."+a.name+"}")
		}
	}
	if target == nil {
		return summary
	}
	return summary + " (" + strings.Join(target, ", ") + ")"
}

// accept is empty unless the operation cannot answer in JSON, which nodgate asks for.
func (r *request) accept() string {
	if best := bestOf(r.answers()); best != "" && encodingOf(best) != config.JSON {
		return line(strings.Join(slices.Sorted(maps.Keys(r.answers())), ", "))
	}
	return ""
}

// input is empty for a tool without arguments. cut says that it leaves some objects open.
func (r *request) input() (input mapping, cut bool, err error) {
	if len(r.args) == 0 {
		return newMapping(), false, nil
	}
	for depth := deepest; ; depth-- {
		w, properties := &schemaWriter{flattener: r.flattener, depth: depth}, newMapping()
		var required []string
		for _, a := range r.args {
			properties.set(a.name, w.write(a.schema, a.description, 0))
			if a.required {
				required = append(required, a.name)
			}
		}
		if w.overflowed() {
			continue
		}
		input = newMapping().setText("type", "object").set("required", texts(required...)).set("properties", properties.Node)
		if r.open {
			input.set("additionalProperties", bare("true"))
		}
		return input, w.cut, w.err
	}
}

var secretName = regexp.MustCompile(`(^|_)(password|passwd|passphrase|secret|token|credentials?|authorization|apikey|(api|private|secret|access)_key|encrypted_value|cvc|cvv|pin|ssn|iban|(card|account|id)_number)$`)

// isSecret goes by a name too, since few descriptions mark their secrets.
func isSecret(name string, s *openapi3.Schema) bool {
	return s.WriteOnly || s.Format == "password" || !s.Type.Is("boolean") && secretName.MatchString(snake(name))
}

func (r *request) isSensitive(a *argument) bool {
	return r.has(a.schema, func(name string, s *openapi3.Schema) bool { return isSecret(cmp.Or(name, a.key), s) })
}
