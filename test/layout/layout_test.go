// Package layout_test holds the directions in which packages may depend on each other.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/nodgate/nodgate/"
	domain = `internal/(intent|control|ledger|catalog|people)`
)

// Patterns match a whole import path, or a directory that it is in.
var rules = []struct {
	why, from, to string
	// exempt is taken out of from, and allowed out of to.
	exempt, allowed string
	// deep forbids an import by way of other packages too.
	deep bool
}{
	{why: "the domain depends on nothing else of nodgate", from: domain, to: `internal|services`, allowed: domain},
	{why: "the domain does no I/O", from: domain, to: `os|net|log|github.com/nats-io`},
	{why: "services see compiled policy", from: `services|internal/(identity|admission|relay|api|telemetry|keys|audit)`, to: `internal/config`},
	{why: "the store knows no configuration, policy or proof", from: `internal/store`, to: `internal/(config|policy|audit/proof)`, deep: true},
	{why: "the log is the store's lowest layer", from: `internal/store/log`, to: `internal/store|internal/keys`},
	{why: "only one package knows the embedded server", from: `internal|services`, to: `github.com/nats-io/nats-server/v2/server$`, exempt: `internal/store/embedded`},
	{why: "a service gets narrow types, not the store", from: `services`, to: `internal/(store$|store/embedded|state|maintenance|gateway|cli)`},
	{why: "services meet only in NATS", from: `services/mcp`, to: `services/(approver|executor|audit)`, deep: true},
	{why: "services meet only in NATS", from: `services/approver`, to: `services/(mcp|executor|audit)`, deep: true},
	{why: "services meet only in NATS", from: `services/executor`, to: `services/(mcp|approver|audit)`, deep: true},
	{why: "services meet only in NATS", from: `services/audit`, to: `services/(mcp|approver|executor)`, deep: true},
	{why: "only the executor reaches backends", from: `internal`, to: `services/executor/\w+`},
	{why: "only commands start a gateway", from: `internal|services`, to: `internal/gateway`, exempt: `internal/cli`},
	{why: "the gateway only wires", from: `internal/gateway`, to: `internal/(control|ledger|catalog|quota)|crypto/tls|reflect|.*/json`},
}

func TestImportsPointOneWay(t *testing.T) {
	imports := readImports(t)
	for _, rule := range rules {
		var sources int
		for pkg := range imports {
			if !matches(rule.from, pkg) || matches(rule.exempt, pkg) {
				continue
			}
			sources++
			for _, imported := range reached(imports, pkg, rule.deep) {
				if matches(rule.to, imported) && !matches(rule.allowed, imported) {
					t.Errorf("%s imports %s, but %s", pkg, imported, rule.why)
				}
			}
		}
		if sources == 0 {
			t.Errorf("no package is %s any more", rule.from)
		}
	}
}

func matches(pattern, pkg string) bool {
	return regexp.MustCompile(`^(` + pattern + `)(/|$)`).MatchString(pkg)
}

func reached(imports map[string][]string, pkg string, deep bool) []string {
	found := slices.Clone(imports[pkg])
	for i := 0; deep && i < len(found); i++ {
		for _, further := range imports[found[i]] {
			if !slices.Contains(found, further) {
				found = append(found, further)
			}
		}
	}
	return found
}

// readImports returns what each package imports on any system, without its tests.
func readImports(t *testing.T) map[string][]string {
	imports, root := map[string][]string{}, os.DirFS("../..")
	for _, dir := range []string{"internal", "services"} {
		if err := fs.WalkDir(root, dir, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			pkg := path.Dir(name)
			for _, spec := range file.Imports {
				if imported := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module); !slices.Contains(imports[pkg], imported) {
					imports[pkg] = append(imports[pkg], imported)
				}
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	return imports
}
