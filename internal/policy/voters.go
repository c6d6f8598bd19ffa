package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// maxComputed bounds the roles, or the people, that one expression can name.
const maxComputed = 200

// A roleList is roles, some of which may be computed from the call.
type roleList struct {
	fixed    []string
	computed []*expr.Template
}

func (c compiler) roles(written []string, env *expr.Env) (list roleList) {
	for _, role := range written {
		if !strings.Contains(role, "{") {
			list.fixed = append(list.fixed, role)
		} else if template, err := env.TemplateOf(role, expr.Texts); c.ok(err) {
			list.computed = append(list.computed, template)
		}
	}
	return list
}

// A panel is who decides on the calls that one rule, or no rule, covers.
type panel struct {
	roles, anyOf, seats roleList
	exclude             []*expr.Expr
	escalations         []escalation
}

type escalation struct {
	config.Escalation

	anyOf roleList
}

// panel compiles what a rule changes of the tool's panel. One that names its own approvers
// does not inherit escalations, which could hand a call for the board to whoever is on call.
func (c compiler) panel(spec config.Rule, p panel, env *expr.Env) panel {
	if spec.NamesApprovers() {
		p.roles, p.anyOf, p.escalations = c.at("roles").roles(spec.Roles, env), c.at("any_of").roles(spec.AnyOf, env), nil
	}
	if spec.OneFromEach != nil {
		p.seats = c.at("one_from_each").roles(spec.OneFromEach, env)
	}
	if exclude := c.at("exclude").expr(env, spec.Exclude, expr.Texts); exclude != nil {
		p.exclude = append(slices.Clip(p.exclude), exclude)
	}
	if spec.Escalate != nil {
		p.escalations = nil
	}
	for i, step := range spec.Escalate {
		p.escalations = append(p.escalations, escalation{step, c.at("escalate", strconv.Itoa(i), "any_of").roles(step.AnyOf, env)})
	}
	return p
}

// seat writes into terms who may decide on a call.
func (p panel) seat(terms *intent.Terms, call intent.Call) (err error) {
	scope := sync.OnceValue(func() expr.Scope { return Scope(call, "") })
	roles := func(list roleList) []string {
		all := list.fixed
		for _, template := range list.computed {
			more, problem := template.Each(scope(), maxComputed)
			if problem == nil && slices.ContainsFunc(more, func(role string) bool { return role == "" || len(role) > 255 }) {
				problem = errors.New("a role is empty or too long")
			}
			all, err, terms.Computed = slices.Concat(all, more), cmp.Or(err, problem), true
		}
		return all
	}
	// A list that comes out empty must not drop its condition.
	needed := func(list roleList) []string {
		all := roles(list)
		if len(all) == 0 && list.computed != nil {
			err = cmp.Or(err, errors.New("it names no role, so nobody could decide"))
		}
		return all
	}
	terms.Roles, terms.AnyOf, terms.OneFromEach = needed(p.roles), needed(p.anyOf), needed(p.seats)
	for _, e := range p.escalations {
		terms.Escalations = append(terms.Escalations, intent.Escalation{After: e.After, AnyOf: roles(e.anyOf), SlackChannel: e.SlackChannel, MattermostChannel: e.MattermostChannel})
	}
	for _, exclude := range p.exclude {
		names, problem := exclude.Texts(scope())
		if len(names) > maxComputed {
			problem = fmt.Errorf("it excludes more than %d people", maxComputed)
		}
		for _, name := range names {
			if name = strings.TrimSpace(name); name != "" {
				terms.Exclude = append(terms.Exclude, name)
			}
			// An agent must not get its beneficiary a vote by spelling them with a character that nobody sees.
			if normal := spellings(name)[0]; normal != "" && !strings.EqualFold(normal, name) {
				terms.Exclude = append(terms.Exclude, normal)
			}
		}
		err, terms.Computed = cmp.Or(err, problem), true
	}
	return err
}

// mayAdmit reports whether somebody could have a say in some call. A computed role could be any.
func (p panel) mayAdmit(person intent.Principal) bool {
	holdsOne := func(list roleList) bool {
		return list.computed != nil || slices.ContainsFunc(list.fixed, func(role string) bool { return person.Has(role) })
	}
	return person.Has(p.roles.fixed...) && (p.anyOf.fixed == nil || holdsOne(p.anyOf)) ||
		slices.ContainsFunc(p.escalations, func(e escalation) bool { return holdsOne(e.anyOf) })
}
