package mcp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
)

const instructions = "Some tools need a person's approval. If a result says that the call has not run yet, " +
	"call await_intent with the ID that it gives. Nothing that you send can approve a call."

// mostNamed is how many of an upstream's tools its introduction names.
const mostNamed = 20

// introduce returns the gateway's instructions, and then those of each upstream that has something for the caller.
func (s *Server) introduce(x *exchange) string {
	caller, own := x.caller, s.views(x.connection, x.visitor(), s.Policy.Current(), relay.ToCall)
	p, accepted := s.Policy.Current(), s.Directives.Known(caller.Tenant).Accepted
	names := map[string][]string{}
	for _, tool := range served(p, accepted, caller, own) {
		names[tool.Call.Backend.Name] = append(names[tool.Call.Backend.Name], tool.Name)
	}
	sections := []string{instructions}
	for _, backend := range p.Upstreams() {
		reads := slices.ContainsFunc([]policy.Readable{policy.Resources, policy.Prompts}, func(kind policy.Readable) bool {
			_, permitted := backend.Permit(caller, policy.Read{Kind: kind})
			return permitted
		})
		var about catalog.Introduction
		offer := p.Introduction(backend)
		if (reads || names[backend.Name] != nil) && offer != nil && !accepted.Withholds(offer) && own.shows(backend, offer) && json.Unmarshal(offer.Definition, &about) == nil {
			sections = append(sections, introduction(backend, about, names[backend.Name]))
		}
	}
	return strings.Join(sections, "\n\n")
}

func introduction(backend *policy.Backend, about catalog.Introduction, tools []string) string {
	text := fmt.Sprintf("## Server %q", cmp.Or(about.Name, backend.Name))
	if about.Title != "" {
		text += fmt.Sprintf(", or %q", about.Title)
	}
	if len(tools) > mostNamed {
		tools = append(tools[:mostNamed], fmt.Sprintf("and %d more", len(tools)-mostNamed))
	}
	if tools != nil {
		text += "\nIts tools here: " + strings.Join(tools, ", ") + "."
	}
	if about.Instructions == "" {
		return text
	}
	if backend.Prefix != "" {
		text += fmt.Sprintf(" It names them without %q.", backend.Prefix)
	}
	return text + "\nIt says:\n" + about.Instructions
}
