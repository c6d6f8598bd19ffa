package route

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A style is a way to write a list in a query or form.
type style string

const (
	repeat   style = "repeat"   // a=1&a=2
	brackets style = "brackets" // a[]=1&a[]=2
	indexed  style = "indexed"  // a[0]=1&a[1]=2
	asJSON   style = "json"     // a=[1,2]
)

// separators holds the styles that join a list into one value.
var separators = map[style]string{"comma": ",", "space": " ", "pipe": "|"}

func parseStyles(written map[string]string) (map[string]style, error) {
	styles := map[string]style{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		s := style(strings.ToLower(written[name]))
		if separators[s] == "" && !slices.Contains([]style{repeat, brackets, indexed, asJSON}, s) {
			return nil, &Error{[]string{"styles", name}, errors.New("is not a style; use one of repeat, comma, space, pipe, brackets, indexed, json")}
		}
		styles[name] = s
	}
	return styles, nil
}

// A form gathers the fields of a query or of a body.
type form struct {
	styles map[string]style
	// usual is the style of the fields that have none.
	usual  style
	values url.Values
	// usedUsual is set once a list has been written in that.
	usedUsual bool
}

func (t *Template) newForm(usual style) *form {
	return &form{styles: t.styles, usual: usual}
}

// extend adds arguments to a query, which they may not override.
func (f *form) extend(query string, args map[string]jsontext.Value) (string, error) {
	fixed, _ := url.ParseQuery(query) // What it cannot parse, no argument's name can match.
	f.values = url.Values{}
	for name, value := range args {
		if err := f.addMember("", name, value, cmp.Or(f.styles[name], f.styles["*"])); err != nil {
			return "", err
		}
	}
	for name := range fixed {
		for given := range f.values {
			if strings.EqualFold(strings.TrimSuffix(name, "[]"), strings.TrimSuffix(given, "[]")) {
				return "", fmt.Errorf("argument %s is set by the tool", name)
			}
		}
	}
	if query != "" && len(f.values) > 0 {
		query += "&"
	}
	return query + f.values.Encode(), nil
}

// extendWith adds the members of an object to a query.
func (f *form) extendWith(query string, object jsontext.Value) (string, error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(object, &members) != nil {
		return "", errors.New("a query or form has to be made from an object")
	}
	return f.extend(query, members)
}

func (f *form) addMember(prefix, key string, value jsontext.Value, s style) error {
	if key == "" || strings.ContainsAny(key, "[]") {
		return errors.New("a key that is empty or has brackets cannot be sent as a form field")
	}
	if prefix != "" {
		key = prefix + "[" + key + "]"
	}
	return f.add(key, value, s)
}

// add writes an object as a[b]=1, and null as an empty field.
func (f *form) add(name string, value jsontext.Value, s style) (err error) {
	switch kind := value.Kind(); {
	case kind != '{' && kind != '[':
		text, _ := scalar(value)
		f.values.Add(name, text)
	case s == asJSON:
		f.values.Add(name, string(value))
	case kind == '[':
		var items []jsontext.Value
		if err = json.Unmarshal(value, &items); err == nil && len(items) > 0 {
			err = f.addList(name, items, s)
		}
	default:
		var members map[string]jsontext.Value
		err = json.Unmarshal(value, &members)
		for key, member := range members {
			err = cmp.Or(err, f.addMember(name, key, member, s))
		}
	}
	return err
}

func (f *form) addList(name string, items []jsontext.Value, set style) (err error) {
	s := cmp.Or(set, f.usual)
	// Only indexes keep the parts of one item together.
	if s == indexed || slices.ContainsFunc(items, func(item jsontext.Value) bool { return item.Kind() == '{' || item.Kind() == '[' }) {
		for i, item := range items {
			err = cmp.Or(err, f.add(name+"["+strconv.Itoa(i)+"]", item, set))
		}
		return err
	}
	f.usedUsual = f.usedUsual || set == ""
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i], _ = scalar(item)
	}
	if separator := separators[s]; separator != "" {
		// The backend would see more items than the approver did.
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, separator) }) {
			return fmt.Errorf("no item of %s can have a %s in it, which is what separates them", name, s)
		}
		texts = []string{strings.Join(texts, separator)}
	} else if s == brackets {
		name += "[]"
	}
	f.values[name] = texts
	return nil
}
