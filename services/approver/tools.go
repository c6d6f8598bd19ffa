package approver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// Inventory lists the tools, and the changes that await review, for an administrator or an auditor.
func (a *Approver) Inventory(ctx context.Context, by intent.Principal) (inventory api.Inventory, err error) {
	if err := requireOverseer(by); err != nil {
		return inventory, a.Audited(by, err)
	}
	state, err := a.opts.Directives.Current(ctx, by.Tenant, 0)
	if err != nil {
		return inventory, err
	}
	p := a.opts.Policy.Current()
	for _, tool := range p.Tools() {
		inventory.Tools = append(inventory.Tools, describeTool(tool, state.Accepted))
	}
	for _, tool := range p.Unusable {
		inventory.Tools = append(inventory.Tools, api.Tool{Name: tool.Name, Backend: tool.Backend, State: api.Unusable, Problem: tool.Why})
	}
	for _, backend := range p.Upstreams() {
		entry := p.Catalog[backend.Name]
		if entry.Identity != backend.Identity {
			entry.Listing = catalog.Listing{Problem: "it has not been listed yet"}
		}
		hidden := slices.DeleteFunc(slices.Sorted(maps.Keys(entry.Tools)), func(tool string) bool { return backend.Exposes(tool) >= 0 })
		inventory.Upstreams = append(inventory.Upstreams, api.Upstream{Name: backend.Name, Problem: entry.Problem, Hidden: hidden})
	}
	inventory.Changes = changes(p, state.Accepted)
	return inventory, nil
}

func requireOverseer(by intent.Principal) error {
	if !by.Has(intent.RoleAdmin) && !by.Has(intent.RoleAudit) {
		return intent.Refuse(intent.CodeMissingRole, "This takes the role %s or %s.", intent.RoleAdmin, intent.RoleAudit)
	}
	return nil
}

// approvable returns a gated tool, some of whose calls the person may approve.
func (a *Approver) approvable(by intent.Principal, name string) (*policy.Tool, error) {
	tool := a.opts.Policy.Current().Tool(name)
	switch {
	case tool == nil || !tool.Gated():
		return nil, intent.Refuse(intent.CodeInvalid, "There is no gated tool %.128q.", name)
	case !tool.MayApprove(by):
		return nil, intent.Refuse(intent.CodeMissingRole, "You do not hold the roles of an approver of %s.", tool.Name)
	}
	return tool, nil
}

func describeTool(tool *policy.Tool, accepted catalog.Accepted) api.Tool {
	spec := tool.Spec
	row := api.Tool{Name: tool.Name, Backend: tool.Call.Backend.Name, State: api.Served, Owner: spec.Owner, Roles: spec.Roles, Ungated: !tool.Gated(), Permit: tool.Permit()}
	if tool.Withheld(accepted) != nil {
		row.State = api.Withheld
	}
	if a := spec.Approval; a != nil {
		row.Approval = &api.ToolApproval{
			Roles: a.Roles, AnyOf: a.AnyOf, Exclude: a.Exclude, Quorum: max(a.Quorum, len(a.OneFromEach)), AllowSelf: a.AllowSelf, Observe: a.Observe, Rules: len(a.Rules),
		}
		for _, e := range a.Escalate {
			row.Approval.Escalations = append(row.Approval.Escalations, api.Escalation{After: e.After.String(), AnyOf: e.AnyOf})
		}
		if a.Amend != nil {
			row.Approval.Amendable = a.Amend.Fields
		}
	}
	if spec.RateLimit != "" {
		row.Limits = append(row.Limits, fmt.Sprintf("%d calls per %s", tool.Rate.Calls, policy.Span(tool.Rate.Per)))
	}
	for _, b := range spec.Budgets {
		limit := fmt.Sprintf("%d %s per %s by %s", b.Max, cmp.Or(b.Sum, "calls"), policy.Span(b.Per), b.By)
		if b.Name != "" {
			limit += ", shared as " + b.Name
		}
		row.Limits = append(row.Limits, limit)
	}
	row.Unlimited = row.Limits == nil
	return row
}

func changes(p *policy.Policy, accepted catalog.Accepted) (list []api.Change) {
	byKey := map[string]api.Change{}
	note := func(offer *catalog.Offer, withheld string) {
		byKey[offer.Key()] = api.Change{
			Acceptance: api.Acceptance{Backend: offer.Backend, Tool: offer.Tool, Hash: offer.Hash},
			Withholds:  slices.Compact(append(byKey[offer.Key()].Withholds, withheld)),
			Trusted:    accepted.Trusted(offer).Definition, Offered: offer.Definition,
		}
	}
	for _, tool := range p.Tools() {
		for _, offer := range tool.Offers {
			if accepted.Withholds(offer) {
				note(offer, tool.Name)
			}
		}
	}
	for _, backend := range p.Upstreams() {
		if offer := p.Introduction(backend); offer != nil && accepted.Withholds(offer) {
			note(offer, offer.Key())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		list = append(list, byKey[key])
	}
	return list
}

// Accept makes the definition that an administrator has read the one that their tenant may use. It takes a person.
func (a *Approver) Accept(ctx context.Context, by intent.Principal, seen api.Acceptance) (api.Acceptance, error) {
	return seen, a.administer(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if err := by.InPerson(); err != nil {
			return nil, err
		}
		switch offer := a.opts.Policy.Current().Catalog[seen.Backend].Offer(seen.Backend, seen.Tool); {
		case offer == nil:
			return nil, intent.Refuse(intent.CodeNotFound, "No upstream %.128q lists a tool %.128q.", seen.Backend, seen.Tool)
		case offer.Hash != seen.Hash:
			return nil, intent.Refuse(intent.CodeWrongDigest, "The tool's definition is no longer the one that you were shown.")
		case state.Accepted.Withholds(offer):
			return &control.Event{Acceptance: &offer.Pin}, nil
		}
		return nil, nil
	})
}
