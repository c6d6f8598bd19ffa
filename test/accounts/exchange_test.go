package accounts_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	client     = `client_id: nodgate, client_secret: ` + standin.Secret
	exchanging = `{by: exchange, token_url: "{{idp}}/token", ` + client + `, params: {audience: orders}}`
	onBehalf   = `{by: on_behalf_of, token_url: "{{idp}}/{tid}/oauth2/v2.0/token", ` + client + `, scopes: [Mail.Send]}`
)

func TestExchange(t *testing.T) {
	s := start(t, exchanging)
	ada, bob := s.Agent("ada"), s.Agent("bob")
	s.idp.With(func(state *standin.State) { state.Lifetime = 0 })
	ada.Call("whoami", `{}`).WantText(`"ada"`)
	ada.Call("whoami", `{}`).WantText(`"ada"`)
	rig.Equal(t, s.idp.Read().Exchanged, []string{ada.Token})
	asked := bob.Ask("merge", `{}`)
	s.Restart()
	bob = s.Connect(bob.Token)
	s.approved(bob, asked).Want(intent.Succeeded, `"bob"`)

	asked = bob.Ask("close", `{}`)
	s.idp.EndAccess()
	s.approved(bob, asked).Want(intent.Failed, "does not accept", "Make the call again")
	bob.Call("whoami", `{}`).WantText(`"bob"`)

	ended := s.Connect(s.Token("cy", nil, identitytest.Claims{"ended": true}))
	rig.Lacks(t, ended.Call("merge", `{}`).WantRefusal(intent.CodeNoAccount, "invalid_request", "sign in again").Text+s.Logs(), ended.Token)
	s.idp.With(func(state *standin.State) { state.Echo = true })
	s.Agent("dee").Call("whoami", `{}`).WantRefusal(intent.CodeNoAccount, "good at the gateway too")
}

func TestNothingIsSentWithALapsedToken(t *testing.T) {
	s := prepare(t, exchanging)
	s.YAML = `backends: {forge: {http: {base_url: "{{backend}}", as_caller: ` + strings.ReplaceAll(exchanging, "{{idp}}", s.idp.URL) + `}}}` + tools
	s.Node = s.Start()
	s.idp.With(func(state *standin.State) { state.Lifetime = 1 })
	ada := s.Agent("ada")
	asked := ada.Ask("close", `{}`)
	time.Sleep(time.Second) // No event marks the end of a token's life.
	s.approved(ada, asked).Want(intent.Failed, "has lapsed")
	s.Backend.WantEffects(0)
}

func TestOnBehalfOf(t *testing.T) {
	s := start(t, onBehalf)
	ada := s.Agent("ada")
	asked := ada.Ask("merge", `{}`)
	s.idp.EndAccess()
	s.approved(ada, asked).Want(intent.Succeeded, `"ada"`)
	rig.Equal(t, []int{len(s.idp.Read().Exchanged), s.idp.Read().Refreshes}, []int{1, 1})

	s.Connect(s.Token("bob", nil, identitytest.Claims{"ended": true})).Call("merge", `{}`).WantRefusal(intent.CodeNoAccount, "AADSTS500133", "sign in again")
	s.Connect(s.Token("ci", nil, identitytest.Claims{"idtyp": "app"})).Call("merge", `{}`).WantRefusal(intent.CodeNeedsUser)
	risky := s.User(s.Token("cy", nil, identitytest.Claims{"risky": true}))
	for path, body := range map[string]string{
		"/mcp":        `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"merge","arguments":{}}}`,
		"/v1/intents": `{"tool":"merge","arguments":{}}`,
	} {
		response := risky.Do(http.MethodPost, path, []byte(body))
		rig.Equal(t, response.Status, http.StatusUnauthorized)
		rig.Contains(t, response.Header.Get("WWW-Authenticate"), "insufficient_claims", base64.StdEncoding.EncodeToString([]byte(standin.StepUp)))
	}
}

func TestAMisconfiguredExchangeSaysWhoCanMendIt(t *testing.T) {
	t.Parallel()
	for advice, asCaller := range map[string]string{
		"invalid_target":         strings.Replace(exchanging, "orders", "other", 1),
		"consent to the backend": strings.Replace(onBehalf, "Mail.Send", "Files.Read", 1),
		"that callers' tokens":   strings.Replace(onBehalf, "nodgate", "other", 1),
	} {
		t.Run(advice, func(t *testing.T) {
			start(t, asCaller).Agent("ada").Call("whoami", `{}`).WantRefusal(intent.CodeNoAccount, advice, "An administrator")
		})
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	s := prepare(t, connecting)
	for backend, problem := range map[string]string{
		`http: {base_url: "https://a.invalid", headers: {PRIVATE-TOKEN: x}, as_caller: {by: connect, issuer: "https://a.invalid"}}`:     "shared credential",
		`http: {base_url: "https://a.invalid", headers: {authorization: x}, as_caller: {by: connect, issuer: "https://a.invalid"}}`:     "shared credential",
		`mcp: {url: "http://a.invalid/mcp", as_caller: {by: connect}}`:                                                                  "use https",
		`mcp: {url: "https://a.invalid/mcp", as_caller: {by: connect, client_id: a}}`:                                                   "issuer",
		`mcp: {url: "https://a.invalid/mcp", shared: true, as_caller: {by: connect}}`:                                                   "own sessions",
		`mcp: {command: [a], as_caller: {by: connect}}`:                                                                                 "only with url",
		`http: {base_url: "https://a.invalid", as_caller: {by: on_behalf_of, token_url: "https://a.invalid/common/oauth2/v2.0/token"}}`: "no tenant",
	} {
		s.YAML = "backends: {a: {" + backend + "}}"
		_, err := config.Load(s.ConfigFile())
		rig.Contains(t, fmt.Sprint(err), problem)
	}
}
