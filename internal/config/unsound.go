package config

import (
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Unsound is the error of a file that has problems, and yet could be read in part.
type Unsound struct {
	Problems

	rest    *Config
	decoder *decoder
}

func (u *Unsound) Unwrap() error { return u.Problems }

// With returns the problems together with those that check finds in the rest of the file, so that all show at once.
func (u *Unsound) With(check func(*Config) error) error {
	rest := *u.rest
	rest.Backends = map[string]Backend{}
	for name, backend := range u.rest.Backends {
		if backend.HTTP == nil && backend.MCP == nil {
			backend.HTTP = &endpoint.HTTPBackend{}
		}
		rest.Backends[name] = backend
	}
	rest.Tools = maps.Clone(rest.Tools)
	maps.DeleteFunc(rest.Tools, func(_ string, tool Tool) bool { return rest.Backends[tool.Backend].HTTP == nil })
	if rest.Directory != nil && rest.Backends[rest.Directory.Backend].HTTP == nil {
		rest.Directory = nil
	}
	all := slices.Clone(u.Problems)
	for problem := range EachProblem(check(&rest)) {
		// What is found in or beside a value that could not be read may only follow from that.
		if at := problem.at; len(at) > 0 && u.decoder.sound(at) && u.decoder.failed.none(at) && !u.misleads(at) {
			all = append(all, problem)
		}
	}
	return all.err()
}

// misleads reports whether the tool that a key belongs to has a problem in something that its other keys rest on.
func (u *Unsound) misleads(at keyPath) bool {
	tool := at[:min(2, len(at))]
	if at[0] == "backends" {
		tool = at[:min(4, len(at))]
	}
	return slices.ContainsFunc(u.Problems, func(p Problem) bool {
		if len(p.at) <= len(tool) || !slices.Equal(p.at[:len(tool)], tool) {
			return false
		}
		key := p.at[len(tool)]
		unknown := kindOf[Tool](key) == reflect.Invalid && kindOf[ExposeRule](key) == reflect.Invalid
		return unknown || len(p.at) == len(tool)+1 && key == "approval" ||
			slices.Contains([]string{"input", "preview", "request", "body", "unsent"}, key)
	})
}

// EachProblem yields the problems among joined errors.
func EachProblem(err error) iter.Seq[Problem] {
	return func(yield func(Problem) bool) {
		for rest := []error{err}; len(rest) > 0; rest = rest[1:] {
			if joined, ok := rest[0].(interface{ Unwrap() []error }); ok {
				rest = append(rest, joined.Unwrap()...)
			} else if problem, ok := errors.AsType[Problem](rest[0]); ok && !yield(problem) {
				return
			}
		}
	}
}
