package personal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/internal/cli/personal/clients"
	"github.com/nodgate/nodgate/internal/config"
)

// A Setup is what one run of init adds to a home.
type Setup struct {
	// Added are the new backends, and Served the clients' servers that are behind the gateway, from this run or before.
	Added  []*Backend
	Served []*clients.Server
	// Notes is what the person should know of them.
	Notes []string

	home      Home
	text      string
	before    *config.Config
	variables map[string]string
}

// unamendable is the approval that a gateway from before amendments has.
const unamendable = "{roles: [Personal.Approve], allow_self: true, decide_within: 30m, max_allow: 12h}"

// Prepare reads what the home has. It changes nothing.
func (h Home) Prepare() (s *Setup, err error) {
	s = &Setup{home: h, variables: map[string]string{}}
	if h.Exists() && h.has(ConfigFile) {
		stored, err := os.ReadFile(h.Path(ConfigFile))
		if err != nil {
			return nil, err
		}
		s.text = strings.ReplaceAll(string(stored), "\r\n", "\n")
		if s.variables, err = clients.ReadJSON[map[string]string](h.Path(EnvFile)); err != nil {
			return nil, err
		}
	} else if h.has(ConfigFile) || h.has(openKeyFile) {
		return nil, fmt.Errorf("%s has a gateway that is not a personal one, and init overwrites nothing; name another directory", h)
	} else if s.text, err = render("start", h); err != nil {
		return nil, err
	}
	// A client that was started from the desktop has a PATH without the likes of npx.
	s.variables["PATH"] = joinPaths(os.Getenv("PATH"), s.variables["PATH"])
	if err := export(s.variables); err != nil {
		return nil, err
	}
	s.before, err = config.Parse(h.Path(ConfigFile), []byte(s.text))
	return s, err
}

// joinPaths keeps the directories in which earlier servers were found ahead of new ones.
func joinPaths(now, before string) string {
	const separator = string(os.PathListSeparator)
	var dirs []string
	for dir := range strings.SplitSeq(before+separator+now, separator) {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, separator)
}

// A Probe tries out a configuration with one upstream.
type Probe struct {
	// Check returns why a gateway would refuse to start with it.
	Check func(*config.Config) error
	// List starts the upstream, and returns its tools.
	List func(ctx context.Context, cfg *config.Config, backend string) ([]Tool, error)
	// CanConnect reports whether the person could sign in to the server at a URL.
	CanConnect func(ctx context.Context, url string) bool
}

// Survey lists the tools of each server that is new. It leaves in their clients those that would not work behind the gateway.
func (s *Setup) Survey(ctx context.Context, found *clients.Found, probe Probe) error {
	candidates := s.sortOut(found)
	refused, failed := make([]error, len(candidates)), make([]error, len(candidates))
	var listing sync.WaitGroup
	for i, b := range candidates {
		var cfg *config.Config
		if cfg, refused[i] = s.trial(b); refused[i] == nil {
			refused[i] = probe.Check(cfg)
		}
		if refused[i] == nil {
			listing.Go(func() {
				b.Tools, failed[i] = probe.List(ctx, cfg, b.Name)
				b.Connect = failed[i] != nil && b.maySignIn() && probe.CanConnect(ctx, b.Source.URL.Value)
			})
		}
	}
	listing.Wait()
	for i, b := range candidates {
		switch {
		case refused[i] != nil:
			found.Leave(b.Source, withoutPlace(refused[i]))
			continue
		case b.Connect:
			s.Notes = append(s.Notes, fmt.Sprintf("%s has no tools until you sign in there again: nodgate accounts connect %[1]s", b.Name))
		case failed[i] != nil && b.URL != "":
			found.Leave(b.Source, fmt.Errorf("it may need your client's sign-in, since nodgate could not list it: %w", failed[i]))
			continue
		case failed[i] != nil:
			s.Notes = append(s.Notes, fmt.Sprintf("%s could not be listed, so all its tools are gated: %v", b.Name, failed[i]))
		}
		for _, project := range b.Source.Replaced {
			s.Notes = append(s.Notes, fmt.Sprintf("%s is now offered in %s too, where a server of the same name took its place.", b.Name, project))
		}
		b.Tools = slices.DeleteFunc(b.Tools, func(tool Tool) bool { return !b.Source.Offers(tool.Name) })
		s.Added, s.Served = append(s.Added, b), append(s.Served, b.Source)
	}
	s.separate()
	return ctx.Err()
}

// sortOut returns the servers that the configuration does not have yet.
func (s *Setup) sortOut(found *clients.Found) (fresh []*Backend) {
	names, variables := map[string]bool{}, map[string]bool{}
	for name := range s.before.Backends {
		names[name] = true
	}
	for name := range s.variables {
		variables[name] = true
	}
	known := slices.Sorted(maps.Keys(names))
	for _, server := range found.Servers {
		i := slices.IndexFunc(known, func(name string) bool { return serves(s.before.Backends[name], server) })
		if i < 0 {
			fresh = append(fresh, newBackend(server, names, variables))
			continue
		}
		have := s.before.Backends[known[i]]
		if err := checkLimits(have, server); err != nil {
			found.Leave(server, err)
			continue
		}
		if s.Served = append(s.Served, server); server.PerProject && !have.MCP.PerProject {
			s.Notes = append(s.Notes, fmt.Sprintf("%s runs in %s. To run it in each agent's project, give it per_project: true.", known[i], have.MCP.Dir))
		}
	}
	return fresh
}

func (s *Setup) trial(b *Backend) (*config.Config, error) {
	start, err := render("start", s.home)
	if err != nil {
		return nil, err
	}
	text, err := withBackends(start, b)
	if err = cmp.Or(err, export(b.secrets)); err != nil {
		return nil, err
	}
	return config.Parse(s.home.Path(ConfigFile), []byte(text))
}

// withoutPlace drops the line number of a file that was never written.
func withoutPlace(err error) error {
	if problems, ok := errors.AsType[config.Problems](err); ok && len(problems) > 0 {
		return problems[0].Err
	}
	return err
}

// separate gives a prefix to each new backend whose tools' names are, or might be, another's too.
func (s *Setup) separate() {
	offers := map[string]int{}
	for _, b := range s.Added {
		for _, tool := range b.Tools {
			offers[tool.Name]++
		}
	}
	for _, b := range s.Added {
		if len(s.before.Backends) > 0 || b.Tools == nil && len(s.Added) > 1 || slices.ContainsFunc(b.Tools, func(tool Tool) bool {
			return offers[tool.Name] > 1 || isPermit(tool.Name) || config.CheckToolName(tool.Name) != nil && config.CheckToolName("_"+tool.Name) == nil
		}) {
			b.Prefix = b.Name + "_"
		}
	}
}

func isPermit(name string) bool { return strings.Contains(hook.Tools, "\n"+name+":\n") }

func withBackends(text string, backends ...*Backend) (string, error) {
	var all strings.Builder
	for _, b := range backends {
		block, err := render("backend", b)
		if err != nil {
			return "", err
		}
		all.WriteString(block)
	}
	return insertUnder(text, "backends", all.String())
}

// insertUnder adds lines at the start of a section, and leaves the rest of the text as its owner wrote it.
func insertUnder(text, section, block string) (string, error) {
	var file yaml.Node
	if err := yaml.Unmarshal([]byte(text), &file); err != nil || block == "" {
		return text, err
	}
	lines := strings.SplitAfter(strings.TrimRight(text, "\n")+"\n", "\n")
	at, indent := -1, "  "
	for pair := range slices.Chunk(file.Content[0].Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Value != section:
		case value.Style&yaml.FlowStyle != 0:
			return "", fmt.Errorf("init adds to %s in %s only if that is written as indented keys; rewrite it so", section, ConfigFile)
		case len(value.Content) > 0:
			at, indent = key.Line, strings.Repeat(" ", value.Content[0].Column-1)
		default:
			at = key.Line
		}
	}
	if at < 0 {
		lines = append(lines, "\n"+section+":\n")
		at = len(lines)
	}
	var added []string
	for line := range strings.Lines(block) {
		added = append(added, indent+line)
	}
	return strings.Join(slices.Insert(lines, at, added...), ""), nil
}

// Write adds the new backends and the permits to the home, unless check finds fault with the result.
func (s *Setup) Write(k *Key, check func(*config.Config) error) error {
	approval, err := render("approval", s.home)
	if err != nil {
		return err
	}
	var firstCases bool
	text, err := withBackends(strings.ReplaceAll(s.text, unamendable, approval), s.Added...)
	if err == nil && !slices.ContainsFunc(slices.Collect(maps.Keys(s.before.Tools)), isPermit) {
		text, err = insertUnder(text, "tools", hook.Tools)
		firstCases = !s.home.has(config.CasesFile)
	}
	if err != nil {
		return err
	}
	cfg, err := config.Parse(s.home.Path(ConfigFile), []byte(text))
	if err == nil {
		err = check(cfg)
	}
	if err != nil {
		return err
	}
	var projects []string
	for _, b := range s.Added {
		maps.Copy(s.variables, b.secrets)
	}
	for _, server := range s.Served {
		if server.Project != "" {
			projects = append(projects, server.Project)
		}
	}
	variables, err := json.Marshal(s.variables, json.Deterministic(true), jsontext.WithIndent("  "))
	if err = cmp.Or(err, k.keepTokens(projects...)); err != nil {
		return err
	}
	// Only a policy that is all init's counts as seen.
	if !s.home.Exists() {
		written, err := fingerprint(cfg)
		if err = cmp.Or(err, s.home.replace(seenFile, k.seal(written))); err != nil {
			return err
		}
	}
	if firstCases {
		if err := s.home.replace(config.CasesFile, []byte(hook.Cases)); err != nil {
			return err
		}
	}
	// After a crash in between, no backend lacks its variables.
	if err := s.home.replace(EnvFile, append(variables, '\n')); err != nil {
		return err
	}
	return s.home.replace(ConfigFile, []byte(text))
}
