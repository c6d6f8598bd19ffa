package config_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
)

// sample has 14 lines and ends inside its tool, so tests can append to either level.
const sample = `issuers:
  - issuer: https://login.example.com
    audiences: [api]
    approver_clients: [cli]
backends:
  shop:
    http:
      base_url: https://shop.example.com/api
tools:
  cancel_order:
    backend: shop
    request: POST /orders/{id}/cancel
    roles: [Cancel]
    approval: {roles: [Approve]}
`

func edit(t *testing.T, old, replacement string) string {
	t.Helper()
	if strings.Count(sample, old) != 1 {
		t.Fatalf("%q is not in the sample exactly once", old)
	}
	return strings.Replace(sample, old, replacement, 1)
}

// withHTTP adds a key to the sample's backend, on line 9.
func withHTTP(t *testing.T, line string) string {
	t.Helper()
	return edit(t, "tools:", "      "+line+"\ntools:")
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("nodgate.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func refuse(t *testing.T, text string) config.Problems {
	t.Helper()
	_, err := config.Parse("nodgate.yaml", []byte(text))
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		t.Fatalf("got %v, want Problems", err)
	}
	return problems
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(config.Config{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "nodgate.yaml")
	if _, err := config.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: got %v", err)
	}
	if err := os.WriteFile(path, []byte(sample), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	limits := config.ToolLimits{ArgumentBytes: 64 << 10, Depth: 16, ArrayLength: 1000, ResultBytes: 64 << 10}
	same(t, got, &config.Config{
		Listen:  "127.0.0.1:8080",
		DataDir: filepath.Join(dir, "data"),
		Issuers: []endpoint.Issuer{{
			Issuer: "https://login.example.com", Audiences: []string{"api"}, ApproverClients: []string{"cli"},
			RolesClaim: "roles", Algorithms: []string{"RS256"},
		}},
		Inbox:     config.Inbox{Enabled: true, SessionFor: 12 * time.Hour, LinkFor: 168 * time.Hour},
		Retention: 720 * time.Hour, Admission: config.Admission{AuditLag: 5 * time.Minute, ReserveBytes: 256 << 20},
		Limits: config.Limits{RequestBytes: 4 << 20, OpenIntents: 100, CallsInFlight: 256, ToolLimits: limits},
		Backends: map[string]config.Backend{"shop": {Concurrency: 64, Breaker: endpoint.Breaker{Failures: 10, Cooldown: 5 * time.Second}, HTTP: &endpoint.HTTPBackend{
			BaseURL: "https://shop.example.com/api", IdempotencyHeader: "Idempotency-Key", Timeout: 30 * time.Second, RetryFor: 2 * time.Minute,
		}}},
		Tools: map[string]config.Tool{"cancel_order": {
			Backend: "shop", Operation: config.Operation{Request: "POST /orders/{id}/cancel", Encoding: config.JSON}, Input: []byte(`{"type":"object"}`),
			ToolPolicy: config.ToolPolicy{
				Roles: []string{"Cancel"}, Wait: 45 * time.Second, Limits: limits,
				Approval: &config.Approval{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: 15 * time.Minute, RunWithin: 5 * time.Minute},
			},
		}},
	})
}

func TestLocalIssuerAndPaths(t *testing.T) {
	t.Parallel()
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "key.pem")
	text := edit(t, "https://login.example.com", "local\n    public_key: keys/issuer.pub") +
		"tls: {cert: ../cert.pem, key: '" + elsewhere + "'}\nnats: {url: 'nats://a:4222, b', credentials: n.creds, ca: ca.pem}"
	c, err := config.Parse(filepath.Join(dir, "nodgate.yaml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	same(t, c.Issuers[0].Algorithms, []string{"EdDSA"})
	same(t, c.Issuers[0].PublicKey, filepath.Join(dir, "keys", "issuer.pub"))
	same(t, *c.TLS, config.TLS{Cert: filepath.Join(filepath.Dir(dir), "cert.pem"), Key: elsewhere})
	same(t, *c.NATS, config.NATS{URL: "nats://a:4222, b", Credentials: filepath.Join(dir, "n.creds"), CA: filepath.Join(dir, "ca.pem"), Replicas: 1})
}

func TestExplicitZerosStay(t *testing.T) {
	t.Parallel()
	text := strings.NewReplacer("[Approve]", "[Approve], quorum: 0", "[Cancel]", "[]", "approver_clients: [cli]", "").Replace(sample)
	tool := parse(t, text+"    wait: 0s\n    annotations: {read_only: false}").Tools["cancel_order"]
	same(t, tool.Approval.Quorum, 0)
	same(t, tool.Wait, 0)
	same(t, tool.Roles, []string{})
	same(t, tool.Annotations, config.Annotations{ReadOnly: new(false)})
}

func TestToolsInheritLimits(t *testing.T) {
	t.Parallel()
	c := parse(t, sample+"    limits: {depth: 16, result_bytes: 1.5MB}\nlimits: {depth: 4, array_length: 7, request_bytes: 2 KiB}")
	same(t, c.Tools["cancel_order"].Limits, config.ToolLimits{ArgumentBytes: 2048, Depth: 16, ArrayLength: 7, ResultBytes: 1_500_000})
}

func TestAccepted(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		sample + "listen: 127.0.0.1:0",
		sample + "listen: '[::1]:8080'\npublic_url: http://localhost:8080",
		sample + "listen: :8080\npublic_url: https://gate.example.com",
		sample + "listen: 0.0.0.0:443\ntls: {cert: c, key: k}",
		sample + "    wait: 10m\nlimits: {request_bytes: 6MiB, argument_bytes: 6MiB, result_bytes: 6MiB}",
		edit(t, "[Approve]", "[Approve], quorum: 10, decide_within: 168h, run_within: 12h"),
		edit(t, "https://login.example.com", "http://127.0.0.1:9000"),
		edit(t, "https://login.example.com", "https://login.example.com/{tenantid}/v2.0"),
		edit(t, "cancel_order", strings.Repeat("a.-_", 32)),
		withHTTP(t, "retry_for: 12h"),
	} {
		parse(t, text)
	}
	same(t, parse(t, sample+"public_url: HTTPS://Gate.Example.com/").PublicURL, "https://gate.example.com")
}

func TestSameFileSavedOtherwise(t *testing.T) {
	t.Parallel()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":              "\ufeff" + sample,
		"UTF-16":           utf16,
		"document markers": "---\n" + sample + "---\n",
		"empty blocks":     sample + "    description:\nlimits:\n  # depth: 3\n",
		"letter case":      withHTTP(t, "idempotent: No") + "    encoding: JSON\nlimits: {request_bytes: 4mib}",
		"trailing slash":   edit(t, "/api", "/api/"),
	} {
		t.Run(name, func(t *testing.T) { same(t, parse(t, text), parse(t, sample)) })
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	t.Parallel()
	c := parse(t, edit(t, "cancel_order:", "cancel_order: &cancel")+`
  get_order: &get
    approval: none
    <<: *cancel
    request: GET /order
  list_orders:
    <<: [*get, *cancel]
`)
	want := c.Tools["cancel_order"]
	want.Approval, want.Request = nil, "GET /order"
	same(t, c.Tools["get_order"], want)
	same(t, c.Tools["list_orders"], want)
}

func TestInputBecomesExactJSON(t *testing.T) {
	t.Parallel()
	c := parse(t, sample+`    description: Costs ${PRICE} or $${LESS}.
    input:
      z: [9007199254740993, 123456789012345678901234567890, 0.10, 1e999, -0]
      a: [True, ~, "12", 2024-01-02, no, "${UNSET}", "é\n\""]
      200: {}
`)
	same(t, string(c.Tools["cancel_order"].Input), `{"z":[9007199254740993,123456789012345678901234567890,0.10,1e999,-0],`+
		`"a":[true,null,"12","2024-01-02","no","${UNSET}","é\n\""],"200":{}}`)
	same(t, c.Tools["cancel_order"].Description, "Costs ${PRICE} or $${LESS}.")
}

func TestIsLoopback(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]bool{
		"127.0.0.1": true, "127.8.9.1": true, "::1": true, "[::1]": true, "::ffff:127.0.0.1": true, "LocalHost": true,
		"": false, "0.0.0.0": false, "::": false, "192.0.2.1": false, "localhost.example.com": false, "127.0.0.1.example.com": false,
	} {
		if got := endpoint.IsLoopback(host); got != want {
			t.Errorf("IsLoopback(%q) = %v", host, got)
		}
	}
}
