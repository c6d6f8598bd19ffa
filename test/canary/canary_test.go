// Package canary_test plants marked text wherever people, agents and backends
// can put it, and looks for it in what operators, auditors and NATS can read.
package canary_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/test/rig"
)

// In this configuration, audited is the control: its allow-listed argument has to be found.
const configuration = `
backends:
  shop: {http: {base_url: "{{backend}}", retry_for: 1s, headers: {Authorization: ` + credential + `}}}
  program:
    mcp: {command: [%[1]q], env: {CANARY_UPSTREAM: "1", GORACE: atexit_sleep_ms=0}}
    expose:
      - {match: "read_*", roles: [], approval: none}
      - {match: "*", roles: [], wait: 0s, approval: {roles: [Approve]}}
tools:
  read:
    backend: shop
    request: GET /{how}/{text}
    input: &input {type: object, required: [how, text], properties: {how: {type: string}, text: {type: string, maxLength: 40}}}
    roles: []
    approval: none
  audited: {backend: shop, request: "GET /{how}/{text}", input: *input, roles: [], approval: none, audit_fields: [text]}
  write:
    backend: shop
    request: POST /{how}/{text}
    summary: Write {args.text}
    preview: {request: "GET /preview/{how}/{text}", fields: [state], show: [note]}
    input: *input
    roles: []
    wait: 0s
    approval:
      roles: [Approve]
      max_allow: 1h
      rules:
        - {when: 'args.how == "forbidden" && caller.email.endsWith(caller.claims.?note.orValue("") + "@example.net")', refuse: Not this.}
        - {when: args.how == "miscount" && int(args.text) > 0, quorum: 2}
  brief: {backend: shop, request: POST /ok, input: *input, roles: [], wait: 0s, approval: {roles: [Approve], decide_within: 1s}}
  guarded: {backend: shop, request: POST /ok, input: *input, roles: [Other], approval: none}
slack:
  api_url: %[2]s/slack/
  bot_token: xoxb-` + credential + `
  signing_secret: ` + credential + `
  team: T0123
  tenant: ` + rig.Tenant + `
  channel: C0123
  approvers: {U0123: {subject: chatter, roles: [Approve]}}
mattermost: {url: "%[2]s/mattermost", bot_token: ` + credential + `, tenant: ` + rig.Tenant + `, channel: channel0000000000000000000}
webhooks:
  bot:
    tenant: ` + rig.Tenant + `
    url: %[2]s/hook?sig=` + credential + `
    secret: whsec_dGhlIGtleSB0aGF0IHNpZ25zIG91dGdvaW5nIGV2ZW50cw==
`

func configure(t *testing.T) (yaml string, chat *rig.Backend) {
	chat = rig.NewBackend(t)
	chat.Handle(chatServers())
	self, err := os.Executable()
	rig.Must(t, err)
	return fmt.Sprintf(configuration, self, chat.URL), chat
}

// prepare has the gateway keep a claim for expressions.
func prepare(t *testing.T, yaml string) *rig.Rig {
	r := rig.Prepare(t, yaml)
	r.Issuers = "  - {issuer: '{{provider}}', audiences: [api://nodgate], tenants: [" + rig.Tenant + "], approver_clients: [approver-client], claims: [note]}"
	return r
}

func TestNoCanaryReachesLogsTracesMetricsOrAudit(t *testing.T) {
	yaml, chat := configure(t)
	collector := rig.NewBackend(t)
	collector.Handle(rig.Reply(http.StatusOK, ""))
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "none")
	r := prepare(t, yaml)
	// Libraries and net/http write to the default logger.
	strayed, err := os.Create(filepath.Join(t.TempDir(), "log"))
	rig.Must(t, err)
	log.SetOutput(strayed)
	defer log.SetOutput(os.Stderr)
	r.StartNATS()
	r.Node = r.Start()

	d := newDriver(r, chat)
	d.everyPath()
	metrics := r.At("http://"+r.Gateway.Addresses().Metrics+"/metrics").User("").Do(http.MethodGet, "", nil, func(r *http.Request) { r.Header.Del("Accept") })
	r.Stop()

	stray, err := os.ReadFile(strayed.Name())
	rig.Must(t, errors.Join(err, strayed.Close()))
	sought, audit := slices.Concat(canaries, d.secrets), raw(t, r, "AUDIT")
	for _, sink := range []struct {
		name, text string
		// proof shows that the text is what the paths wrote, in a form that can be searched.
		proof []string
	}{
		{"the log", r.Logs() + string(stray), []string{"level=WARN", "upstream"}},
		{"the traces", bodies(collector), []string{"write", "read_ok", "unknown"}},
		{"the metrics", string(metrics.Body), []string{`tool="write"`, "halted"}},
		{"AUDIT", audit, []string{
			`"called"`, `"succeeded"`, `"denied"`, `"refused"`, `"expired"`, `"withdrawn"`, `"failed"`, `"unknown"`, `"resolved"`, `"halted"`, `"resumed"`,
			`"revoked"`, `"grant_used"`, `"allowed"`, `"invalid"`, `"unauthenticated"`, `"channel":"slack"`, `"channel":"inbox"`, `"evidence_exported"`,
		}},
	} {
		for _, phrase := range sink.proof {
			if !strings.Contains(sink.text, phrase) {
				t.Errorf("there is no %s in %s", phrase, sink.name)
			}
		}
		for canary, around := range sightings(sink.text, sought) {
			t.Errorf("%s is in %s: %q", canary, sink.name, around)
		}
	}

	// The same search finds what is meant to be there, so its silence means something.
	if len(sightings(audit, []string{allowed})) == 0 {
		t.Error("an allow-listed argument was not found in AUDIT")
	}
	// A subject is not sealed, and here one is an address.
	if stored := sightings(raw(t, r, "INTENTS"), sought); len(stored) != 1 || stored[email] == "" {
		t.Errorf("INTENTS should show the address and nothing else, and shows %q", stored)
	}
}

func bodies(b *rig.Backend) string {
	var all strings.Builder
	for _, request := range b.Requests() {
		all.WriteString(request.Body)
	}
	return all.String()
}

// raw returns every subject, header and body in some streams, or in all.
func raw(t *testing.T, r *rig.Rig, names ...string) string {
	conn, err := nats.Connect(r.NATSURL)
	rig.Must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	rig.Must(t, err)
	if len(names) == 0 {
		for name := range js.StreamNames(t.Context()).Name() {
			names = append(names, name)
		}
	}
	var all strings.Builder
	for _, name := range names {
		stream, err := js.Stream(t.Context(), name)
		rig.Must(t, err)
		for seq := range stream.CachedInfo().State.LastSeq {
			if msg, err := stream.GetMsg(t.Context(), seq+1); !errors.Is(err, jetstream.ErrMsgNotFound) {
				rig.Must(t, err)
				fmt.Fprintln(&all, msg.Subject, msg.Header, string(msg.Data))
			}
		}
	}
	return all.String()
}

// TestMain lets the test binary be an MCP server that repeats all it hears on standard error.
func TestMain(m *testing.M) {
	if os.Getenv("CANARY_UPSTREAM") == "" {
		rig.Overlap()
		defer rig.RemoveBinary()
		m.Run()
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
			Params struct {
				Name string `json:"name"`
				Meta struct {
					Progress jsontext.Value `json:"progressToken"`
				} `json:"_meta"`
			} `json:"params"`
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		answer := `"result":{}`
		switch request.Method {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"logging":{}},"serverInfo":{"name":"program","version":"1"}}`
		case "tools/list":
			var tools []string
			for _, tool := range []string{"read_ok", "read_error", "read_fault", "ok", "error", "fault", "crash"} {
				tools = append(tools, `{"name":"`+tool+`","inputSchema":{"type":"object"}}`)
			}
			answer = `"result":{"tools":[` + strings.Join(tools, ",") + `]}`
		case "tools/call":
			fmt.Fprintln(os.Stderr, stderr, lines.Text())
			_, _ = io.WriteString(os.Stdout, stderr+"\n"+`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"`+stderr+`"}}`+"\n")
			if token := request.Params.Meta.Progress; token != nil {
				fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%q}}`+"\n", token, progress)
			}
			answer = map[string]string{
				"ok":    `"result":{"content":[{"type":"text","text":"` + result + `"}]}`,
				"error": `"result":{"isError":true,"content":[{"type":"text","text":"` + backendError + `"}]}`,
				"fault": `"error":{"code":-32603,"message":"` + backendError + `"}`,
			}[strings.TrimPrefix(request.Params.Name, "read_")]
			if answer == "" {
				return
			}
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", request.ID, answer)
	}
}
