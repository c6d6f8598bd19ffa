package personal

import (
	"bytes"
	"context"
	_ "embed" // For the configuration's template.
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity"
)

//go:embed nodgate.yaml.tmpl
var configTemplate string

// A Tool is what an upstream says about one of its own.
type Tool struct {
	Name      string
	ReadOnly  bool
	Arguments []string
}

// ReadOnly returns the names of the tools that the server calls read-only.
func (s *Server) ReadOnly() (names []string) {
	for _, tool := range s.Tools {
		if tool.ReadOnly && config.CheckToolName(s.Prefix+tool.Name) == nil {
			names = append(names, tool.Name)
		}
	}
	return names
}

// Reader returns the tool that reads what write_file would replace, if the server has both.
func (s *Server) Reader() string {
	has := func(name string, readOnly bool, arguments ...string) bool {
		return slices.ContainsFunc(s.Tools, func(tool Tool) bool {
			return tool.Name == name && tool.ReadOnly == readOnly && !slices.ContainsFunc(arguments, func(a string) bool { return !slices.Contains(tool.Arguments, a) })
		})
	}
	for _, reader := range []string{"read_text_file", "read_file"} {
		if has("write_file", false, "path", "content") && has(reader, true, "path") {
			return reader
		}
	}
	return ""
}

func render(servers ...*Server) ([]byte, error) {
	// JSON is YAML, and keeps any text a value.
	quote := func(value any) (string, error) {
		text, err := json.Marshal(value, jsontext.SpaceAfterComma(true))
		return string(text), err
	}
	var text bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"json": quote}).Parse(configTemplate)).Execute(&text, servers)
	return text.Bytes(), err
}

// Missing returns the names of the variables that have no value yet.
func (im *Import) Missing() []string { return im.missing(im.Servers...) }

func (im *Import) missing(servers ...*Server) []string {
	return slices.DeleteFunc(im.used(servers...), func(name string) bool { return im.Variables[name] != "" })
}

func (im *Import) used(servers ...*Server) []string {
	text, _ := render(servers...) // Write reports a failure.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(im.Variables)), func(name string) bool { return !bytes.Contains(text, []byte("${"+name+"}")) })
}

// A Probe tries out a configuration with one upstream.
type Probe struct {
	// Check returns why a gateway would refuse to start with it.
	Check func(*config.Config) error
	// List starts the upstream, and returns its tools.
	List func(ctx context.Context, cfg *config.Config, backend string) ([]Tool, error)
}

// Survey lists each server's tools, and drops the servers that would keep the
// gateway from starting. It returns why others could not be listed; all their tools are gated.
func (im *Import) Survey(ctx context.Context, h Home, probe Probe) (unlisted []string, err error) {
	if err := export(im.Variables); err != nil {
		return nil, err
	}
	refused, failed := make([]error, len(im.Servers)), make([]error, len(im.Servers))
	var listing sync.WaitGroup
	for i, s := range im.Servers {
		if missing := im.missing(s); len(missing) > 0 {
			failed[i] = fmt.Errorf("it needs %s", strings.Join(missing, ", "))
			continue
		}
		var cfg *config.Config
		if cfg, refused[i] = h.trial(s); refused[i] == nil {
			refused[i] = probe.Check(cfg)
		}
		if refused[i] == nil {
			listing.Go(func() { s.Tools, failed[i] = probe.List(ctx, cfg, s.Name) })
		}
	}
	listing.Wait()
	var kept []*Server
	for i, s := range im.Servers {
		if refused[i] != nil {
			im.skip(s.Entry, withoutPlace(refused[i]))
			continue
		}
		if kept = append(kept, s); failed[i] != nil {
			unlisted = append(unlisted, fmt.Sprintf("%s: %v", s.Entry, failed[i]))
		}
	}
	im.Servers = kept
	im.separate()
	return unlisted, ctx.Err()
}

func (h Home) trial(s *Server) (*config.Config, error) {
	text, err := render(s)
	if err != nil {
		return nil, err
	}
	return config.Parse(h.Path(ConfigFile), text)
}

// withoutPlace drops the line number of a file that was never written.
func withoutPlace(err error) error {
	if problems, ok := errors.AsType[config.Problems](err); ok && len(problems) > 0 {
		return problems[0].Err
	}
	return err
}

// separate gives a prefix to each server whose tools' names are, or might be, another's too.
func (im *Import) separate() {
	offers := map[string]int{}
	for _, s := range im.Servers {
		for _, tool := range s.Tools {
			offers[tool.Name]++
		}
	}
	for _, s := range im.Servers {
		if s.Tools == nil && len(im.Servers) > 1 || slices.ContainsFunc(s.Tools, func(tool Tool) bool {
			return offers[tool.Name] > 1 || config.CheckToolName(tool.Name) != nil && config.CheckToolName("_"+tool.Name) == nil
		}) {
			s.Prefix = s.Name + "_"
		}
	}
}

// Create makes the home's directory and its issuer. It overwrites nothing. undo removes the files of a home that is not finished.
func (h Home) Create() (undo func(), err error) {
	files := []string{ConfigFile, EnvFile, keyFile, publicFile}
	for _, file := range files {
		if _, err := os.Lstat(h.Path(file)); err == nil {
			return nil, fmt.Errorf("%s already exists, and init overwrites nothing; add servers to %s, or name another directory", h.Path(file), h.Path(ConfigFile))
		}
	}
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, err
	}
	_, err = identity.CreateLocal(h.Path(keyFile), h.Path(publicFile))
	return func() {
		for _, file := range files {
			_ = os.Remove(h.Path(file))
		}
	}, err
}

// Private lists the home's files that belong in no repository, as patterns of a .gitignore.
func Private() []string {
	return []string{"/" + keyFile, "/" + EnvFile, "/" + tokenFile, "/gateway.*", "/" + startingLock, "/data/"}
}

// Write finishes the home.
func (im *Import) Write(h Home) error {
	text, err := render(im.Servers...)
	if err != nil {
		return err
	}
	// A client that was started from the desktop has a PATH without the likes of npx.
	kept := map[string]string{"PATH": os.Getenv("PATH")}
	for _, name := range im.used(im.Servers...) {
		kept[name] = im.Variables[name]
	}
	variables, err := json.Marshal(kept, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	if err := h.replace(ConfigFile, text); err != nil {
		return err
	}
	return h.replace(EnvFile, append(variables, '\n'))
}
