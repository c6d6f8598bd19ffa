package route

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// extendQuery adds arguments to a query, which they may not override.
func extendQuery(query string, args map[string]jsontext.Value) (string, error) {
	fixed, _ := url.ParseQuery(query) // What it cannot parse, no argument's name can match.
	values := url.Values{}
	if err := flattenMembers(values, "", args); err != nil {
		return "", err
	}
	for name := range fixed {
		for given := range values {
			if strings.EqualFold(name, given) {
				return "", fmt.Errorf("argument %s is set by the tool", name)
			}
		}
	}
	if query != "" && len(values) > 0 {
		query += "&"
	}
	return query + values.Encode(), nil
}

// extendQueryWith adds the members of an object to a query.
func extendQueryWith(query string, object jsontext.Value) (string, error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(object, &members) != nil {
		return "", errors.New("a query or form has to be made from an object")
	}
	return extendQuery(query, members)
}

func flattenMembers(values url.Values, prefix string, members map[string]jsontext.Value) error {
	for key, member := range members {
		if key == "" || strings.ContainsAny(key, "[]") {
			return errors.New("a key that is empty or has brackets cannot be sent as a form field")
		}
		if prefix != "" {
			key = prefix + "[" + key + "]"
		}
		if err := flatten(values, key, member); err != nil {
			return err
		}
	}
	return nil
}

// flatten writes nested values as a[b]=1 and a[0]=1, and null as an empty field.
func flatten(values url.Values, name string, value jsontext.Value) error {
	switch value.Kind() {
	case '{':
		var members map[string]jsontext.Value
		if err := json.Unmarshal(value, &members); err != nil {
			return err
		}
		return flattenMembers(values, name, members)
	case '[':
		var items []jsontext.Value
		err := json.Unmarshal(value, &items)
		for i := 0; err == nil && i < len(items); i++ {
			err = flatten(values, name+"["+strconv.Itoa(i)+"]", items[i])
		}
		return err
	}
	text, _ := scalar(value)
	values.Set(name, text)
	return nil
}
