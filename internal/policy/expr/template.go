package expr

import (
	"errors"
	"fmt"
	"strings"
)

// A Template is text with {expressions} in it. {{ is a brace.
type Template struct{ parts []part }

type part struct {
	text string
	expr *Expr
}

// Template compiles each expression in the text.
func (e *Env) Template(text string) (*Template, error) {
	t := &Template{}
	for {
		literal, rest, found := strings.Cut(text, "{")
		t.parts = append(t.parts, part{text: literal})
		if !found {
			return t, nil
		}
		if after, escaped := strings.CutPrefix(rest, "{"); escaped {
			t.parts, text = append(t.parts, part{text: "{"}), after
			continue
		}
		source, after, closed := strings.Cut(rest, "}")
		if !closed {
			return nil, errors.New("has a { without a }; close it, or write {{ for a brace")
		}
		compiled, err := e.Compile(source, Scalar)
		if err != nil {
			return nil, fmt.Errorf("in {%s}: %w", source, err)
		}
		t.parts, text = append(t.parts, part{expr: compiled}), after
	}
}

// Render fills in the template.
func (t *Template) Render(scope Scope) (string, error) {
	var out strings.Builder
	for _, p := range t.parts {
		out.WriteString(p.text)
		if p.expr != nil {
			text, err := p.expr.Text(scope)
			if err != nil {
				return "", err
			}
			out.WriteString(text)
		}
	}
	return out.String(), nil
}
