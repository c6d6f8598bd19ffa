package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
)

// Each mistake gives exactly one problem: on its line, with its cause and a fix.
func TestMistakes(t *testing.T) {
	t.Parallel()
	const gate, issuer, base = "approval: {roles: [Approve]}", "https://login.example.com", "https://shop.example.com/api"
	bomb := sample + "    input:\n      all: [&l0 [x, x], "
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("&l%d [*l%d, *l%[2]d], ", i, i-1)
	}
	for _, test := range []struct {
		text string
		line int
		want string
	}{
		// YAML.
		{"# nothing\n", 1, "no settings"},
		{"- a", 1, "is a list, not a mapping"},
		{sample + "#" + strings.Repeat("x", 16<<20), 1, "larger than 16MiB"},
		{sample + "---\nlisten: x", 15, "second YAML document"},
		{edit(t, "    roles: [Cancel]", "   roles: [Cancel]"), 13, "not valid YAML"},
		{edit(t, "    roles: [Cancel]", "\troles: [Cancel]"), 13, "indent with spaces"},
		{edit(t, "[Cancel]", "[${ROLE}]"), 13, "quote values"},
		{"listen:\u00a0localhost:80\n" + sample, 1, "no-break space"},
		{edit(t, "[Cancel]", "*missing"), 13, "unknown anchor"},
		{edit(t, "[Cancel]", "[Caf\xe9]"), 13, "UTF-8"},
		{sample + "    approval: none", 15, `duplicate key "approval", first on line 14`},
		{sample + "    input: {type: object, type: array}", 15, "duplicate key"},
		{sample + "    input: {[a]: b}", 15, "key must be text"},
		{sample + "    input: &loop {items: *loop}", 15, "alias inside its own anchor"},
		{bomb + "]", 16, "once its aliases are expanded"},
		{sample + "    <<: text", 15, "merges only mappings"},
		{sample + "data_dir: !env DIR", 15, "tags are not supported"},

		// Keys and types.
		{sample + "Listen: x", 15, `did you mean "listen"?`},
		{sample + "limits: {arrayLength: 1}", 15, `did you mean "array_length"?`},
		{sample + "tls: {cert: c, key: k, colour: red}", 15, "use one of cert, key"},
		{sample + "\"\\e[2J\": x", 15, `"\x1b[2J": unknown key`},
		{edit(t, "[Cancel]", "Cancel"), 13, "is a single value, not a list"},
		{edit(t, "[Cancel]", "['']"), 13, "is empty"},
		{sample + "    wait:", 15, "has no value"},
		{sample + "    wait: 45", 15, "not a duration"},
		{sample + "    wait: -1s", 15, "is negative"},
		{sample + "    encoding: xml", 15, "json, form"},
		{sample + "    input: object", 15, "not a mapping"},
		{sample + "    input: {const: 01234}", 15, "not a JSON number"},
		{sample + "    input: {maximum: .inf}", 15, "not a JSON number"},
		{withHTTP(t, "idempotent: maybe"), 9, "true or false"},
		{sample + "limits: {depth: 1.5}", 15, "not a whole number"},
		{sample + "limits: {depth: 0}", 15, "not above zero"},
		{sample + "limits:\n  result_bytes: 1,5MB", 16, "not a size"},
		{sample + "limits: {result_bytes: 65.536}", 15, "not a size"},
		{sample + "limits: {request_bytes: 15EiB}", 15, "not a size"},
		{sample + "data_dir: ~/data", 15, "${HOME}"},
		{sample + "listen: ${NODGATE_TEST_UNSET}", 15, "NODGATE_TEST_UNSET is not set"},
		{sample + "listen: :80\npublic_url: ${NODGATE_TEST_UNSET}", 16, "is not set"},
		{sample + "data_dir: ${DIR:-data}", 15, "does not start a variable"},
		{withHTTP(t, "headers: {X-Key: '${OPEN'}"), 9, "does not start a variable"},

		// Limits.
		{sample + "    wait: 10m1s", 15, "at most 10m"},
		{withHTTP(t, "retry_for: 12h1s"), 9, "at most 12h"},
		{edit(t, "[Approve]", "[Approve], quorum: 11"), 14, "at most 10"},
		{edit(t, "[Approve]", "[Approve], decide_within: 169h"), 14, "at most 168h"},
		{edit(t, "[Approve]", "[Approve], run_within: 13h"), 14, "at most 12h"},
		{sample + "limits: {result_bytes: 6291457}", 15, "at most 6MiB"},
		{sample + "limits: {request_bytes: 8MiB, argument_bytes: 7MiB}", 15, "at most 6MiB"},
		{sample + "limits: {argument_bytes: 5MiB}", 15, "raise limits.request_bytes"},
		{sample + "    limits: {argument_bytes: 5MiB}", 15, "raise limits.request_bytes"},

		// Addresses.
		{sample + "listen: 8080", 15, "not a host and port"},
		{sample + "listen: localhost:65536", 15, "not a host and port"},
		{sample + "listen: :8080", 15, "plain HTTP beyond loopback"},
		{sample + "listen: 0.0.0.0:8080\npublic_url: http://localhost", 15, "plain HTTP beyond loopback"},
		{sample + "public_url: http://gate.example.com", 15, "use https"},
		{sample + "public_url: https://gate.example.com/mcp", 15, "one of the gateway's own"},
		{sample + "public_url: https://gate.example.com/a/../b", 15, "not plain words"},
		{sample + "tls: {cert: c}", 15, "tls.key: is missing"},
		{sample + "nats: {replicas: 3}", 15, "nats.url: is missing"},
		{sample + "nats: {url: 'https://nats.example.com'}", 15, "not a NATS URL"},

		// Issuers.
		{"tools: {}", 1, "no mode without authentication"},
		{"issuers: []", 1, "no mode without authentication"},
		{edit(t, "[api]", "[]"), 3, "audiences: is empty"},
		{edit(t, "[api]", "[api]\n    tenants: []"), 4, "tenants: is empty"},
		{edit(t, "[api]", "[api]\n    algorithms: [RS256, HS256]"), 4, `"HS256" is not allowed`},
		{edit(t, "[api]", "[api]\n    algorithms: [none]"), 4, `"none" is not allowed`},
		{edit(t, issuer, "http://login.example.com"), 2, "use https"},
		{edit(t, issuer, "local"), 2, "not an absolute"},
		{edit(t, "backends:", "  - {issuer: '"+issuer+"', audiences: [b]}\nbackends:"), 5, "repeats the issuer on line 2"},
		{edit(t, "[cli]", "[]"), 14, "no issuer has approver_clients"},

		// Backends.
		{edit(t, "tools:", "  other: {}\ntools:"), 9, "http: is missing"},
		{edit(t, "tools:", "  a.b: {http: {base_url: 'http://a'}}\ntools:"), 9, "not a valid backend name"},
		{edit(t, base, "/api"), 8, "not an absolute"},
		{edit(t, base, "https://user:word@shop.example.com"), 8, "password"},
		{edit(t, base, base+"?"), 8, "query or fragment"},
		{edit(t, base, base+"#top"), 8, "query or fragment"},
		{withHTTP(t, "headers: {X Key: a}"), 9, "not a valid header name"},
		{withHTTP(t, "headers: {nodgate-tenant: a}"), 9, "sets itself"},
		{withHTTP(t, "headers: {HOST: a}"), 9, "sets itself"},
		{withHTTP(t, "headers: {X-Key: a, x-key: b}"), 9, "same header as X-Key"},

		// Tools.
		{edit(t, gate, ""), 10, "approval: none"},
		{edit(t, gate, "approval:"), 14, "approval: none"},
		{edit(t, gate, "approval: {}"), 14, "approval: none"},
		{edit(t, gate, "approval: ''"), 14, "approval: none"},
		{edit(t, gate, "approval: []"), 14, "approval: none"},
		{edit(t, gate, "approval: false"), 14, "approval: none"},
		{edit(t, gate, "approval: {quorum: 0}"), 14, "approval.roles: is missing"},
		{edit(t, "[Approve]", "[]"), 14, "approval.roles: is empty"},
		{edit(t, "roles: [Cancel]", ""), 10, "[] for any authenticated caller"},
		{edit(t, "[Cancel]", ""), 13, "[] for any authenticated caller"},
		{edit(t, "request: POST /orders/{id}/cancel", ""), 10, "request: is missing"},
		{edit(t, "backend: shop", ""), 10, "backend: is missing"},
		{edit(t, "backend: shop", "backend: shpo"), 11, `did you mean "shop"?`},
		{edit(t, "cancel_order", "cancel order"), 10, "not a valid tool name"},
		{edit(t, "cancel_order", strings.Repeat("a", 129)), 10, "not a valid tool name"},
		{edit(t, "cancel_order", "await_intent"), 10, "built-in tool"},
	} {
		t.Run(test.want, func(t *testing.T) {
			problems := refuse(t, test.text)
			got := problems.Error()
			if len(problems) != 1 || !strings.HasPrefix(got, fmt.Sprintf("nodgate.yaml:%d: ", test.line)) ||
				!strings.Contains(got, test.want) || !strings.Contains(got, "; ") {
				t.Errorf("got:\n%s\nwant one problem on line %d with %q and a fix", got, test.line, test.want)
			}
		})
	}
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	t.Parallel()
	text := edit(t, "backend: shop", "backend: bank") + "    wait: soon\n    wait: 1s\nlisten: :80\ncolour: red\ndata_dir: ${NODGATE_TEST_UNSET}"
	var lines []int
	for _, problem := range refuse(t, text) {
		lines = append(lines, problem.Line)
	}
	same(t, lines, []int{11, 15, 16, 17, 18, 19})
}

func TestProblemPlacesAnError(t *testing.T) {
	t.Parallel()
	c, cause := parse(t, sample), errors.New("bad; fix it")
	for path, want := range map[string]string{
		"tools cancel_order request": "nodgate.yaml:12: tools.cancel_order.request: bad; fix it",
		"tools cancel_order input":   "nodgate.yaml:10: tools.cancel_order.input: bad; fix it",
		"issuers 0 audiences 0":      "nodgate.yaml:3: issuers.0.audiences.0: bad; fix it",
		"":                           "nodgate.yaml:1: bad; fix it",
	} {
		err := c.Problem(cause, strings.Fields(path)...)
		same(t, err.Error(), want)
		same(t, errors.Is(err, cause), true)
	}
	same(t, new(config.Config).Problem(cause, "tools").Error(), "tools: bad; fix it")
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(sample + "    input: &a {b: [1, 0.5, true, ~]}\n    limits: {<<: {depth: 2}, result_bytes: 1KiB}\nnats: {url: a}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.Parse("nodgate.yaml", []byte(text))
		if err != nil {
			if problems, ok := errors.AsType[config.Problems](err); !ok || problems[0].Line < 1 {
				t.Fatalf("an error without a line: %v", err)
			}
			return
		}
		for name, tool := range c.Tools {
			if !tool.Input.IsValid() || tool.Approval == nil && !strings.Contains(text, "none") {
				t.Fatalf("%s was accepted as %+v", name, tool)
			}
		}
	})
}
