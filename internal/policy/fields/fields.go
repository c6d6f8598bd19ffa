// Package fields selects parts of a JSON value by dotted paths, such as
// customer.name. A path passes through arrays to each of their items.
package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Set is some paths, as a tree. A key with no Set under it is selected whole.
type Set map[string]Set

// Parse returns nil for no paths.
func Parse(paths []string) (Set, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	set := Set{}
	for _, path := range paths {
		keys := strings.Split(path, ".")
		if slices.Contains(keys, "") {
			return nil, fmt.Errorf("%q is not a field; write names joined by dots, such as customer.name", path)
		}
		set.add(keys)
	}
	return set, nil
}

func (s Set) add(keys []string) {
	below, present := s[keys[0]]
	switch {
	case len(keys) == 1:
		s[keys[0]] = nil
	case !present:
		s[keys[0]] = Set{}
		s[keys[0]].add(keys[1:])
	case below != nil:
		below.add(keys[1:])
	}
}

// Missing returns the selected paths that a value lacks, sorted. Every item of an array has to have them. A field that is null is there.
func (s Set) Missing(value jsontext.Value) []string {
	if len(s) == 0 {
		return nil
	}
	missing := map[string]bool{}
	s.findMissing(value, "", missing)
	return slices.Sorted(maps.Keys(missing))
}

func (s Set) findMissing(value jsontext.Value, prefix string, missing map[string]bool) {
	var items []jsontext.Value
	if value.Kind() == '[' && json.Unmarshal(value, &items) == nil {
		for _, item := range items {
			s.findMissing(item, prefix, missing)
		}
		return
	}
	var members map[string]jsontext.Value
	_ = json.Unmarshal(value, &members) // What is no object has no members.
	for key, below := range s {
		if below != nil {
			below.findMissing(members[key], prefix+key+".", missing)
		} else if members[key] == nil {
			missing[prefix+key] = true
		}
	}
}

// Pick returns only the selected parts of a value. Those that it lacks are left out.
func (s Set) Pick(value jsontext.Value) (jsontext.Value, error) { return s.filter(value, true) }

// Omit returns a value without the selected parts.
func (s Set) Omit(value jsontext.Value) (jsontext.Value, error) { return s.filter(value, false) }

func (s Set) filter(value jsontext.Value, keep bool) (jsontext.Value, error) {
	switch value.Kind() {
	case '[':
		var items []jsontext.Value
		err := json.Unmarshal(value, &items)
		for i := 0; err == nil && i < len(items); i++ {
			items[i], err = s.filter(items[i], keep)
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(items)
	case '{':
		var members map[string]jsontext.Value
		err := json.Unmarshal(value, &members)
		for key, member := range members {
			if below, selected := s[key]; below != nil && err == nil {
				members[key], err = below.filter(member, keep)
			} else if selected != keep {
				delete(members, key)
			}
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(members, json.Deterministic(true))
	}
	if keep {
		// Fields were asked of something that has none, so it is not what was asked for.
		return jsontext.Value("null"), nil
	}
	return value, nil
}
