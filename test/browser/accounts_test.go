package browser_test

import (
	"testing"

	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAPersonConnectsAnAccountAndRemovesIt(t *testing.T) {
	t.Parallel()
	b, r := newTab(chromium(t), t), rig.Prepare(t, "")
	provider := standin.New(t, r.Provider)
	provider.With(func(state *standin.State) { state.User = "ada-at-forge" })
	r.YAML = `backends:
  forge: &forge {http: {base_url: "{{backend}}", as_caller: {by: connect, issuer: "` + provider.URL + `", client_id: gate, client_secret: ` + standin.Secret + `}}}
  tracker: *forge
tools:
  whoami: {backend: forge, request: GET /user, roles: [], approval: none}
`
	r.Node = r.Start()
	b.enter(r.Person("ada"))
	b.click(".me")
	b.click("#backends")
	b.click(`[aria-label="Connect forge"]`)
	b.see("Connect your account at forge?")
	b.inspect("backend")
	b.click("#connect")
	b.see("Connected as ada-at-forge", "Not connected")
	b.inspect("backends")
	b.leave("location.reload()")
	rig.Lacks(t, eval[string](b, "document.body.innerText"), "can now make its call")
	b.click(`[aria-label="Remove forge"]`)
	b.see("Remove your account at forge?")
	b.inspect("backend-remove")
	b.click("#confirm")
	b.see("Your accounts at backends")
	rig.Lacks(t, eval[string](b, "document.body.innerText"), "ada-at-forge")
}
