package route

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/policy/expr"
)

// marker is the only key of an object that stands for an expression. Every string is a constant.
const marker = "$"

// A node is part of a query, headers or body: a constant, an expression, or an object or array of nodes.
type node struct {
	at         []string
	constant   jsontext.Value
	expression *expr.Value
	// kind is '{' or '[' for a node that has children.
	kind     jsontext.Kind
	children []*node
}

func (n *node) key() string { return n.at[len(n.at)-1] }

// An Error is a mistake at one key of an operation.
type Error struct {
	At  []string
	Err error
}

func (e *Error) Error() string { return strings.Join(e.At, ".") + ": " + e.Err.Error() }

// mistaken matches the constants that were probably meant to be something else.
var mistaken = regexp.MustCompile(`\$\{(\w+|file:[^}]+)\}|^(args|caller|intent|principal|preview|job)\.\??\w+$|\{(args|caller|intent|principal|preview|job)\.\??\w+\}`)

// parseNode keeps the order of keys. It returns nil for no source.
func (t *Template) parseNode(source jsontext.Value, env *expr.Env, at ...string) (*node, error) {
	if source == nil {
		return nil, nil
	}
	n := &node{at: at, kind: source.Kind()}
	if n.kind != '{' && n.kind != '[' {
		if text, _ := scalar(source); mistaken.MatchString(text) {
			return nil, &Error{at, errors.New(`would be sent as it is written; write {$: args.NAME} for a value, and keep secrets in the backend's headers. For this very text, join it from parts in CEL`)}
		}
		return &node{at: at, constant: source}, nil
	}
	var marked map[string]jsontext.Value
	if json.Unmarshal(source, &marked) == nil && marked[marker] != nil {
		text, ok := scalar(marked[marker])
		if !ok || len(marked) > 1 {
			return nil, &Error{at, errors.New("is not one expression; write {$: CEL}, in quotes if the CEL has commas, braces or brackets")}
		}
		value, err := env.Value(text, expr.Any)
		if err != nil {
			return nil, &Error{at, err}
		}
		reads := value.Reads()
		if len(reads) == 1 && len(reads[0]) == 2 && text == "args."+reads[0][1] {
			t.Needs = append(t.Needs, reads[0][1])
		}
		t.reads = append(t.reads, reads...)
		return &node{at: at, expression: value}, nil
	}

	d := jsontext.NewDecoder(bytes.NewReader(source))
	_, err := d.ReadToken()
	for i := 0; err == nil && d.PeekKind() != '}' && d.PeekKind() != ']'; i++ {
		key := strconv.Itoa(i)
		if n.kind == '{' {
			if err = json.UnmarshalDecode(d, &key); err != nil {
				break
			}
		}
		var member jsontext.Value
		var child *node
		if member, err = d.ReadValue(); err == nil {
			child, err = t.parseNode(member.Clone(), env, slices.Concat(at, []string{key})...)
			n.children = append(n.children, child)
		}
	}
	return n, err
}

// render returns nil for an optional that has no value, which its parent leaves out.
func (n *node) render(scope expr.Scope) (jsontext.Value, error) {
	if n.constant != nil {
		return n.constant, nil
	}
	if n.expression != nil {
		value, err := n.expression.JSON(scope)
		if err != nil {
			return nil, fmt.Errorf("%s of the request cannot be made from them: %w", strings.Join(n.at, "."), err)
		}
		return value, nil
	}
	var members [][]byte
	for _, child := range n.children {
		value, err := child.render(scope)
		switch {
		case err != nil:
			return nil, err
		case value == nil:
			continue
		case n.kind == '{':
			key, _ := jsontext.AppendQuote(nil, child.key()) // It came from valid JSON.
			value = slices.Concat(key, []byte(":"), value)
		}
		members = append(members, value)
	}
	if n.kind == '{' {
		return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(members, []byte(","))), nil
}
