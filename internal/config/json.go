package config

import (
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// appendJSON writes a node as JSON, with its keys in order and its numbers as written.
func (d *decoder) appendJSON(out []byte, n *node, at keyPath) []byte {
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		return append(d.appendMembers(append(out, '{'), n, at), '}')
	case n.Kind == yaml.SequenceNode:
		return append(d.appendMembers(append(out, '['), n, at), ']')
	case n.null():
		return append(out, "null"...)
	case tag == "!!bool":
		value, err := strconv.ParseBool(n.Value)
		if err != nil {
			d.fail(at, "%.60q is not a boolean; write true or false", n.Value)
		}
		return strconv.AppendBool(out, value)
	case tag == "!!int" || tag == "!!float":
		// YAML would read the postcode 01234 as the octal number 668.
		if !jsonNumber.MatchString(n.Value) {
			d.fail(at, "%.60q is not a JSON number; write it in plain decimal, such as 1000 or 0.5, or quote it if it is text", n.Value)
			return append(out, '0')
		}
		return append(out, n.Value...)
	case n.Style == 0 && jsonNumber.MatchString(n.Value):
		// The parser takes a number beyond float64 for text.
		return append(out, n.Value...)
	default:
		return appendString(out, n.Value)
	}
}

func (d *decoder) appendMembers(out []byte, n *node, at keyPath) []byte {
	for i, key := range n.keys {
		if i > 0 {
			out = append(out, ',')
		}
		if n.Kind == yaml.MappingNode {
			out = append(appendString(out, key), ':')
		}
		out = d.appendJSON(out, n.children[key], at.to(key))
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // The YAML parser has refused what is not UTF-8.
	return out
}
