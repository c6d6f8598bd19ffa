package openapi

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A mapping keeps its keys in the order in which they were set.
type mapping struct{ *yaml.Node }

func newMapping() mapping { return mapping{&yaml.Node{Kind: yaml.MappingNode}} }

// set does nothing with a nil value.
func (m mapping) set(key string, value *yaml.Node) mapping {
	if value != nil {
		m.Content = append(m.Content, text(key), value)
	}
	return m
}

func (m mapping) setText(key, value string) mapping {
	if value == "" {
		return m
	}
	return m.set(key, text(value))
}

func (m mapping) get(key string) *yaml.Node {
	for i := 0; i < len(m.Content); i += 2 {
		if m.Content[i].Value == key {
			return m.Content[i+1]
		}
	}
	return nil
}

// orNil leaves an empty mapping out.
func (m mapping) orNil() *yaml.Node {
	if len(m.Content) == 0 {
		return nil
	}
	return m.Node
}

// needsQuotes matches what the encoder would spread over lines, or leave to be read as a merge or a huge number.
var needsQuotes = regexp.MustCompile(`^<<$|^-?\d[\d.eE+-]*$|[\n\r\x{85}\x{2028}\x{2029}]`)

func text(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if needsQuotes.MatchString(value) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func bare(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// scalar is nil for anything else, and for a number that may have been rounded on its way here.
func scalar(value any) *yaml.Node {
	switch value := value.(type) {
	case nil:
		return bare("null")
	case string:
		return text(value)
	case bool:
		return bare(strconv.FormatBool(value))
	case int:
		return scalar(float64(value))
	case float64:
		if math.Abs(value) < 1<<53 {
			return bare(strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	return nil
}

func number[N float64 | uint64](value *N) *yaml.Node {
	if value == nil {
		return nil
	}
	return scalar(float64(*value))
}

// list is nil without items.
func list(items ...*yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

func texts(values ...string) *yaml.Node {
	var items []*yaml.Node
	for _, value := range values {
		items = append(items, text(value))
	}
	return list(items...)
}

// fold puts lists of scalars, and whatever is short, on one line. It returns about how wide that line would be.
func fold(n *yaml.Node) (width int) {
	const widest = 100
	flat := n.Kind == yaml.SequenceNode
	for _, child := range n.Content {
		width += fold(child) + len(", ")
		flat = flat && child.Kind == yaml.ScalarNode
	}
	if n.Kind != yaml.ScalarNode && (flat || width <= widest) {
		n.Style = yaml.FlowStyle
	}
	return width + len(n.Value)
}

// entry writes one of the things in a top-level section, under its comments.
func entry(name string, value mapping, comments []string) (string, error) {
	fold(value.Node)
	value.Style = 0
	// People add keys to these.
	for _, key := range []string{"http", "preview", "reconcile"} {
		if block := value.get(key); block != nil {
			block.Style = 0
		}
	}
	var out strings.Builder
	for _, comment := range comments {
		out.WriteString("# " + line(comment) + "\n")
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(newMapping().set(name, value.Node).Node); err != nil {
		return "", err
	}
	err := encoder.Close()
	return "  " + strings.ReplaceAll(strings.TrimSuffix(out.String(), "\n"), "\n", "\n  ") + "\n", err
}
