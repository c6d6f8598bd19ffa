package policy

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
)

// Suppose returns a tool without asking any upstream. An upstream's, which can also be named as BACKEND/TOOL, then takes any arguments.
func (p *Policy) Suppose(name string) (*Tool, error) {
	if tool := p.tools[name]; tool != nil {
		return tool, nil
	}
	var found []*Tool
	for _, backend := range p.upstreams {
		own, ok := strings.CutPrefix(name, backend.Name+"/")
		if !ok {
			own, ok = strings.CutPrefix(name, backend.Prefix)
			ok = ok && !strings.Contains(own, "/")
		}
		if i := backend.Exposes(own); ok && i >= 0 {
			found = append(found, p.standIn(backend, i, own))
		}
	}
	switch len(found) {
	case 0:
		return nil, intent.Refuse(intent.CodeUnknownTool, "There is no tool %.128q.", name)
	case 1:
		return found[0], nil
	}
	return nil, errors.New("several upstreams could have this tool; name it as BACKEND/TOOL")
}

// standIn cannot fail, since Compile has tried each rule in the same way.
func (p *Policy) standIn(backend *Backend, rule int, own string) *Tool {
	c := compiler{cfg: p.cfg, problems: new([]error), offered: takesAnything}
	return c.at("backends", backend.Name, "expose", strconv.Itoa(rule)).exposed(backend, backend.Expose[rule], own, catalog.SafeName(backend.Prefix, own))
}

// Rules says where each rule of a configuration's own policy is written.
func (p *Policy) Rules() (places []string) {
	tools := slices.Clone(p.sorted)
	for _, backend := range p.upstreams {
		for i, rule := range backend.Expose {
			tools = append(tools, p.standIn(backend, i, string(rule.Match)))
		}
	}
	for _, tool := range tools {
		for _, r := range tool.rules {
			places = append(places, r.place)
		}
	}
	return places
}

// Reaches returns the one of [Policy.Rules] that a call matches, or "".
func (t *Tool) Reaches(call intent.Call, now time.Time) string {
	if r, _ := t.match(call, now); r != nil {
		return r.place
	}
	return ""
}

// Reads lists the parts of a variable, such as preview or now, on which the verdict on a call can depend.
func (t *Tool) Reads(variable string) []expr.Path {
	paths := t.panel.paths()
	for _, r := range t.rules {
		paths = slices.Concat(paths, r.when.Paths(), r.panel.paths())
	}
	for _, b := range t.budgets {
		paths = slices.Concat(paths, b.sum.Paths(), b.by.Paths())
	}
	return slices.DeleteFunc(paths, func(path expr.Path) bool { return path[0] != variable })
}

func (p panel) paths() (paths []expr.Path) {
	templates := slices.Concat(p.roles.computed, p.anyOf.computed, p.seats.computed)
	for _, e := range p.escalations {
		templates = append(templates, e.anyOf.computed...)
	}
	for _, template := range templates {
		paths = append(paths, template.Paths()...)
	}
	for _, exclude := range p.exclude {
		paths = append(paths, exclude.Paths()...)
	}
	return paths
}

// Lacks returns the fields that the verdict can depend on, and that a preview from another configuration does not have.
// reads is what Reads gives for the preview.
func (t *Tool) Lacks(reads []expr.Path, preview jsontext.Value) (missing []string) {
	lacks := func(path string) []string {
		set, _ := fields.Parse([]string{path}) // What is no field is not missing.
		return set.Missing(preview)
	}
	switch {
	case len(reads) == 0:
		return nil
	case preview == nil:
		return []string{"preview"}
	case lacks(absentKey) == nil:
		return nil // There was no target, and so no field.
	}
	for _, read := range reads {
		wanted := slices.DeleteFunc(slices.Clone(t.Spec.Preview.Fields), func(field string) bool { return !expr.Path(strings.Split(field, ".")).Within(read[1:]) })
		// Had the target been absent, or the preview an error, the stored one would say so.
		if field := strings.Join(read[1:], "."); field != absentKey && (field != "error" || !t.Spec.Preview.BindError) {
			wanted = append(wanted, field)
		}
		for _, field := range wanted {
			for _, name := range lacks(field) {
				missing = append(missing, "preview."+name)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}
