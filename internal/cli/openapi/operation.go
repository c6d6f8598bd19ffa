package openapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nodgate/nodgate/internal/config"
)

// An Operation is one method on one path.
type Operation struct {
	// Name is its tool's, and stays the same whichever other operations are picked.
	Name         string
	Method, Path string
	Tags         []string

	spec *openapi3.Operation
	item *openapi3.PathItem
}

// Request is the method and the path.
func (o *Operation) Request() string { return o.Method + " " + o.Path }

// Summary is one short line on what it does.
func (o *Operation) Summary() string {
	return cmp.Or(brief(o.spec.Summary, 120), brief(o.spec.Description, 120), brief(o.Request(), 120))
}

var methodOrder = []string{"GET", "POST", "PUT", "PATCH", "DELETE"}

// operationsOf lists operations by path, with each read before its writes.
func operationsOf(doc *openapi3.T) (all []*Operation) {
	paths, uses := doc.Paths.Map(), map[string]int{}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		item := paths[path]
		if item == nil {
			continue
		}
		specs := item.Operations()
		if unread(item.Extensions) != nil {
			specs["*"] = &openapi3.Operation{}
		}
		for _, method := range slices.SortedFunc(maps.Keys(specs), func(a, b string) int {
			return cmp.Or(slices.Index(methodOrder, a)-slices.Index(methodOrder, b), cmp.Compare(a, b))
		}) {
			o := &Operation{Method: method, Path: path, Tags: specs[method].Tags, spec: specs[method], item: item}
			o.Name = cmp.Or(snake(o.spec.OperationID), snake(o.Request()))
			uses[o.Name]++
			all = append(all, o)
		}
	}
	// Some model APIs take no longer name.
	const longest, hashed = 64, len("_abcdef")
	for _, o := range all {
		if uses[o.Name] > 1 || len(o.Name) > longest || config.IsBuiltIn(o.Name) {
			sum := sha256.Sum256([]byte(o.Request()))
			o.Name = fmt.Sprintf("%.*s_%x", longest-hashed, o.Name, sum[:3])
		}
	}
	return all
}

// parameters lists the path's and then the operation's, which replace those of the same name.
func (o *Operation) parameters() (all []*openapi3.Parameter) {
	for _, ref := range slices.Concat(o.item.Parameters, o.spec.Parameters) {
		if ref == nil || ref.Value == nil {
			continue
		}
		all = slices.DeleteFunc(all, func(p *openapi3.Parameter) bool { return p.In == ref.Value.In && p.Name == ref.Value.Name })
		all = append(all, ref.Value)
	}
	return all
}

// answers returns what a success can hold, by media type.
func (o *Operation) answers() openapi3.Content {
	for _, status := range []string{"200", "201", "2XX"} {
		if response := o.spec.Responses.Value(status); response != nil && response.Value != nil {
			return response.Value.Content
		}
	}
	return nil
}

// A Selection picks the operations that match any of Only or Tags, or all if both are empty, less those that match Except.
// Only and Except hold IDs, tool names or requests such as "DELETE /repos/*", in which * stands for any text.
type Selection struct{ Only, Tags, Except []string }

// Pick refuses a pattern that matches nothing, since a mistyped one could let through what it was meant to hold back.
func (d *Description) Pick(s Selection) ([]*Operation, error) {
	names := func(o *Operation) []string { return []string{o.spec.OperationID, o.Name, o.Request(), o.Path} }
	only, onlyErr := d.matching(s.Only, "operation", names)
	tagged, tagErr := d.matching(s.Tags, "tag", func(o *Operation) []string { return o.Tags })
	except, exceptErr := d.matching(s.Except, "operation", names)
	return slices.DeleteFunc(slices.Clone(d.operations), func(o *Operation) bool {
		return except[o] || len(s.Only)+len(s.Tags) > 0 && !only[o] && !tagged[o]
	}), cmp.Or(onlyErr, tagErr, exceptErr)
}

func (d *Description) matching(patterns []string, kind string, names func(*Operation) []string) (map[*Operation]bool, error) {
	found := map[*Operation]bool{}
	for _, written := range patterns {
		pattern, used := config.Pattern(strings.ToLower(strings.TrimSpace(written))), false
		for _, o := range d.operations {
			if slices.ContainsFunc(names(o), func(name string) bool { return name != "" && pattern.Matches(strings.ToLower(name)) }) {
				found[o], used = true, true
			}
		}
		if !used {
			return nil, fmt.Errorf("no %s matches %q; see them all with --list", kind, written)
		}
	}
	return found, nil
}
