package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/config"
)

// A place is where in a request an argument goes.
type place string

const (
	inPath   place = openapi3.ParameterInPath
	inQuery  place = openapi3.ParameterInQuery
	inHeader place = openapi3.ParameterInHeader
	inBody   place = "body"
	// asBody is the place of an argument that is the whole body.
	asBody  place = "request"
	nowhere place = ""
)

// An argument is one of a tool's.
type argument struct {
	// name is the agent's word for it, and key the API's.
	name, key   string
	in          place
	required    bool
	description string
	schema      *openapi3.SchemaRef
	// style is empty where nodgate's default is right.
	style string
}

func (a *argument) expression() *yaml.Node {
	if a.required {
		return newMapping().setText("$", "args."+a.name).Node
	}
	return newMapping().setText("$", "args.?"+a.name).Node
}

// A request is an operation's, taken apart into arguments.
type request struct {
	*Operation
	*converter
	args []*argument
	// encoding and contentType are empty for plain JSON.
	encoding    config.Encoding
	contentType string
	// open is set if the body takes keys that it does not name.
	open bool
	// omitted says which optional parameters cannot be sent, and why.
	omitted []string
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

func (c *converter) request(o *Operation) (*request, error) {
	if err := unread(o.item.Extensions); err != nil {
		return nil, err
	}
	if !slices.Contains(methodOrder, o.Method) {
		return nil, fmt.Errorf("nodgate does not send %s requests", o.Method)
	}
	if at := c.serverOf(o); at != c.server {
		return nil, fmt.Errorf("is served from %s; import it apart from the others, under another --name", at)
	}
	r, parameters := &request{Operation: o, converter: c}, o.parameters()
	for _, match := range placeholder.FindAllString(o.Path, -1) {
		key := match[1 : len(match)-1]
		p := openapi3.NewPathParameter(key).WithSchema(openapi3.NewStringSchema())
		if i := slices.IndexFunc(parameters, func(p *openapi3.Parameter) bool { return place(p.In) == inPath && p.Name == key }); i >= 0 {
			p = parameters[i]
		}
		if err := r.addSimple(p); err != nil {
			return nil, fmt.Errorf("its parameter %s %w", key, err)
		}
	}
	for _, p := range parameters {
		if err := unread(p.Extensions); err != nil {
			return nil, err
		}
		if err := r.addParameter(p); err != nil && p.Required {
			return nil, fmt.Errorf("its parameter %s %w", p.Name, err)
		} else if err != nil {
			r.omitted = append(r.omitted, fmt.Sprintf("its optional parameter %s %v", p.Name, err))
		}
	}
	if err := r.addBody(); err != nil {
		return nil, err
	}
	r.nameArguments()
	return r, nil
}

func (r *request) addParameter(p *openapi3.Parameter) error {
	switch in := place(p.In); {
	case in == inPath || r.supplies(p):
		return nil
	case r.isCredential(p):
		return errors.New("is a credential, which agents must not hold")
	case in == inQuery:
		return r.addQuery(p)
	case in != inHeader:
		return fmt.Errorf("goes in a %s, which a call cannot set", p.In)
	case config.CheckRequestHeader(&r.backend.http, p.Name) != nil:
		return errors.New("is a header that a call cannot set")
	}
	return r.addSimple(p)
}

// addSimple adds a parameter that is one piece of text, in the path or a header.
func (r *request) addSimple(p *openapi3.Parameter) error {
	a := &argument{key: p.Name, in: place(p.In), required: p.Required || place(p.In) == inPath, description: p.Description, schema: p.Schema}
	switch s := r.flat(p.Schema); {
	case p.Style != "" && p.Style != openapi3.SerializationSimple:
		return fmt.Errorf("has the style %s, which nodgate does not write", p.Style)
	case isObject(s):
		return errors.New("is an object, which does not fit there")
	case isList(s):
		a.schema, a.description = openapi3.NewStringSchema().NewRef(), "Values joined by commas. "+p.Description
	case p.Schema == nil:
		a.schema = openapi3.NewStringSchema().NewRef()
	}
	if r.find(a.in, a.key) == nil {
		r.args = append(r.args, a)
	}
	return nil
}

// queryKey matches a name such as filter[state], which a query can hold as nested keys.
var queryKey = regexp.MustCompile(`^[^\[\]]+(\[[^\[\]]+\])*$`)

func keysIn(name string) []string { return strings.Split(strings.ReplaceAll(name, "]", ""), "[") }

func (r *request) addQuery(p *openapi3.Parameter) (err error) {
	key, bracketed := strings.CutSuffix(p.Name, "[]")
	a := &argument{key: key, in: inQuery, required: p.Required, description: p.Description, schema: p.Schema}
	nests := func(b *argument) bool {
		return b.in == inQuery && (strings.HasPrefix(b.key+"[", key+"[") || strings.HasPrefix(key, b.key+"["))
	}
	switch s := r.flat(p.Schema); {
	case !queryKey.MatchString(key) || slices.Contains(keysIn(key), "$") || slices.ContainsFunc(r.args, nests):
		return errors.New("has a name that a query cannot hold")
	case p.Content.Get("application/json") != nil:
		a.schema, a.style = p.Content.Get("application/json").Schema, "json"
	case bracketed:
		if a.style = "brackets"; !isList(s) {
			a.schema = (&openapi3.Schema{Type: &openapi3.Types{"array"}, Items: p.Schema}).NewRef()
		}
	case isObject(s) && p.Style != openapi3.SerializationDeepObject:
		return r.addExploded(p, s)
	default:
		a.style, err = r.listStyle(p.Schema, p.Style, p.Explode, p.Extensions, "repeat")
	}
	if err == nil {
		r.args = append(r.args, a)
	}
	return err
}

// addExploded adds an object whose properties are each a parameter.
func (r *request) addExploded(p *openapi3.Parameter, s *openapi3.Schema) (err error) {
	if len(s.Properties) == 0 || p.Explode != nil && !*p.Explode {
		return errors.New("is an object in a style that nodgate does not write")
	}
	for _, name := range requiredFirst(s.Properties, s.Required) {
		err = cmp.Or(err, r.addQuery(&openapi3.Parameter{
			Name: name, Schema: s.Properties[name], Required: p.Required && slices.Contains(s.Required, name), Explode: new(!isObject(r.flat(s.Properties[name]))),
		}))
	}
	return err
}

// listStyle returns nodgate's name for how a value's lists are written, unless it has none or that is the usual way.
func (r *request) listStyle(schema *openapi3.SchemaRef, style string, explode *bool, extensions object, usual string) (string, error) {
	if !r.has(schema, func(_ string, s *openapi3.Schema) bool { return isList(s) }) {
		return "", nil
	}
	style = cmp.Or(style, openapi3.SerializationForm)
	if format, ok := extensions[listFormatKey].(string); ok {
		style = format
	} else if style != openapi3.SerializationDeepObject && (explode == nil && style == openapi3.SerializationForm || explode != nil && *explode) {
		style = "multi"
	}
	ours, ok := map[string]string{
		"multi": "repeat", "csv": "comma", "ssv": "space", "pipes": "pipe",
		"form": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe", "deepObject": "indexed",
	}[style]
	if !ok {
		return "", fmt.Errorf("has the style %s, which nodgate does not write", style)
	} else if ours == usual {
		return "", nil
	}
	return ours, nil
}

func (r *request) find(in place, key string) *argument {
	if i := slices.IndexFunc(r.args, func(a *argument) bool { return a.in == in && a.key == key }); i >= 0 {
		return r.args[i]
	}
	return nil
}

// rest is where nodgate puts the arguments that no template places.
func (r *request) rest() place {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodDelete:
		return inBody
	case slices.ContainsFunc(r.args, func(a *argument) bool { return a.in == inBody || a.in == asBody }):
		return nowhere
	}
	return inQuery
}

// implicit reports whether an argument reaches its place without a template.
func (r *request) implicit(a *argument) bool { return a.in == r.rest() && a.name == a.key }

// nameArguments lets the arguments that need no template keep their names, and gives the others ones that CEL can spell.
func (r *request) nameArguments() {
	taken := map[string]bool{}
	for _, a := range r.args {
		if a.in == inBody && r.rest() == inBody || a.in == r.rest() && plainName.MatchString(a.key) {
			a.name, taken[strings.ToLower(a.key)] = a.key, true
		}
	}
	for _, a := range r.args {
		if a.name != "" {
			continue
		}
		if a.name = a.key; !spellable(a.name) {
			a.name = snake(a.key)
		}
		for !spellable(a.name) || taken[strings.ToLower(a.name)] {
			a.name = string(a.in) + "_" + a.name
		}
		taken[strings.ToLower(a.name)] = true
	}
}

// line is the value of a request key, with the method given.
func (r *request) line(method string) string {
	path, _, _ := strings.Cut(r.Path, "#") // Authors tell two operations on one path apart by a fragment.
	return method + " " + placeholder.ReplaceAllStringFunc(path, func(match string) string {
		return "{" + r.find(inPath, match[1:len(match)-1]).name + "}"
	})
}

// placeAll writes the keys that put arguments where they go.
func placeAll(out mapping, args []*argument, implicit func(*argument) bool, accept string) {
	styles, query, headers, body := map[string]string{}, newMapping(), newMapping().setText("Accept", accept), newMapping()
	for _, a := range args {
		if a.style != "" {
			styles[keysIn(a.key)[0]] = a.style
		}
		switch {
		case implicit(a):
		case a.in == inQuery:
			nest(query, keysIn(a.key), a.expression())
		case a.in == inHeader:
			headers.set(a.key, a.expression())
		case a.in == inBody:
			body.set(a.key, a.expression())
		case a.in == asBody:
			body = mapping{a.expression()}
		}
	}
	sorted := newMapping()
	for _, key := range slices.Sorted(maps.Keys(styles)) {
		sorted.setText(key, styles[key])
	}
	out.set("styles", sorted.orNil()).set("query", query.orNil()).set("headers", headers.orNil()).set("body", body.orNil())
}

func nest(m mapping, keys []string, value *yaml.Node) {
	for _, key := range keys[:len(keys)-1] {
		if m.get(key) == nil {
			m.set(key, newMapping().Node)
		}
		m = mapping{m.get(key)}
	}
	m.set(keys[len(keys)-1], value)
}
