package importing_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/test/rig"
)

var testdata, _ = filepath.Abs("testdata")

// run returns all that a command prints, once it has ended with the code.
func run(t *testing.T, code int, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := cli.Main(t.Context(), args, strings.NewReader(""), &out, &out); got != code {
		t.Fatalf("%v ended with %d:\n%s", args, got, &out)
	}
	return out.String()
}

func write(t *testing.T, name, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(name, []byte(text), 0o600))
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	rig.Must(t, err)
	return string(data)
}

// setUp does as a new user would, in a new current directory, and returns what the import said.
func setUp(t *testing.T, description string) string {
	t.Chdir(t.TempDir())
	run(t, 0, "init")
	said := run(t, 0, "import", "openapi", filepath.Join(testdata, description), "-o", "api.yaml")
	write(t, "nodgate.yaml", read(t, "nodgate.yaml")+"include: [api.yaml]\n")
	return said
}

// setUpShop makes room for the shop's get_order, which the first configuration has too.
func setUpShop(t *testing.T) string {
	said := setUp(t, "shop.yaml")
	rig.Contains(t, run(t, 1, "check"), "tools.get_order: is also defined at nodgate.yaml:")
	write(t, "nodgate.yaml", strings.Replace(read(t, "nodgate.yaml"), "get_order", "sample", 1))
	return said
}

func TestOpenAPI30(t *testing.T) {
	rig.Contains(t, setUpShop(t), "7 tools (5 gated) for https://eu.shop.example/v1", "Set SHOP_TOKEN",
		"Left out HEAD /orders: nodgate does not send HEAD",
		"Left out POST /graphql: would not pass check",
		"Left out POST /remote: refers to http://127.0.0.1:1/body.yaml, which is never fetched",
		"Left out POST /outside: refers to ../import_test.go, which is not a file in the description's directory",
		"Left out POST /elsewhere: is served from https://files.example",
		"Left out GET /keyed: authenticates by query",
		"In list_orders, its optional parameter key is a credential",
		"In list_orders, its optional parameter session goes in a cookie")
	explain := func(tool, arguments string, more ...string) string {
		t.Helper()
		return run(t, 0, append([]string{"explain", tool, arguments}, more...)...)
	}
	rig.Contains(t, explain("list_orders", `{"labels":[1,2],"states":["a","b"],"ids":[3],"filter_city":"Oslo","top":1,"size":5,"x_trace":"t"}`),
		"labels=1&labels=2", "states=a%2Cb", "ids%5B%5D=3", "filter%5Bcity%5D=Oslo", "%24top=1", "size=5", "X-Trace: t", "Authorization: [secret]")
	rig.Contains(t, explain("edit_order", `{"path_name":"a","name":"b","query_in":"c","gift":null,"parent":{"parent":{}}}`, "--preview", `{"id":1}`),
		"PATCH https://eu.shop.example/v1/orders/a?in=c", "Content-Type: application/merge-patch+json", `{"gift":null,"name":"b","parent":{"parent":{}}}`)
	rig.Contains(t, explain("delete_order", `{"name":"a","force":true,"why_not":"old"}`, "--preview", `{"id":1}`), "/orders/a?force=true", `{"why-not":"old"}`)
	rig.Contains(t, explain("put_orders_caller_subject_tags", `{"caller_subject":"a","body":["new"]}`), "/orders/a/tags", `["new"]`)
	rig.Contains(t, explain("put_logo", `{"body":"UE5H"}`), "Content-Type: image/png", "\nPNG")
	for _, code := range []string{"1e999", "<<", "a\nb", "${HOME}", "2020-01-01"} {
		rig.Contains(t, explain("create_order", fmt.Sprintf(`{"name":"b","code":%q}`, code)), "Sell {args.name} ${HOME} {$: caller.subject}")
	}
	rig.Contains(t, run(t, 1, "explain", "list_orders", `{"top":0}`), "must be above 0")
	rig.Contains(t, run(t, 1, "explain", "create_order", `{"id":1}`), "id")
	rig.Contains(t, run(t, 1, "explain", "put_orders_caller_subject_tags", `{"caller_subject":"a","body":["long"]}`), "/body/0")
}

func TestPreviews(t *testing.T) {
	setUpShop(t)
	cfg, err := config.Load("nodgate.yaml")
	rig.Must(t, err)
	edit := cfg.Tools["edit_order"]
	rig.Equal(t, edit.Preview.Request, "GET /orders/{path_name}")
	rig.Equal(t, edit.Preview.Fields, []string{"id", "name", "code", "gift"})
	rig.Equal(t, edit.Preview.Optional, []string{"name", "code", "gift"})
	rig.Equal(t, edit.Sensitive, []string{"parent", "pin"})
	rig.Equal(t, cfg.Tools["delete_order"].Reconcile.Absent, []int{404})
	rig.Equal(t, cfg.Tools["create_order"].Preview, nil)
}

func TestSwagger2(t *testing.T) {
	rig.Contains(t, setUp(t, "swagger.yaml"), "for https://files.example.", "FILES_CLIENT_ID and FILES_CLIENT_SECRET")
	t.Setenv("FILES_CLIENT_ID", "id")
	rig.Contains(t, read(t, "api.yaml"), "https://id.example/token", "scopes: [write]")
	rig.Contains(t, run(t, 0, "explain", "find", `{"a":["1","2"],"b":["1","2"],"c":["1","2"]}`), "/files?a=1%2C2&b=1&b=2&c=1%7C2")
	rig.Contains(t, run(t, 0, "explain", "upload", `{"file":{"filename":"a.txt","text":"hello"}}`), "multipart/form-data", `name="file"; filename="a.txt"`)
	rig.Contains(t, run(t, 0, "explain", "label", `{"labels":["a","b"]}`), "x-www-form-urlencoded", "labels=a%2Cb")
}

func TestOpenAPI31(t *testing.T) {
	rig.Contains(t, setUp(t, "notes.json"), "Set NOTES_URL and NOTES_API_KEY")
	t.Setenv("NOTES_URL", "https://notes.example")
	rig.Contains(t, run(t, 0, "explain", "add_note", `{"example":null,"kind":"note","rank":4}`), "POST https://notes.example/notes", ": [secret]")
	rig.Contains(t, run(t, 1, "explain", "add_note", `{"kind":"memo","rank":5}`), "/kind", "must be below 5")
}

func TestPicking(t *testing.T) {
	list := func(code int, flags ...string) string {
		return run(t, code, append([]string{"import", "openapi", "testdata/shop.yaml", "--list"}, flags...)...)
	}
	picked := list(0, "--tag", "Orders", "--only", "getOrder,DELETE /orders/*", "--except", "create_*")
	rig.Contains(t, picked, "list_orders", "get_order", "delete_order")
	rig.Equal(t, strings.Count(picked, "\n"), 4)
	rig.Contains(t, list(1, "--except", "deleteOrders"), `no operation matches "deleteOrders"`)
	rig.Contains(t, list(1, "--tag", "order"), `no tag matches "order"`)
}

func TestImportingAgainKeepsEdits(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "files.yaml", "\uFEFF"+strings.ReplaceAll(read(t, filepath.Join(testdata, "swagger.yaml")), "\n", "\r\n"))
	again := []string{"import", "openapi", "files.yaml"}
	rig.Contains(t, run(t, 0, again...), "Wrote files-tools.yaml")
	first := read(t, "files-tools.yaml")
	write(t, "files-tools.yaml", strings.ReplaceAll(first, "\n", "\r\n"))
	run(t, 0, again...)
	rig.Equal(t, read(t, "files-tools.yaml"), first)

	edited := strings.Replace(first, "Files.Approve", "Boss", 1)
	write(t, "files-tools.yaml", edited)
	rig.Contains(t, run(t, 1, again...), "has edits")
	rig.Equal(t, read(t, "files-tools.yaml"), edited)
	run(t, 0, append(again, "--force")...)
	rig.Equal(t, read(t, "files-tools.yaml"), first)
}

func TestBadDescriptions(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"":                                  "neither swagger",
		"<html>":                            "is not an object in JSON or YAML",
		`{"openapi":"3.0.0"}`:               "no operation",
		`{"openapi":"3.0.0","paths":[1]}`:   "api.json: ",
		`{"swagger":"2.0","paths":{"/":1}}`: "api.json: ",
	} {
		write(t, "api.json", text)
		rig.Contains(t, run(t, 1, "import", "openapi", "api.json"), want)
	}
}

// Written out in full, this input would have 10^40 schemas.
func TestSchemasAreBounded(t *testing.T) {
	t.Chdir(t.TempDir())
	text := "openapi: 3.0.0\npaths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/S0'}}}}}}}\ncomponents:\n  schemas:\n"
	for i := range 40 {
		text += fmt.Sprintf("    S%d:\n      properties:\n", i)
		for j := range 10 {
			text += fmt.Sprintf("        p%d: {$ref: '#/components/schemas/S%d'}\n", j, (i+1)%40)
		}
	}
	write(t, "api.yaml", text)
	written := run(t, 0, "import", "openapi", "api.yaml", "-o", "-")
	if rig.Contains(t, written, "deepest objects are left open"); len(written) > 10<<10 {
		t.Errorf("the file has %d bytes", len(written))
	}
}

func TestReloadRereadsIncludedFiles(t *testing.T) {
	r := rig.Prepare(t, rig.Shop+"include: [more/*.yaml]\n")
	rig.Must(t, os.Mkdir(filepath.Join(r.Dir, "more"), 0o700))
	define := func(file, tool string) {
		write(t, filepath.Join(r.Dir, "more", file), "tools: {"+tool+": {backend: once, request: GET /, roles: [], approval: none}}\n")
	}
	define("a.yaml", "first")
	node := r.Start()
	define("a.yaml", "changed")
	define("b.yaml", "added")
	node.Gateway.ReloadFile(r.ConfigFile())
	var names string
	for tool, err := range node.Agent("requester").Tools(t.Context(), nil) {
		rig.Must(t, err)
		names += tool.Name + " "
	}
	rig.Contains(t, names, "changed", "added")
	rig.Lacks(t, names, "first")
}
