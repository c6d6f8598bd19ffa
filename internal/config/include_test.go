package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
)

type files map[string]string

// load writes the files to the current directory, and reads nodgate.yaml.
func (fs files) load(t *testing.T) (*config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range fs {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Load("nodgate.yaml")
}

func toolNamed(name string) string {
	return "tools:\n  " + name + ":\n    backend: shop\n    request: GET /\n    roles: []\n    approval: none\n"
}

func TestIncludeJoinsFiles(t *testing.T) {
	c, err := files{
		"nodgate.yaml":     sample + "include: [apis/*.yaml, shared.yaml]\nrate_limits:\n",
		"shared.yaml":      "\uFEFF" + strings.ReplaceAll(toolNamed("shared"), "\n", "\r\n"),
		"apis/a.yaml":      toolNamed("a") + "include: [../shared.yaml, 'b.*']\nrate_limits: {slow: {calls: 1, per: 1m}}\n",
		"apis/b.yaml":      "backends:\n  b: {http: {base_url: 'https://b.example', tls: {ca: ca.pem}, headers: {Key: '${file:b.key}'}}}\n",
		"apis/b.key":       "",
		"apis/empty.yaml":  "# Nothing yet.\n",
		"apis/.#lock.yaml": "{",
	}.load(t)
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Tools) != 3 || len(c.Backends) != 2 || len(c.RateLimits) != 1 {
		t.Errorf("got %d tools, %d backends and %d rate limits", len(c.Tools), len(c.Backends), len(c.RateLimits))
	}
	b := c.Backends["b"].HTTP
	if want := filepath.Join(c.Dir(), "apis", "ca.pem"); b.TLS.CA != want || c.DataDir != filepath.Join(c.Dir(), "data") {
		t.Errorf("ca is %s, and data_dir %s", b.TLS.CA, c.DataDir)
	}
	if err := c.CheckSecrets(); err == nil || !strings.HasPrefix(err.Error(), "apis/b.yaml:2: ") || !strings.Contains(err.Error(), "apis/b.key is empty") {
		t.Errorf("the secret's error is %v", err)
	}
}

func TestIncludeErrors(t *testing.T) {
	for _, tc := range []struct {
		include string
		files   files
		want    string
	}{
		{"a.yaml", files{"a.yaml": toolNamed("a") + "    wait: soon\n"}, `a.yaml:7: tools.a.wait: "soon" is not a duration`},
		{"a.yaml", files{"a.yaml": "\ntools:\n  a: {backend: shop, request: GET /, roles: []}\n"}, "a.yaml:3: tools.a.approval: is missing"},
		{"a.yaml", files{"a.yaml": "tools:\n\ta: 1\n"}, "a.yaml:2: not valid YAML"},
		{"a.yaml", files{"a.yaml": "\ninclude_: b.yaml\n"}, `a.yaml:2: include_: unknown key; did you mean "include"?`},
		{"a.yaml", files{"a.yaml": toolNamed("cancel_order")}, "a.yaml:2: tools.cancel_order: is also defined at nodgate.yaml:10"},
		{"'*.yaml'", files{"a.yaml": toolNamed("x"), "b.yaml": toolNamed("x")}, "b.yaml:2: tools.x: is also defined at a.yaml:2"},
		{"a.yaml", files{"a.yaml": "issuers: []\n"}, "a.yaml:1: issuers: is also defined at nodgate.yaml:1"},
		{"a.yaml", files{"a.yaml": "tools: [a]\n"}, "a.yaml:1: tools: is not a mapping"},
		{"a.yaml", files{"a.yaml": "- a\n"}, "a.yaml:1: is not a mapping"},
		{"d/a.yaml", files{"d/a.yaml": "include: ../nodgate.yaml\n"}, "d/a.yaml:1: include: makes a cycle, nodgate.yaml includes d/a.yaml includes nodgate.yaml"},
		{"\n  - a.yaml\n  - b.yaml", files{"a.yaml": ""}, "nodgate.yaml:17: include.1: open b.yaml: "},
		{"'*.yml'", files{}, "nodgate.yaml:15: include: matches no other file"},
		{"'*/a.yaml'", files{}, "nodgate.yaml:15: include: has a wildcard in a directory's name"},
		{"d", files{"d/a.yaml": ""}, "nodgate.yaml:15: include: d is not a file"},
		{"{a: b}", files{}, "nodgate.yaml:15: include: is a mapping"},
		{"a.yaml", files{"a.yaml": strings.Repeat(" ", 16<<20-10)}, "a.yaml:1: the configuration is larger than 16MiB"},
	} {
		tc.files["nodgate.yaml"] = sample + "include: " + tc.include + "\n"
		if _, err := tc.files.load(t); err == nil || !strings.HasPrefix(err.Error(), tc.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want only %s", err, tc.want)
		}
	}
}

func TestProgramsRunBesideTheirOwnFile(t *testing.T) {
	c, err := files{
		"nodgate.yaml": sample + "include: d/a.yaml\n",
		"d/a.yaml":     "keys: {data_command: [./key]}\nbackends:\n  files: {mcp: {command: [server, .]}, expose: [{match: read, roles: [], approval: none}]}\n",
	}.load(t)
	if err != nil {
		t.Fatal(err)
	}
	if want := filepath.Join(c.Dir(), "d"); c.Backends["files"].MCP.Dir != want || c.KeysDir() != want {
		t.Errorf("they run in %s and %s", c.Backends["files"].MCP.Dir, c.KeysDir())
	}
	if err := c.CheckSecrets(); err == nil || !strings.Contains(err.Error(), "reaches nodgate's configuration") {
		t.Errorf("an upstream can reach an included file: %v", err)
	}
}
