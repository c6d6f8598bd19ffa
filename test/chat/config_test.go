package chat_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	issuer     = "issuers: [{issuer: https://login.example.com, audiences: [api], approver_clients: [cli], tenants: [%s]}]\n"
	guid       = "abcdef01-2345-6789-abcd-ef0123456789"
	slackBlock = "slack: {bot_token: token, signing_secret: secret, team: T1, channel: C1}\n"
)

// check starts nothing, and so connects to nothing.
func check(tenants, yaml string, services ...gateway.Service) error {
	cfg, err := config.Parse("nodgate.yaml", []byte(strings.Replace(issuer, "%s", tenants, 1)+yaml))
	if err != nil {
		return err
	}
	return gateway.Check(cfg, services)
}

func TestMistakesInTheConfigurationAreNamed(t *testing.T) {
	t.Parallel()
	slackWith := func(from, to string) string { return strings.Replace(slackBlock, from, to, 1) }
	for _, c := range []struct{ tenants, yaml, want string }{
		{guid + ", other", slackBlock, "slack.tenant: is missing, and the issuers have several"},
		{guid, slackWith("C1", "C1, tenant: other"), "slack.tenant: is not a tenant of any issuer"},
		{guid, slackWith("signing_secret: secret, ", ""), "or app_token for Socket Mode"},
		{guid, slackWith("T1", "acme.slack.com"), "slack.team: is not a workspace's ID"},
		{guid, slackWith("C1", "C1, approvers: {'@first': {subject: s, roles: [A]}}"), "is not a user's ID"},
		{guid, slackWith("C1", "C1, api_url: 'http://chat.example.com'"), "slack.api_url: is plain http"},
		{guid, slackWith("token,", "'${NODGATE_TEST_UNSET}',"), "NODGATE_TEST_UNSET"},
		{guid, "mattermost: {url: https://chat.example.com, bot_token: token, channel: town-square}", "is not a channel's ID"},
		{guid, "webhooks: {a: {url: https://bot.example.com}}", "webhooks.a.secret: is missing"},
		{guid, "webhooks: {a: {url: https://bot.example.com, secret: whsec_c2hvcnQ=}}", "webhooks.a.secret: is not 24 to 64 bytes"},
		{guid, "webhooks: {a: {url: 'http://bot.example.com/?sig=1', format: teams}}", "webhooks.a.url: is plain http"},
		{guid, strings.NewReplacer("[iban]", "[IBAN]", "{{backend}}", "https://shop.example.com").Replace(shop), `did you mean "iban"?`},
	} {
		if err := check(c.tenants, c.yaml); err == nil || !hasAll(err.Error(), "nodgate.yaml:", c.want) {
			t.Errorf("got %v, want %q, for %s", err, c.want, c.yaml)
		}
	}
	rig.Must(t, check(guid, slackBlock))
	rig.Must(t, check(guid+", other", slackWith("C1", "C1, tenant: "+strings.ToUpper(guid))))
	// Only the approver service needs the secrets.
	rig.Must(t, check(guid, "nats: {url: 'nats://127.0.0.1'}\n"+slackWith("token,", "'${NODGATE_TEST_UNSET}',"), gateway.MCP, gateway.Executor))
}

func TestTheExamplesInTheDocsLoad(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/chat.md")
	rig.Must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\r?\n((?:slack|mattermost|webhooks):.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) < 4 {
		t.Fatalf("the page has %d examples, want one for each channel", len(examples))
	}
	for _, example := range examples {
		yaml := regexp.MustCompile(`\$\{\w+_URL\}`).ReplaceAllString(example[1], "https://hooks.example.com/run?sig=1")
		rig.Must(t, check(guid, regexp.MustCompile(`\$\{\w+\}`).ReplaceAllString(yaml, whsec(eventKey))))
	}
}
