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
func (e *Env) Template(text string) (*Template, error) { return e.TemplateOf(text, Scalar) }

// TemplateOf is Template for expressions of another type.
func (e *Env) TemplateOf(text string, want Want) (*Template, error) {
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
		compiled, err := e.Compile(source, want)
		if err != nil {
			return nil, fmt.Errorf("in {%s}: %w", source, err)
		}
		t.parts, text = append(t.parts, part{expr: compiled}), after
	}
}

// Each fills in the template once for each item of the lists that its expressions give.
func (t *Template) Each(scope Scope, most int) ([]string, error) {
	texts := []string{""}
	for _, p := range t.parts {
		values := []string{p.text}
		if p.expr != nil {
			var err error
			if values, err = p.expr.Texts(scope); err != nil {
				return nil, err
			}
		}
		if len(texts)*len(values) > most {
			return nil, fmt.Errorf("it gives more than %d values", most)
		}
		var longer []string
		for _, start := range texts {
			for _, value := range values {
				longer = append(longer, start+value)
			}
		}
		texts = longer
	}
	return texts, nil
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
