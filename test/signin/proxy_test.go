package signin_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// A process reads the variables once, so the gateway has one of its own. The proxy passes nothing on.
func TestProvidersAndChatsAreReachedThroughTheProxy(t *testing.T) {
	t.Parallel()
	if os.Getenv("BEHIND_A_PROXY") != "" {
		r := rig.Prepare(t, rig.Shop+`slack: {api_url: "https://slack.invalid/api/", bot_token: xoxb-1, app_token: xapp-1, team: T1, channel: C1, tenant: "{{provider}}"}
webhooks: {teams: {url: "https://teams.invalid/hook", format: teams, tenant: "{{provider}}"}}
mattermost: {url: "https://mattermost.invalid", bot_token: x, channel: channel0000000000000000000, tenant: "{{provider}}"}`)
		r.YAML = strings.ReplaceAll(r.YAML, "{{provider}}", r.Provider.URL)
		r.Issuers = "  - {issuer: '{{provider}}', audiences: [api://nodgate], approver_clients: [a]}\n  - {issuer: https://id.invalid, audiences: [a]}"
		r.Start().Agent("ada", "Ask").Ask("send_payment", `{"amount_cents":1}`)
		_, _ = io.Copy(io.Discard, os.Stdin) // The test closes it.
		return
	}
	var asked rig.Buffer
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&asked, r.Method, r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	gateway := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	gateway.Env = []string{"BEHIND_A_PROXY=1", "HTTPS_PROXY=" + proxy.URL}
	running, err := gateway.StdinPipe()
	rig.Must(t, errors.Join(err, gateway.Start()))
	for _, host := range []string{"id", "slack", "teams", "mattermost"} {
		rig.Eventually(t, host+" is asked for", func() bool { return strings.Contains(asked.String(), "CONNECT "+host+".invalid:443") })
	}
	rig.Must(t, errors.Join(running.Close(), gateway.Wait()))
}
