// Package fuzz_test feeds the parsers that nodgate has of its own. "go test" runs the seeds; scripts/fuzz explores.
package fuzz_test

import (
	"bytes"
	"crypto/ed25519"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/cli/personal/clients"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
	"github.com/nodgate/nodgate/internal/policy/route"
	"github.com/nodgate/nodgate/test/rig"
)

var env = expr.NewEnv(expr.Shapes{"args": {Type: "object", Fields: map[string]arguments.Shape{"id": {Type: "string"}}}})

func withID(id string) (expr.Scope, bool) {
	args, err := json.Marshal(map[string]string{"id": id})
	return expr.Scope{"args": args}, err == nil
}

// An ID becomes part of a NATS subject.
func FuzzID(f *testing.F) {
	f.Add(" K3X7Q2MAk3x7q2mak3x7q2mak3x7q2ma\r\n")
	f.Add("k3x7q2mak3x7q2ma.>x7q2mak3x7q2ma")
	shape := regexp.MustCompile(`^[a-z2-7]{32}$`)
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := intent.ParseID(text); ok != shape.MatchString(string(id)) {
			t.Errorf("%q is valid: %t", id, ok)
		}
	})
}

// No argument changes which path a template leads to, or adds to its query.
func FuzzRequestTemplate(f *testing.F) {
	f.Add("POST /orders/{id}/cancel", "../a?b#c")
	f.Add("get /a/.{args.id}?q={id}&r=1", ".")
	f.Add("GET /a/%2e{id}", "&=")
	f.Add("GET /{args.id == 'a' ? 'b' : 'c'}", "a")
	f.Fuzz(func(t *testing.T, request, id string) {
		template, err := route.Parse(config.Operation{Request: request}, env, route.Rest{})
		scope, ok := withID(id)
		if err != nil || !ok {
			return
		}
		plainScope, _ := withID("x")
		built, err := template.Build(scope)
		plain, plainErr := template.Build(plainScope)
		if err != nil || plainErr != nil {
			return
		}
		target, err := url.ParseRequestURI(built.Target)
		if err != nil || strings.ContainsAny(built.Target, "#{} \r\n") {
			t.Fatalf("the target is %q: %v", built.Target, err)
		}
		for _, separator := range []string{"/", "?", "&"} {
			if separator == "&" && !strings.Contains(plain.Target, "?") {
				continue
			}
			part := func(r *route.Request) string {
				if _, query, _ := strings.Cut(r.Target, "?"); separator == "&" {
					return query
				}
				return r.Target
			}
			if strings.Count(part(built), separator) != strings.Count(part(plain), separator) {
				t.Errorf("%q has another shape than %q", built.Target, plain.Target)
			}
		}
		for segment := range strings.SplitSeq(target.EscapedPath(), "/") {
			if name, _ := url.PathUnescape(segment); name == "." || name == ".." {
				t.Errorf("%q climbs to %q", built.Target, path.Clean(target.Path))
			}
		}
	})
}

// A value is shown as it is, and never read as a template.
func FuzzSummary(f *testing.F) {
	f.Add("Cancel {args.id} {{now}", "{args.id}")
	f.Add("{size(args.id) / 0} {", "")
	f.Fuzz(func(t *testing.T, text, id string) {
		scope, ok := withID(id)
		if !ok {
			return
		}
		if template, err := env.Template(text); err == nil {
			_, _ = template.Render(scope) // It may fail, and may not panic.
		}
		template, err := env.Template(strings.ReplaceAll(text, "{", "{{") + "{args.id}")
		rig.Must(t, err)
		if got, err := template.Render(scope); err != nil || got != text+id {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// What has been omitted cannot be picked.
func FuzzFieldPaths(f *testing.F) {
	f.Add("customer.name,total,customer.card.last4", []byte(`{"total":"secret","customer":[{"name":"secret","card":{"last4":1}},2]}`))
	f.Fuzz(func(t *testing.T, paths string, body []byte) {
		set, err := fields.Parse(strings.Split(paths, ","))
		if err != nil || !jsontext.Value(body).IsValid() {
			return
		}
		rest, err := set.Omit(body)
		rig.Must(t, err)
		picked, err := set.Pick(rest)
		rig.Must(t, err)
		for d := jsontext.NewDecoder(bytes.NewReader(picked)); ; {
			token, err := d.ReadToken()
			if err != nil {
				return
			}
			in, read := d.StackIndex(d.StackDepth())
			if isName := in == '{' && read%2 == 1; !isName && strings.ContainsRune(`"0tf`, rune(token.Kind())) {
				t.Fatalf("%s is left of %s", picked, body)
			}
		}
	})
}

func FuzzSchema(f *testing.F) {
	f.Add([]byte(`{"type":"object","properties":{"a":{"$ref":"#/$defs/n"},"b":{"items":{"pattern":"^x"}}},"$defs":{"n":{"allOf":[{"maximum":1e2}]}}}`), []byte(`{"a":1,"b":["x"]}`))
	f.Fuzz(func(t *testing.T, source, raw []byte) {
		for _, compile := range []func(jsontext.Value) (*arguments.Schema, error){arguments.CompileSchema, arguments.CompileForeignSchema} {
			schema, err := compile(source)
			if err != nil {
				continue
			}
			if !schema.JSON().IsValid() {
				t.Errorf("the schema is advertised as %s", schema.JSON())
			}
			if args, err := arguments.Canonical(raw, arguments.Limits{Bytes: 1 << 16, Depth: 16, ArrayLength: 100}); err == nil {
				_ = schema.Validate(args) // It may fail, and may not panic.
			}
		}
	})
}

// Whatever verifies has the entries that were exported.
func FuzzExport(f *testing.F) {
	signer, err := proof.NewSigner("log", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	rig.Must(f, err)
	keys, err := proof.ParseKeys(signer.Public)
	rig.Must(f, err)
	entries := []struct{ tenant, line string }{
		{"ours", `{"index":0,"tenant":"ours","event":"requested"}`}, {"theirs", `{"index":1,"tenant":"theirs"}`}, {"ours", `{"index":2,"tenant":"ours","event":"decided"}`},
	}
	var tree proof.Tree
	for i, e := range entries {
		tree.Append(new(proof.NewLeaf(int64(i), e.tenant, []byte(e.line))).Hash())
	}
	checkpoint, err := signer.Checkpoint("log", tree)
	rig.Must(f, err)
	var export bytes.Buffer
	exporter, err := proof.NewExporter(&export, signer, keys, "ours", checkpoint)
	rig.Must(f, err)
	for _, e := range entries {
		rig.Must(f, exporter.Add(e.tenant, []byte(e.line)))
	}
	rig.Must(f, exporter.Close())
	want, err := keys.VerifyExport(bytes.NewReader(export.Bytes()), nil)
	rig.Must(f, err)

	f.Add(export.Bytes())
	f.Add([]byte(checkpoint))
	f.Add([]byte(signer.Public))
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := keys.VerifyExport(bytes.NewReader(file), nil)
		if err == nil && (got != want || !bytes.Contains(file, []byte(entries[0].line)) || !bytes.Contains(file, []byte(entries[2].line))) {
			t.Errorf("a changed export verifies as %+v", got)
		}
		found, err := keys.ReadCheckpoints(bytes.NewReader(file))
		for _, c := range found {
			if err == nil && c.Size != tree.Size {
				t.Errorf("a changed checkpoint verifies as %+v", c)
			}
		}
		if other, err := proof.ParseKeys(string(file)); err == nil && other.Signed(file, make([]byte, ed25519.SignatureSize)) {
			t.Error("a key accepts a blank signature")
		}
	})
}

func FuzzClientFile(f *testing.F) {
	f.Add([]byte("\ufeff// mine\r\n" + `{"mcpServers":{"files":{"command":"serve","args":["${workspaceFolder}",1],"env":{"KEY":"${env:FUZZ_KEY}","B":"${FUZZ_B:-c}"}},}}`))
	f.Add([]byte(`{"inputs":[{"id":"key","description":"A key"}],"servers":{"web":{"type":"http","url":"https://mcp.example.com/${input:key}","headers":{"A":"Bearer ${input:key}"}}}}`))
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"} {
		f.Setenv(variable, f.TempDir())
	}
	file := filepath.Join(f.TempDir(), "mcp.json")
	f.Fuzz(func(t *testing.T, text []byte) {
		if bytes.Contains(bytes.ToLower(text), []byte("file:")) || bytes.Contains(bytes.ToLower(text), []byte("envfile")) {
			return // It would read a file of the fuzzer's choosing.
		}
		rig.Must(t, os.WriteFile(file, text, 0o600))
		if _, err := clients.Find(clients.Search{Only: file}); err != nil && !strings.Contains(err.Error(), file) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
