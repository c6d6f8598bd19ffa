package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
)

// deviceProvider signs in whoever asks. Its first token is about to expire, and each refresh token works once.
func deviceProvider(t *testing.T) (address string, refreshes *atomic.Int32) {
	signer, mux := identitytest.New(t), http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	refreshes = new(atomic.Int32)
	answer := func(pattern string, body func(*http.Request) map[string]any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.MarshalWrite(w, body(r))
		})
	}
	answer("GET /.well-known/openid-configuration", func(*http.Request) map[string]any {
		return map[string]any{
			"issuer": server.URL, "jwks_uri": signer.URL + "/keys", "authorization_endpoint": server.URL + "/authorize",
			"token_endpoint": server.URL + "/token", "device_authorization_endpoint": server.URL + "/device",
		}
	})
	answer("POST /device", func(*http.Request) map[string]any {
		return map[string]any{"device_code": "device", "user_code": "ABCD-EFGH", "verification_uri": server.URL + "/verify", "expires_in": 600, "interval": 1}
	})
	answer("POST /token", func(r *http.Request) map[string]any {
		life := 30 * time.Second
		if r.FormValue("refresh_token") == "first" && refreshes.Add(1) == 1 {
			life = time.Hour
		} else if r.FormValue("device_code") != "device" {
			return map[string]any{"error": "invalid_grant"}
		}
		token := signer.Token(identitytest.Claims{"iss": server.URL, "azp": r.FormValue("client_id"), "exp": time.Now().Add(life).Unix()})
		return map[string]any{"access_token": token, "token_type": "Bearer", "refresh_token": "first"}
	})
	return server.URL, refreshes
}

func TestLoginKeepsATokenForPeopleOnly(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "NODGATE_TOKEN": ""} {
		t.Setenv(name, value)
	}
	issuer, refreshes := deviceProvider(t)
	file := filepath.Join(t.TempDir(), "nodgate.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `listen: 127.0.0.1:0
issuers: [{issuer: %q, audiences: [%q], approver_clients: [web, cli], sign_in: {client_id: web, cli_client_id: cli}}]
`, issuer, identitytest.Audience), 0o600))
	server := start(t, strings.NewReader(""), "serve", "-c", file)
	defer server.stop()
	url := server.await(`"msg":"listening","url":"([^"]+)"`)

	run(t, "", "list", "--url", url).want(1, "nodgate login")
	run(t, "", "login", "--device", "--url", url+"/").want(0, "ABCD-EFGH", "You are signed in", "as requester", "Roles: none")
	run(t, "", "list", "--url", url).want(0, "no pending intents")
	run(t, "", "inbox", "--url", url).want(0, "/inbox\n")
	if got := refreshes.Load(); got != 1 {
		t.Errorf("the token was refreshed %d times, want once", got)
	}
	dir, err := os.UserConfigDir()
	must(t, err)
	kept, _ := filepath.Glob(filepath.Join(dir, "nodgate", "logins", "*.json"))
	if info, err := os.Stat(strings.Join(kept, "")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the sign-in is kept as %v, %v", info, err)
	}

	for _, command := range [][]string{{"call"}, {"await", "abcd"}, {"withdraw", "abcd"}, {"stdio"}} {
		run(t, "", append(command, "--url", url)...).want(1, "there is no token")
	}
	run(t, "", "list", "--url", strings.Replace(url, "127.0.0.1", "localhost", 1)).want(1, "there is no token")
	run(t, "", "logout", "--url", url).want(0, "signed out")
	run(t, "", "list", "--url", url).want(1, "there is no token")
}

func TestInboxPrintsALinkForAPerson(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.approver.run("inbox").want(0, "/inbox/enter/", "signs in whoever opens it first")
	tm.agent.run("inbox").want(1, "Only a person")
	run(t, "", "login", "--url", tm.agent.url).want(1, "nodgate token --approver")
}
