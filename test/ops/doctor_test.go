package ops_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/cli/doctor"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/test/rig"
)

type checkup struct {
	OK       bool             `json:"ok"`
	Findings []doctor.Finding `json:"findings"`
	t        *testing.T
}

func examine(t *testing.T, file, token string, flags ...string) checkup {
	t.Helper()
	var out bytes.Buffer
	code := cli.Main(t.Context(), append([]string{"doctor", "--json", "-c", file, "--token=-"}, flags...), strings.NewReader(token), &out, &out)
	c := checkup{t: t}
	if err := json.Unmarshal(out.Bytes(), &c); err != nil || c.OK != (code == 0) || strings.Contains(out.String(), "xoxb-") {
		t.Fatalf("doctor ended with %d: %s", code, &out)
	}
	for _, f := range c.Findings {
		if f.Result != doctor.OK && f.Fix == "" {
			t.Errorf("there is no fix for %+v", f)
		}
	}
	return c
}

func (c checkup) want(check string, result doctor.Result, phrase string) doctor.Finding {
	c.t.Helper()
	i := slices.IndexFunc(c.Findings, func(f doctor.Finding) bool {
		return strings.HasPrefix(f.Check, check) && f.Result == result && strings.Contains(f.Detail+" "+f.Fix, phrase)
	})
	if i < 0 {
		c.t.Fatalf("want %s %s with %q among %+v", check, result, phrase, c.Findings)
	}
	return c.Findings[i]
}

func TestDoctorBesideARunningGateway(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	file := r.ConfigFile()
	c := examine(t, file, "\ufeffBearer "+r.Token("requester", []string{"Ask"}, nil)+"\r\n")
	for _, check := range []string{"configuration", "nats", "storage", "key call.key", "key decision.key", "key audit", "issuer", "clock", "backend once"} {
		c.want(check, doctor.OK, "")
	}
	c.want("token", doctor.OK, "2 of the 3 tools")
	if !c.OK || len(r.Backend.Requests()) > 0 {
		t.Errorf("healthy: %t; the backend got %v", c.OK, r.Backend.Requests())
	}
	for claim, value := range (identitytest.Claims{"aud": "other", "iss": "other", "tid": "other", "exp": 1, "nbf": time.Now().Add(time.Hour).Unix()}) {
		if got := examine(t, file, r.Token("requester", nil, identitytest.Claims{claim: value})).want("token", doctor.Failed, ""); got.Claim != claim {
			t.Errorf("a bad %s gave %+v", claim, got)
		}
	}
	examine(t, file, r.Token("requester", nil, nil)).want("token", doctor.Warning, "roles_claim")

	keys := filepath.Join(r.Dir, "data", "keys")
	rig.Must(t, os.Chmod(filepath.Join(keys, "decision.key"), 0o644))
	rig.Must(t, os.Remove(filepath.Join(keys, "call.key")))
	c = examine(t, file, "")
	c.want("key decision.key", doctor.Failed, "chmod 600")
	c.want("key call.key", doctor.Failed, "missing")
}

func TestDoctorFindsWhatIsBrokenAndWritesNothing(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	r := rig.Prepare(t, fmt.Sprintf(`
backends:
  untrusted: {http: {base_url: %q, headers: {Authorization: "${NODGATE_TEST_UNSET}"}}}
  absent: {mcp: {command: [./absent]}}
`, untrusted.URL))
	r.Provider.SetDown(true)
	c := examine(t, r.ConfigFile(), "")
	c.want("issuer", doctor.Failed, "discovery")
	c.want("backend untrusted", doctor.Failed, "tls.ca")
	c.want("backend untrusted", doctor.Failed, "NODGATE_TEST_UNSET")
	c.want("backend absent", doctor.Failed, "install")
	if files, _ := os.ReadDir(r.Dir); len(files) != 1 {
		t.Errorf("doctor left %v", files)
	}
	r.YAML = "retention: soon"
	examine(t, r.ConfigFile(), "").want("configuration", doctor.Failed, "retention")
}

func TestDoctorNoticesAWrongClock(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Shop)
	keys, err := json.Marshal(r.Provider.JWK())
	rig.Must(t, err)
	ahead := rig.NewBackend(t)
	ahead.Handle(rig.Reply(http.StatusOK, fmt.Sprintf(`{"issuer":%q,"jwks_uri":%[1]q,"keys":[%s]}`, ahead.URL, keys),
		"Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)))
	r.YAML = "  - {issuer: \"" + ahead.URL + "\", audiences: [nodgate]}\n"
	examine(t, r.ConfigFile(), "").want("clock", doctor.Failed, ahead.URL)
}

func TestDoctorAsksSlack(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, `slack: {bot_token: xoxb-1, signing_secret: s, team: T1, channel: C1, tenant: `+rig.Tenant+`, api_url: "{{backend}}/api/"}`)
	r.Backend.Handle(
		rig.Reply(http.StatusOK, `{"ok":true,"team_id":"T1","user":"nodgate"}`),
		rig.Reply(http.StatusOK, `{"ok":false,"error":"invalid_auth"}`),
		rig.Reply(http.StatusOK, `{"ok":true,"team_id":"T2"}`),
		rig.Reply(http.StatusOK, `{"ok":true,"team_id":"T1"}`, "X-OAuth-Scopes", "users:read"))
	examine(t, r.ConfigFile(), "").want("slack", doctor.OK, "T1")
	for _, phrase := range []string{"invalid_auth", "slack.team", "chat:write"} {
		examine(t, r.ConfigFile(), "").want("slack", doctor.Failed, phrase)
	}
	if got := r.Backend.Requests()[0]; got.URI != "/api/auth.test" || got.Body != "token=xoxb-1" {
		t.Errorf("Slack got %+v", got)
	}
}

func TestDoctorOnExternalNATS(t *testing.T) {
	t.Parallel()
	for always, result := range map[bool]doctor.Result{true: doctor.OK, false: doctor.Failed} {
		r := rig.Prepare(t, rig.Shop)
		s := startNATS(t, always)
		r.NATSURL = s.ClientURL()
		c := examine(t, r.ConfigFile(), "", "--nats-monitor", "http://"+s.MonitorAddr().String())
		c.want("durability", result, "syncs")
		if c.want("streams", doctor.Warning, "there is no store"); s.GlobalAccount().JetStreamUsage().Streams > 0 {
			t.Error("doctor created a stream")
		}
		if !always {
			continue
		}
		node := r.Start()
		node.Agent("requester", "Ask").Ask("cancel_order", order)
		node.Audit()
		callKey := filepath.Join(r.Dir, "data", "keys", "call.key")
		rig.Must(t, os.Remove(callKey))
		_, err := keyfile.CreateSecret(callKey)
		rig.Must(t, err)
		file := r.ConfigFile()
		rig.Must(t, os.WriteFile(file, []byte(strings.Replace(read(t, file), "nats: {", "nats: {replicas: 3, ", 1)), 0o600))
		c = examine(t, file, "")
		c.want("durability", doctor.Unchecked, "--nats-monitor")
		c.want("streams", doctor.Failed, "nats stream edit INTENTS --replicas 3")
		c.want("storage", doctor.Warning, "admission.max_bytes")
		c.want("key decision.key", doctor.OK, "fingerprint")
		c.want("key call.key", doctor.Failed, "not the key that this store uses")
		c.want("key audit", doctor.OK, "fingerprint")
		node.Stop()
		auditKey := filepath.Join(r.Dir, "data", "keys", "audit.1.key")
		rig.Must(t, os.Remove(auditKey))
		_, err = keyfile.CreatePrivate(auditKey)
		rig.Must(t, err)
		examine(t, file, "").want("key audit", doctor.Failed, "not the key that this store uses")
	}
}

func TestDoctorAsksTheSystemAccount(t *testing.T) {
	t.Parallel()
	system := server.NewAccount("SYS")
	s := startNATS(t, false, func(o *server.Options) {
		o.ServerName, o.Accounts, o.SystemAccount = "hasty", []*server.Account{system}, "SYS"
		o.Users, o.NoAuthUser = []*server.User{{Username: "operator", Account: system}}, "operator"
	})
	user, err := nkeys.CreateUser()
	rig.Must(t, err)
	seed, err := user.Seed()
	rig.Must(t, err)
	r := rig.Prepare(t, rig.Shop)
	credentials := filepath.Join(r.Dir, "system.creds")
	rig.Must(t, os.WriteFile(credentials, seed, 0o600))
	r.NATSURL = s.ClientURL()
	examine(t, r.ConfigFile(), "", "--nats-system-credentials", credentials).want("durability", doctor.Failed, "hasty acknowledges before it syncs")
}
