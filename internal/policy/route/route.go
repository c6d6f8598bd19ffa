// Package route turns a tool's request template and a call's arguments into an
// HTTP request. Arguments are placed as data: none can reach another path.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// A Template is a parsed line such as POST /orders/{order_id}/cancel, with any
// query, headers and body. A placeholder is an argument's name, or an expression such as {intent.id}.
type Template struct {
	Method string
	// Placeholders names the arguments that the path and query take.
	Placeholders []string
	// Needs names the arguments that the query, headers and body cannot do without.
	Needs []string

	path, query string
	expressions map[string]*expr.Value
	// parameters, headers and body are nil where the configuration has none.
	parameters, headers, body *node
	// reads lists each part of a variable that the request is made from.
	reads    []expr.Path
	encoding config.Encoding
	// contentType is empty for the encoding's own.
	contentType string
	styles      map[string]style
	rest        Rest
}

// Rest says what becomes of the arguments that a template does not place. A
// call without a body of its own sends them as its body, or in its query for
// GET and DELETE. A look-up does not send them.
type Rest struct {
	Send   bool
	Except []string
}

// A Request is what to send to a backend.
type Request struct {
	Method string
	// Target is an escaped path, and perhaps a query, to add to the backend's base URL.
	Target      string
	Header      map[string]string
	ContentType string
	Body        []byte
	// Repeats is set if the query has a list for which the tool names no style.
	Repeats bool
}

var (
	methods     = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	placeholder = regexp.MustCompile(`\{[^{}]+\}`)
	// literal is what RFC 3986 allows in a path and query, and the brackets of nested parameters.
	literal = regexp.MustCompile(`^/(?:[\w\-.~!$&'()*+,;=:@/?\[\]]|%[[:xdigit:]]{2})*$`)
)

// Parse reads a template. An error in its query, headers or body is an *Error.
func Parse(op config.Operation, env *expr.Env, rest Rest) (*Template, error) {
	method, target, ok := strings.Cut(strings.TrimSpace(op.Request), " ")
	if target = strings.TrimSpace(target); !ok {
		return nil, errors.New("want a method and a path, such as POST /orders/{order_id}/cancel")
	}
	t := &Template{Method: strings.ToUpper(method), expressions: map[string]*expr.Value{}, encoding: op.Encoding, contentType: op.ContentType, rest: rest}
	if !slices.Contains(methods, t.Method) {
		return nil, fmt.Errorf("%q is not a method; use one of %s", method, strings.Join(methods, ", "))
	}
	if !literal.MatchString(placeholder.ReplaceAllString(target, "x")) {
		return nil, fmt.Errorf("%q is not a path; start with /, close every {name}, and percent-encode other characters", target)
	}
	// A ? within braces belongs to an expression, and does not begin the query.
	path, _, _ := strings.Cut(placeholder.ReplaceAllStringFunc(target, func(p string) string { return strings.Repeat("x", len(p)) }), "?")
	t.path, t.query = target[:len(path)], strings.TrimPrefix(target[len(path):], "?")
	if climbs(t.path) {
		return nil, errors.New("the path has a . or .. segment; write it out from base_url")
	}
	for _, match := range placeholder.FindAllString(target, -1) {
		name := match[1 : len(match)-1]
		if variable, _, dotted := strings.Cut(name, "."); !dotted || !env.Declares(variable) {
			t.Placeholders, t.reads = append(t.Placeholders, name), append(t.reads, expr.Path{"args", name})
			continue
		}
		var err error
		if t.expressions[name], err = env.Value(name, expr.Scalar); err != nil {
			return nil, fmt.Errorf("in %s: %w", match, err)
		}
		t.reads = append(t.reads, t.expressions[name].Reads()...)
	}
	var err error
	if t.styles, err = parseStyles(op.Styles); err == nil {
		err = t.parseParts(op, env)
	}
	return t, cmp.Or(err, t.checkEncoding())
}

// Build places the scope's values, among which args are canonical arguments.
func (t *Template) Build(scope expr.Scope) (*Request, error) {
	var args map[string]jsontext.Value
	if raw := scope["args"]; raw != nil {
		if err := json.Unmarshal(raw, &args); err != nil {
			return nil, err
		}
	}
	value := func(name string) (string, error) {
		given := args[name]
		if expression := t.expressions[name]; expression != nil {
			var err error
			if given, err = expression.JSON(scope); err != nil {
				return "", err
			}
		}
		if text, ok := scalar(given); ok {
			return text, nil
		}
		return "", errors.New("must be a string, number or boolean")
	}
	path, err := fill(t.path, value, pathSegment)
	if err != nil {
		return nil, err
	}
	query, err := fill(t.query, value, func(text string) (string, error) { return url.QueryEscape(text), nil })
	if err != nil {
		return nil, err
	}
	request := &Request{Method: t.Method, Target: path}
	if request.Header, err = t.buildHeaders(scope); err != nil {
		return nil, err
	}
	parameters := t.newForm(repeat)
	if query, err = t.buildQuery(parameters, query, scope); err != nil {
		return nil, err
	}

	maps.DeleteFunc(args, func(name string, _ jsontext.Value) bool { return !t.leaves(name) })
	var body jsontext.Value
	switch {
	case t.body != nil && len(args) > 0:
		// An open schema lets through what no check at start could foresee.
		err = fmt.Errorf("the tool does not send argument %.64q; leave it out", slices.Sorted(maps.Keys(args))[0])
	case t.body != nil:
		body, err = t.body.render(scope)
	case t.Method == http.MethodGet || t.Method == http.MethodDelete:
		query, err = parameters.extend(query, args)
	default:
		body, err = json.Marshal(args, json.Deterministic(true))
	}
	if err != nil {
		return nil, err
	}
	if query != "" {
		request.Target += "?" + query
	}
	request.Repeats = parameters.usedUsual
	return request, t.encode(request, body)
}

func fill(template string, value, escape func(string) (string, error)) (filled string, err error) {
	if !strings.Contains(template, "{") {
		return template, nil
	}
	filled = placeholder.ReplaceAllStringFunc(template, func(match string) string {
		name := match[1 : len(match)-1]
		text, problem := value(name)
		if problem == nil {
			text, problem = escape(text)
		}
		if problem != nil {
			err = fmt.Errorf("argument %s %w", name, problem)
		}
		return text
	})
	return filled, err
}

func pathSegment(text string) (string, error) {
	if text == "" || climbs(text) {
		return "", errors.New(`goes in a URL path, so it cannot be empty or have "." or ".." as a segment`)
	}
	return url.PathEscape(text), nil
}

// climbs also looks behind the separators that some servers decode before they route.
func climbs(path string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }),
		func(segment string) bool { return segment == "." || segment == ".." })
}

func scalar(value jsontext.Value) (text string, ok bool) {
	switch value.Kind() {
	case '"':
		err := json.Unmarshal(value, &text)
		return text, err == nil
	case '0', 't', 'f':
		return string(value), true
	}
	return "", false
}
