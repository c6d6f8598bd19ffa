package doctor

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/cli/hook"
)

// hooks examines this user's coding agents. One without the hook is reported only if the gateway has permits for it.
func (e *exam) hooks(context.Context) {
	wanted := false
	if e.cfg != nil {
		_, wanted = e.cfg.Tools[hook.ShellPermit]
	}
	for _, agent := range hook.Agents {
		switch file, err := hook.Check(agent); {
		case errors.Is(err, hook.ErrNoAgent), errors.Is(err, hook.ErrMissing) && !wanted:
		case errors.Is(err, hook.ErrMissing):
			e.report("hook "+agent, Warning, "run nodgate init --personal --install, or for a team's gateway nodgate hook "+agent+" --entry",
				"it is missing from %s, so the agent's shell and editor are not gated", file)
		case err != nil:
			e.explained("hook "+agent, err, "install the hook again")
		default:
			e.ok("hook "+agent, "it is in %s", file)
		}
	}
}
