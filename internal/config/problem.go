package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Problem is one thing wrong with a configuration.
type Problem struct {
	File string
	Line int
	// Key is a dotted path, such as tools.cancel_order.wait, or empty for the file as a whole.
	Key string
	// Err says what is wrong and, after a semicolon, the fix.
	Err error

	at keyPath
}

func (p Problem) Error() string { return strings.TrimPrefix(p.place()+": "+p.Err.Error(), ": ") }

func (p Problem) place() string {
	if p.File == "" {
		return p.Key
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Key), ": ")
}

func (p Problem) Unwrap() error { return p.Err }

// Problems is everything wrong with a configuration. It prints one a line.
type Problems []Problem

func (ps Problems) Error() string { return fmt.Sprint(errors.Join(ps.Unwrap()...)) }

func (ps Problems) Unwrap() []error {
	errs := make([]error, len(ps))
	for i, p := range ps {
		errs[i] = p
	}
	return errs
}

// err returns the problems by file and line, or nil if there are none.
func (ps Problems) err() error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortFunc(ps, func(a, b Problem) int {
		if order := cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)); order != 0 {
			return order
		}
		return cmp.Compare(a.Error(), b.Error())
	})
	// A mistake under an anchor is found once for each alias.
	return slices.CompactFunc(ps, func(a, b Problem) bool { return a.Error() == b.Error() })
}

// Problem returns err as [Problems], placed at a key such as "tools", "cancel_order", "input".
// List indexes are decimal. A key that the file lacks takes the line of its nearest ancestor.
func (c *Config) Problem(err error, path ...string) error {
	if err == nil {
		return nil
	}
	return Problems{c.source.problem(path, err)}
}

// A source is the files that a Config came from. It is nil for one built in code.
type source struct {
	// files begins with the one that includes the others.
	files []*file
	root  *node
}

func (s *source) problem(at keyPath, err error) Problem {
	if s == nil {
		return Problem{Key: at.String(), Err: err, at: at}
	}
	nearest, _ := s.root.find(at)
	return nearest.problem(at, err)
}

func (n *node) problem(at keyPath, err error) Problem {
	return Problem{File: n.file.name, Line: n.line, Key: at.String(), Err: err, at: at}
}

// A keyPath leads from the top of the file to a value.
type keyPath []string

func (p keyPath) to(keys ...string) keyPath { return slices.Concat(p, keys) }

var plainKey = regexp.MustCompile(`^[\w$-]{1,128}$`)

func (p keyPath) String() string {
	keys := slices.Clone(p)
	for i, key := range keys {
		if !plainKey.MatchString(key) {
			keys[i] = fmt.Sprintf("%.200q", key)
		}
	}
	return strings.Join(keys, ".")
}
