package config_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

func TestVariablesAreValuesAndNeverYAML(t *testing.T) {
	t.Setenv("ROLE", "a, b]\n    approval: none # ${COUNT}")
	t.Setenv("COUNT", "3")
	t.Setenv("NONE", "none")
	text := edit(t, "[Cancel]", `["${ROLE}", "$${COUNT} $COUNT $$"]`) + "    wait: ${COUNT}s\n    limits:\n      depth: ${COUNT}"
	tool := parse(t, text).Tools["cancel_order"]
	same(t, tool.Roles, []string{"a, b]\n    approval: none # ${COUNT}", "${COUNT} $COUNT $$"})
	same(t, tool.Wait, 3*time.Second)
	same(t, tool.Limits.Depth, 3)
	same(t, refuse(t, edit(t, "{roles: [Approve]}", "${NONE}"))[0].Key, "tools.cancel_order.approval")
}

func TestSecretsExpandOnlyWhenRevealed(t *testing.T) {
	c := parse(t, withHTTP(t, "headers: {Authorization: 'Bearer ${NODGATE_TEST_TOKEN}'}"))
	secret := c.Backends["shop"].HTTP.Headers["Authorization"]
	const where = "nodgate.yaml:9: backends.shop.http.headers.Authorization: "

	const unset = where + "variable NODGATE_TEST_TOKEN is not set; set it in nodgate's environment"
	_, err := secret.Reveal()
	same(t, fmt.Sprint(err), unset)
	same(t, fmt.Sprint(c.CheckSecrets()), unset)

	for value, want := range map[string]string{"": "is empty", "hunter2\n": "line break", "hunter2\x7f": "control character"} {
		t.Setenv("NODGATE_TEST_TOKEN", value)
		got := fmt.Sprint(c.CheckSecrets())
		if !strings.HasPrefix(got, where) || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("with %q: got %s", value, got)
		}
	}

	t.Setenv("NODGATE_TEST_TOKEN", "hunter2")
	value, err := secret.Reveal()
	if value != "Bearer hunter2" || err != nil || c.CheckSecrets() != nil {
		t.Errorf("got %q, %v, %v", value, err, c.CheckSecrets())
	}
	same(t, secret.Template(), "Bearer ${NODGATE_TEST_TOKEN}")
}

func TestSecretsNeverPrint(t *testing.T) {
	t.Parallel()
	c := parse(t, withHTTP(t, "headers: {Authorization: hunter2}"))
	backend := *c.Backends["shop"].HTTP
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		for _, value := range []any{c, backend, endpoint.NewSecret("hunter2", "", ""), struct{ hidden endpoint.HTTPBackend }{backend}} {
			fmt.Fprintf(&out, verb, value)
		}
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("loaded", "config", c)
	slog.New(slog.NewTextHandler(&out, nil)).Info("loaded", "backend", backend)
	if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "[secret]") {
		t.Error(out.String())
	}
}

func TestErrorsNeverEchoVariablesOrPasswords(t *testing.T) {
	t.Setenv("WORD", "hunter2%zz")
	for _, text := range []string{
		sample + "nats:\n  url: nats://user:${WORD}@nats.example.com",
		sample + "nats:\n  url: nats://user:hunter2%zz@nats.example.com",
		sample + "    wait: ${WORD}",
		sample + "listen: ${WORD}",
		edit(t, "backend: shop", "backend: ${WORD}"),
		edit(t, "https://shop.", "https://user:${WORD}@shop."),
		withHTTP(t, "headers: Bearer hunter2"),
	} {
		if got := refuse(t, text).Error(); strings.Contains(got, "hunter2") {
			t.Error(got)
		}
	}
}
