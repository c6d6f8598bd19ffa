package trial_test

import (
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

func TestInitWritesCasesThatPass(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--issuer", "https://id.example.com", "--client-id", "nodgate"}} {
		dir := t.TempDir()
		run(t, 0, append([]string{"init", dir}, flags...)...)
		rig.Contains(t, run(t, 0, "test", filepath.Join(dir, config.CasesFile)), "3 passed")
	}
}

func TestWhatIsNotEnforcedIsShownLoudly(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `
tools:
  deploy:
    permit: true
    roles: []
    approval: {any_of: [Lead, Maintainer], exclude: caller.email, escalate: [{after: 10m, any_of: OnCall}], observe: true}
`)
	rig.Contains(t, run(t, 0, "tools", "--url", r.URL, "--token", r.Person("admin", intent.RoleAdmin).Token),
		"(permit)", "OBSERVED, would be 1 of (Lead or Maintainer), not caller.email, after 10m0s also OnCall", "NOT ENFORCED: deploy")
	said, _ := command.Run(t, "doctor", "-c", r.ConfigFile())
	rig.Contains(t, said, "warning    observe: NOT ENFORCED: calls of deploy")
	for _, flags := range [][]string{{"-c", r.ConfigFile()}, {"--url", r.URL, "--token", r.Agent("requester").Token}} {
		rig.Contains(t, run(t, 0, append([]string{"explain", "deploy"}, flags...)...), "the gateway sends nothing")
	}
}
