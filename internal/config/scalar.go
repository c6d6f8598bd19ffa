package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// decodeScalar sets v from a value as written. Errors quote only that, and
// never what a variable held.
func (d *decoder) decodeScalar(written string, v reflect.Value, tag reflect.StructTag, at keyPath) error {
	switch target := v.Addr().Interface().(type) {
	case *endpoint.Secret:
		*target = endpoint.NewSecret(written, d.dirOf(at), d.problem(at, nil).place())
		_, err := endpoint.Expand(written, func(string) (string, error) { return "", nil })
		return err
	case *jsontext.Value:
		*target = jsontext.Value(written)
		return nil
	}
	if tag.Get("as") == "prose" {
		v.SetString(written)
		return nil
	}
	text, err := endpoint.Expand(written, endpoint.Variable)
	if err != nil {
		return err
	}
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("%.60q is empty; give it a value", written)
	}
	switch {
	case v.CanInt():
		err = setQuantity(v, strings.TrimSpace(text), tag)
	case v.Kind() == reflect.Bool:
		err = setBool(v, strings.TrimSpace(text))
	case tag.Get("oneof") != "":
		err = setWord(v, text, strings.Fields(tag.Get("oneof")))
	case tag.Get("as") == "path":
		err = setPath(v, text, d.dirOf(at))
	default:
		v.SetString(text)
	}
	if err != nil {
		return fmt.Errorf("%.60q %w", written, err)
	}
	return nil
}

func setBool(v reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return errors.New("is not a boolean; write true or false")
	}
	return nil
}

func setWord(v reflect.Value, text string, words []string) error {
	for _, word := range words {
		if strings.EqualFold(text, word) {
			v.SetString(word)
			return nil
		}
	}
	return fmt.Errorf("is not allowed; use one of %s", strings.Join(words, ", "))
}

func setPath(v reflect.Value, path, dir string) error {
	if strings.HasPrefix(path, "~") {
		return errors.New("starts with ~, which only a shell expands; write ${HOME} instead")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	v.SetString(filepath.Clean(path))
	return nil
}

func setQuantity(v reflect.Value, text string, tag reflect.StructTag) error {
	parse := parseCount
	switch v.Interface().(type) {
	case time.Duration:
		parse = parseDuration
	case Size:
		parse = parseSize
	}
	n, err := parse(text)
	switch {
	case err != nil:
		return err
	case n < 0:
		return errors.New("is negative; raise it, or remove the key for its default")
	case n == 0 && tag.Get("zero") != "yes":
		return errors.New("is not above zero; raise it, or remove the key for its default")
	case v.OverflowInt(n):
		return errors.New("is too large; lower it")
	}
	if limit := tag.Get("max"); limit != "" {
		// A limit that does not parse is 0, and so refuses everything.
		if most, _ := parse(limit); n > most {
			return fmt.Errorf("is above the limit; use at most %s", limit)
		}
	}
	v.SetInt(n)
	return nil
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("is not a whole number; write digits only, such as 1000")
	}
	return n, nil
}

func parseDuration(text string) (int64, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("is not a duration; write a number with ms, s, m or h, such as 45s or 1h30m")
	}
	return int64(d), nil
}

// sizeSyntax leaves out what humanize would misread: 1,5MB as 15MB, and 65.536 as 65.
var sizeSyntax = regexp.MustCompile(`^(\d+ *[A-Za-z]*|\d+\.\d+ *[A-Za-z]+)$`)

func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 || !sizeSyntax.MatchString(text) {
		return 0, errors.New("is not a size; write bytes or a number with a unit, such as 65536, 64KiB or 1.5MB")
	}
	return int64(n), nil
}
