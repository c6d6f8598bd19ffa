package openapi

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/nodgate/nodgate/internal/config"
)

const mostFields = 12

var (
	// telling names the fields that say what a target is, and which version of it.
	telling = strings.Fields(`id number name full_name display_name title login username slug tag_name path ref
		state status sha version revision etag amount currency enabled active archived protected merged private`)
	// pointers names the objects whose sha or id says where a branch or the like stands.
	pointers = []string{"head", "commit", "object"}
	// harmless matches the fields of free text that are settings. Other such text may be long, personal or secret.
	harmless = regexp.MustCompile(`^(description|summary|visibility|permission|role|\w+_branch)$`)
	// unfit matches the numbers and choices that change by themselves, or are personal.
	unfit = regexp.MustCompile(`(^|_)(at|time|timestamp|date|updated|modified|last|next|count|total|size|balance|` +
		`value|exp|age|birth|gender|political|salary|latitude|longitude)(_|$)`)
	// paging names the fields of an object that only wraps a list.
	paging = strings.Fields("has_more total_count total count next next_page next_cursor next_page_token next_link")
)

// addLookups gives a write a preview, and a delete a way to settle, from the GET on its path.
func (r *request) addLookups(tool mapping) {
	if r.item.Get == nil {
		return
	}
	get, err := r.request(&Operation{Method: http.MethodGet, Path: r.Path, spec: r.item.Get, item: r.item})
	if err != nil {
		return
	}
	args, ok := r.passTo(get)
	mediaType := bestOf(get.answers())
	media := get.answers()[mediaType]
	if !ok || media == nil || encodingOf(mediaType) != config.JSON {
		return
	}
	target, prefix := r.flat(media.Schema), ""
	listed := isList(target) || slices.ContainsFunc(slices.Collect(maps.Keys(target.Properties)), func(name string) bool {
		return slices.Contains(paging, snake(name)) && target.Properties["id"] == nil
	})
	if listed && r.Method == http.MethodPost {
		return // The others in a collection say nothing about a new one, and any addition would void the approval.
	}
	if isList(target) {
		target, prefix = r.flat(target.Items), "result."
	}
	fields, optional := r.stableFields(target, prefix)
	if fields == nil {
		return
	}
	lookup := func() mapping {
		m := newMapping().setText("request", r.line(http.MethodGet))
		placeAll(m, args, func(*argument) bool { return false }, "")
		return m
	}
	preview := lookup()
	if r.Method == http.MethodPut || r.Method == http.MethodPost {
		preview.set("absent", bare("404"))
	}
	tool.set("preview", preview.set("fields", texts(fields...)).set("optional", texts(optional...)).Node)
	// The preview has found the target, so a 404 later means that it is gone, and not that it is hidden.
	if r.Method == http.MethodDelete && !listed {
		tool.set("reconcile", lookup().set("absent", bare("404")).setText("succeeded", "status == 404").Node)
	}
}

// passTo returns the write's arguments that the GET takes too. ok is false if the GET cannot be made to look at the same target.
func (r *request) passTo(get *request) (args []*argument, ok bool) {
	for _, wanted := range get.args {
		given := r.find(wanted.in, wanted.key)
		if given == nil && wanted.in == inQuery && wanted.key == "ref" {
			given = r.find(inBody, "branch") // Git hosts write to a branch, and read at a ref.
		}
		switch {
		case wanted.in == inPath || given == nil && !wanted.required:
		case given == nil || !spellable(given.name) || wanted.required && !given.required:
			return nil, false
		default:
			passed := *wanted
			passed.name, passed.required = given.name, given.required
			args = append(args, &passed)
		}
	}
	return args, true
}

// stableFields picks what identifies the target, and what the write would replace. The agent sees these too.
func (r *request) stableFields(target *openapi3.Schema, prefix string) (fields, optional []string) {
	properties := r.properties(target)
	add := func(path string, ref *openapi3.SchemaRef, required bool) {
		nested := func(_ string, s *openapi3.Schema) bool {
			return isList(s) || isObject(s) || unread(s.Extensions) != nil
		}
		if ref == nil || len(fields) == mostFields || slices.Contains(fields, prefix+path) || r.has(ref, nested) || isSecret(path, r.flat(ref)) {
			return
		}
		if fields = append(fields, prefix+path); !required {
			optional = append(optional, prefix+path)
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(properties)), func(name string) bool { return !identifier.MatchString(name) })
	for _, wanted := range telling {
		for _, name := range names {
			// A number that is text may be a card's or a phone's.
			if snake(name) == wanted && (wanted != "number" || r.flat(properties[name]).Type.Includes("integer")) {
				add(name, properties[name], slices.Contains(target.Required, name))
			}
		}
	}
	for _, name := range pointers {
		for _, key := range []string{"sha", "id"} {
			add(name+"."+key, r.flat(properties[name]).Properties[key], false)
		}
	}
	for _, name := range names {
		s := r.flat(properties[name])
		free := s.Type.Permits("string") && s.Enum == nil
		if a := r.find(inBody, name); a != nil && !r.isSensitive(a) && !unfit.MatchString(snake(name)) && (!free || harmless.MatchString(snake(name))) {
			add(name, properties[name], slices.Contains(target.Required, name))
		}
	}
	return fields, optional
}
