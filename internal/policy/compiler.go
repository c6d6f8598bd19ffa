package policy

import (
	"slices"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
)

// A compiler stands at one key of the configuration, and gathers the problems that it finds.
type compiler struct {
	cfg      *config.Config
	path     []string
	problems *[]error
	// offered finds a tool of the upstream whose rules are being compiled.
	offered func(tool string) *catalog.Offer
	// spelling has the arguments of all the tools that the rule covers, once they are known.
	spelling func() arguments.Spelling
}

func (c compiler) at(keys ...string) compiler {
	c.path = slices.Concat(c.path, keys)
	return c
}

// ok records err, if there is one.
func (c compiler) ok(err error) bool {
	if err != nil {
		*c.problems = append(*c.problems, c.cfg.Problem(err, c.path...))
	}
	return err == nil
}

// expr returns nil for an empty source.
func (c compiler) expr(env *expr.Env, source string, want expr.Want) *expr.Expr {
	if source == "" {
		return nil
	}
	compiled, err := env.Compile(source, want)
	c.ok(err)
	return compiled
}

// fields returns nil for no paths.
func (c compiler) fields(paths []string) fields.Set {
	set, err := fields.Parse(paths)
	c.ok(err)
	return set
}
