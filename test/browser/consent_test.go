package browser_test

import (
	"net/http"
	"net/url"
	"testing"

	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/test/rig"
)

// Only a real browser holds the redirects that follow a form to the page's policy.
func TestAPersonConnectsAClientAndDisconnectsIt(t *testing.T) {
	t.Parallel()
	b, s, app := newTab(chromium(t), t), newSiteWith(t, "token: id, broker: true", "strong"), rig.NewBackend(t)
	app.Handle(rig.Reply(http.StatusOK, "Back at the client", "Content-Type", "text/plain"))
	client := oauth2.Config{RedirectURL: app.URL + "/back", Endpoint: oauth2.Endpoint{AuthURL: s.URL + "/oauth/authorize", TokenURL: s.URL + "/oauth/token"}}
	client.ClientID = rig.As[struct {
		ID string `json:"client_id"`
	}](s.User("").Do(http.MethodPost, "/oauth/register", map[string]any{"client_name": "Code editor", "redirect_uris": []string{client.RedirectURL}})).ID
	verifier, person := oauth2.GenerateVerifier(), approver(s.Rig, user{"tid": "00000000-0000-0000-0000-000000000001"})

	b.open(client.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)))
	b.see("Code editor", "a program on this device")
	b.inspect("consent")
	s.as(t, person, func() { b.click("[name=issuer]"); b.see("Back at the client") })
	answer, err := url.ParseQuery(eval[string](b, "location.search.slice(1)"))
	rig.Must(t, err)
	_, err = client.Exchange(t.Context(), answer.Get("code"), oauth2.VerifierOption(verifier))
	rig.Must(t, err)

	b.open(s.URL + "/inbox/account")
	s.as(t, person, func() { b.click("a.primary"); b.see("Code editor") })
	b.inspect("clients")
	b.click("[id^=disconnect-]")
	b.see("can no longer call as you")
}
