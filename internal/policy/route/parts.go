package route

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

func (t *Template) parseParts(op config.Operation, env *expr.Env) (err error) {
	if op.Body != nil && t.Method == http.MethodGet {
		return &Error{[]string{"body"}, errors.New("a GET has no body; use query")}
	}
	if t.parameters, err = t.parseNode(op.Query, env, "query"); err != nil {
		return err
	}
	if t.body, err = t.parseNode(op.Body, env, "body"); err != nil {
		return err
	}
	if t.headers, err = t.parseNode(op.Headers, env, "headers"); err != nil || t.headers == nil {
		return err
	}
	if t.headers.expression != nil {
		return &Error{t.headers.at, errors.New("would let a call choose the names of headers; name each one")}
	}
	for i, header := range t.headers.children {
		if slices.ContainsFunc(t.headers.children[:i], func(other *node) bool { return strings.EqualFold(other.key(), header.key()) }) {
			return &Error{header.at, errors.New("is there twice; keep one")}
		}
		if header.expression == nil {
			if text, ok := scalar(header.constant); !ok || !fitsHeader(text) {
				return &Error{header.at, errUnfitForHeader}
			}
		}
	}
	return nil
}

// HeaderNames lists the headers that a request may have.
func (t *Template) HeaderNames() (names []string) {
	if t.headers != nil {
		for _, header := range t.headers.children {
			names = append(names, header.key())
		}
	}
	return names
}

var errUnfitForHeader = errors.New("must be a string, number or boolean, without line breaks, control characters or outer spaces")

// fitsHeader also refuses the spaces that would be trimmed on the way.
func fitsHeader(text string) bool {
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func (t *Template) buildHeaders(scope expr.Scope) (map[string]string, error) {
	if t.headers == nil {
		return nil, nil
	}
	headers := map[string]string{}
	for _, header := range t.headers.children {
		value, err := header.render(scope)
		if err != nil {
			return nil, err
		}
		if text, ok := scalar(value); ok && fitsHeader(text) {
			headers[header.key()] = text
		} else if value != nil {
			return nil, fmt.Errorf("the value for header %s %w", header.key(), errUnfitForHeader)
		}
	}
	return headers, nil
}

func (t *Template) buildQuery(f *form, query string, scope expr.Scope) (string, error) {
	if t.parameters == nil {
		return query, nil
	}
	parameters, err := t.parameters.render(scope)
	if err != nil || parameters == nil {
		return query, err
	}
	return f.extendWith(query, parameters)
}

// Reads reports whether the request is made from any of this part of a variable.
func (t *Template) Reads(part ...string) bool {
	return t.takesAll(part) || slices.ContainsFunc(t.reads, func(read expr.Path) bool { return read.Within(part) })
}

func (t *Template) takesAll(part expr.Path) bool { return slices.ContainsFunc(t.reads, part.Within) }

// leaves reports whether an argument has to be sent, and the template has no place for it.
func (t *Template) leaves(name string) bool {
	if !t.rest.Send || slices.Contains(t.rest.Except, name) {
		return false
	}
	if t.body != nil {
		return !t.Reads("args", name)
	}
	return !t.takesAll(expr.Path{"args", name})
}

// Ignores lists the declared arguments, and fields of them, that have no bearing on a call's request.
func (t *Template) Ignores(args arguments.Shape) []string {
	if t.body == nil {
		return nil
	}
	args.Fields = maps.Clone(args.Fields)
	for _, name := range t.rest.Except {
		delete(args.Fields, name)
	}
	return t.ignores(args, expr.Path{"args"})
}

func (t *Template) ignores(shape arguments.Shape, at expr.Path) (ignored []string) {
	for _, name := range slices.Sorted(maps.Keys(shape.Fields)) {
		switch field, part := shape.Fields[name], slices.Concat(at, expr.Path{name}); {
		case t.takesAll(part):
		case t.Reads(part...) && field.Fields != nil:
			ignored = append(ignored, t.ignores(field, part)...)
		case t.Reads(part...):
			ignored = append(ignored, "undeclared fields of "+strings.Join(part, "."))
		default:
			ignored = append(ignored, strings.Join(part, "."))
		}
	}
	return ignored
}

var (
	graphQLPath     = regexp.MustCompile(`(?i)/graphql(\.\w+|/v\d+)?/?$`)
	graphQLDocument = regexp.MustCompile(`(?s)^(\s|#[^\n]*\n)*((query|mutation|fragment)\b.*\{|\{\s*\w)`)
)

// GraphQL reports whether the address or the body is GraphQL's, whose failures come with status 200.
func (t *Template) GraphQL(baseURL string) bool {
	return graphQLPath.MatchString(baseURL+t.path) || t.body != nil && slices.ContainsFunc(t.body.children, func(n *node) bool {
		document, _ := scalar(n.constant)
		return n.key() == "query" && graphQLDocument.MatchString(document)
	})
}
