// Package route turns a tool's request template and a call's arguments into an
// HTTP request. Arguments are placed as data: none can reach another path.
package route

import (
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
)

// A Template is a parsed line such as POST /orders/{order_id}/cancel.
type Template struct {
	Method string
	// Placeholders names the arguments that the path and query take.
	Placeholders []string

	path, query string
	encoding    config.Encoding
}

// A Request is what to send to a backend.
type Request struct {
	Method string
	// Target is an escaped path, and perhaps a query, to add to the backend's base URL.
	Target      string
	ContentType string
	Body        []byte
}

var (
	methods     = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	placeholder = regexp.MustCompile(`\{[^{}]+\}`)
	// literal is what RFC 3986 allows in a path and query, and the brackets of nested parameters.
	literal = regexp.MustCompile(`^/(?:[\w\-.~!$&'()*+,;=:@/?\[\]]|%[[:xdigit:]]{2})*$`)
)

// Parse reads a template.
func Parse(line string, encoding config.Encoding) (*Template, error) {
	fields := strings.Fields(line)
	if len(fields) != 2 {
		return nil, errors.New("want a method and a path, such as POST /orders/{order_id}/cancel")
	}
	t, target := &Template{Method: strings.ToUpper(fields[0]), encoding: encoding}, fields[1]
	if !slices.Contains(methods, t.Method) {
		return nil, fmt.Errorf("%q is not a method; use one of %s", fields[0], strings.Join(methods, ", "))
	}
	if !literal.MatchString(placeholder.ReplaceAllString(target, "x")) {
		return nil, fmt.Errorf("%q is not a path; start with /, close every {name}, and percent-encode other characters", target)
	}
	t.path, t.query, _ = strings.Cut(target, "?")
	if climbs(t.path) {
		return nil, errors.New("the path has a . or .. segment; write it out from base_url")
	}
	for _, match := range placeholder.FindAllString(target, -1) {
		t.Placeholders = append(t.Placeholders, match[1:len(match)-1])
	}
	return t, nil
}

// Build places canonical arguments. Those that no placeholder takes go in the
// body, or in the query for GET and DELETE.
func (t *Template) Build(arguments jsontext.Value) (*Request, error) {
	var args map[string]jsontext.Value
	if err := json.Unmarshal(arguments, &args); err != nil {
		return nil, err
	}
	path, err := fill(t.path, args, pathSegment)
	if err != nil {
		return nil, err
	}
	query, err := fill(t.query, args, func(text string) (string, error) { return url.QueryEscape(text), nil })
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(args, func(name string, _ jsontext.Value) bool { return slices.Contains(t.Placeholders, name) })

	request := &Request{Method: t.Method, Target: path}
	switch {
	case t.Method == http.MethodGet || t.Method == http.MethodDelete:
		query, err = extendQuery(query, args)
	case t.encoding == config.Form:
		var form string
		form, err = extendQuery("", args)
		request.ContentType, request.Body = "application/x-www-form-urlencoded", []byte(form)
	default:
		request.ContentType = "application/json"
		request.Body, err = json.Marshal(args, json.Deterministic(true))
	}
	if query != "" {
		request.Target += "?" + query
	}
	return request, err
}

func fill(template string, args map[string]jsontext.Value, escape func(string) (string, error)) (filled string, err error) {
	filled = placeholder.ReplaceAllStringFunc(template, func(match string) string {
		name := match[1 : len(match)-1]
		text, ok := scalar(args[name])
		if !ok {
			err = fmt.Errorf("argument %s must be a string, number or boolean", name)
			return ""
		}
		escaped, escapeErr := escape(text)
		if escapeErr != nil {
			err = fmt.Errorf("argument %s %w", name, escapeErr)
		}
		return escaped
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
