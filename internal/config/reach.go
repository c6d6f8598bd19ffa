package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// checkCommand finds the arguments that would give an upstream nodgate's own files.
func (c *Config) checkCommand(server *endpoint.MCPBackend, at keyPath) (problems Problems) {
	dir := server.Dir
	if server.PerProject {
		dir = "" // CheckProject looks at relative paths, for each call.
	}
	for i, argument := range server.Command {
		if what := c.reachedBy(argument, dir); what != "" && i > 0 {
			problems = append(problems, c.source.problem(at.to(strconv.Itoa(i)), fmt.Errorf(
				"gives the upstream a path that reaches nodgate's %s, with which an agent could approve its own calls; narrow the path, or move that elsewhere", what)))
		}
	}
	return problems
}

// CheckProject says why a per_project upstream cannot run for a caller who works in project, which can be empty.
func (c *Config) CheckProject(server endpoint.MCPBackend, project string) error {
	if project != "" {
		if info, err := os.Stat(project); err != nil || !info.IsDir() || !filepath.IsAbs(project) {
			return errors.New("the project is not the absolute path of a directory on the gateway's machine")
		}
		if what := c.reached(project); what != "" {
			return fmt.Errorf("the project reaches nodgate's own %s; start the agent in a directory that does not", what)
		}
	}
	for _, argument := range server.Command[1:] {
		if what := c.reachedBy(argument, cmp.Or(project, server.Dir)); what != "" && project == "" {
			return fmt.Errorf("the caller names no project, and without one the server would reach nodgate's own %s; connect through nodgate stdio", what)
		} else if what != "" {
			return fmt.Errorf("in this project, a path among the server's arguments reaches nodgate's own %s", what)
		}
	}
	return nil
}

// reachedBy names what of nodgate's own an argument leads to, if anything. Without a dir, only absolute paths count.
// A path can be all of it, or a part, as in --root=/srv or /srv:/data.
func (c *Config) reachedBy(argument, dir string) string {
	parts := strings.FieldsFunc(argument, func(r rune) bool { return strings.ContainsRune("=,:;", r) })
	for _, path := range append(parts, argument) {
		if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
			path = home + path[1:]
		}
		if path == "" || dir == "" && !filepath.IsAbs(path) {
			continue
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if what := c.reached(path); what != "" {
			return what
		}
	}
	return ""
}

func (c *Config) reached(path string) string {
	switch {
	case contains(path, c.DataDir) || contains(c.DataDir, path):
		return "data directory"
	case c.source != nil && slices.ContainsFunc(c.source.files, func(f *file) bool { return contains(path, f.name) }):
		return "configuration"
	}
	return ""
}

// contains reports whether inner is outer or lies below it, by any spelling and through any links.
func contains(outer, inner string) bool {
	outerInfo, _ := os.Stat(outer)
	inner, _ = filepath.Abs(inner)
	routes := ancestors(inner)
	for _, step := range slices.Clone(routes) {
		if resolved, err := filepath.EvalSymlinks(step); err == nil {
			routes = append(routes, ancestors(resolved)...)
		}
	}
	return slices.ContainsFunc(routes, func(step string) bool {
		info, _ := os.Stat(step)
		return step == filepath.Clean(outer) || os.SameFile(outerInfo, info)
	})
}

func ancestors(path string) []string {
	if parent := filepath.Dir(path); parent != path {
		return append(ancestors(parent), path)
	}
	return []string{path}
}
