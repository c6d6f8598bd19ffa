package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

var env = expr.NewEnv(expr.Shapes{"body": {}, "args": {Type: "object", Fields: map[string]arguments.Shape{
	"cents": {Type: "integer"}, "rate": {Type: "number"}, "path": {Type: "string"},
	"items": {Type: "array", Items: &arguments.Shape{Type: "object", Fields: map[string]arguments.Shape{"n": {Type: "integer"}}}},
}}})

func TestMistakesAreFoundAtStart(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`args.cent > 1`:                 "cent",
		`args.cents > "1"`:              "no matching overload",
		`args.items.exists(i, i.m > 1)`: "undefined field 'm'",
		`preview.status == "open"`:      "the variables here are args, body",
		`args.cents + 1`:                "has to be true or false",
		`args.path.matches("(")`:        "invalid matches argument",
		`money(args.rate, "EUR") == ""`: "no matching overload",
		`args.cents >`:                  "column",
	} {
		if _, err := env.Compile(source, expr.Bool); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	many := `{"items":[` + strings.Repeat(`{"n":1},`, 999) + `{"n":1}]}`
	for _, row := range []struct{ source, args, want string }{
		{`args.cents > 9007199254740992`, `{"cents":9007199254740993}`, "true"},
		{`args.cents`, `{"cents":9007199254740993}`, "9007199254740993"},
		{`args.cents > 1`, `{"cents":9223372036854775808}`, "error: too large"},
		{`args.cents * 2 < 0`, `{"cents":9223372036854775807}`, "error: overflow"},
		{`args.rate > 100`, `{"rate":100.5}`, "true"},
		{`args.rate > 100`, `{"rate":100.00000000000000000001}`, "error: too precise"},
		{`body.rate > 100`, `{"rate":1e999}`, "error: too large"},
		{`args.cents > 1`, `{"cents":2,"rate":1e999}`, "true"},
		{`args.cents > 1`, `{}`, "error: cents"},
		{`has(args.cents) && args.cents > 1`, `{}`, "false"},
		{`args.?cents.orValue(7)`, `{}`, "7"},
		{`args.items.all(a, a.n == 1)`, many, "true"},
		{`args.items.all(a, args.items.all(b, a.n == b.n))`, many, "error: cost limit"},

		{`under(args.path, "/srv/docs")`, `{"path":"/srv/docs"}`, "true"},
		{`args.path.under("/srv/docs/")`, `{"path":"/srv//x/../docs/./a"}`, "true"},
		{`under(args.path, "/srv/docs")`, `{"path":"/srv/docs/../secrets"}`, "false"},
		{`under(args.path, "/srv/docs")`, `{"path":"/srv/docs-old/a"}`, "false"},
		{`under(args.path, "/")`, `{"path":"/a"}`, "true"},
		{`under(args.path, ".")`, `{"path":"a/../../b"}`, "false"},
		{`under(args.path, "/etc")`, `{"path":"../etc/passwd"}`, "error: of one kind"},
		{`under(args.path, "/etc")`, `{"path":"~/../../etc/passwd"}`, "error: of one kind"},
		{`under(args.path, "/srv")`, `{"path":"/srv/a\u0000"}`, "error: under()"},
		{`under(args.path, "/srv")`, `{"path":"/srv/..\\etc"}`, "error: backslash"},
		{`under(args.path, "C:\\docs")`, `{"path":"C:\\docs\\..\\x"}`, "false"},

		{`money(args.cents, "EUR")`, `{"cents":12000}`, "120.00 EUR"},
		{`money(args.cents, "usd")`, `{"cents":-5}`, "-0.05 USD"},
		{`money(args.cents, "JPY")`, `{"cents":12000}`, "12000 JPY"},
		{`money(args.cents, "KWD")`, `{"cents":12000}`, "12.000 KWD"},
		{`money(args.cents, "IDR")`, `{"cents":9007199254740993}`, "90071992547409.93 IDR"},
		{`["mga", "isk", "ugx"].map(c, money(args.cents, c)).join(", ")`, `{"cents":500}`, "5.00 MGA, 500 ISK, 500 UGX"},
		{`["mga", "isk", "ugx"].map(c, stripe_money(args.cents, c)).join(", ")`, `{"cents":500}`, "500 MGA, 5.00 ISK, 5.00 UGX"},
		{`["jpy", "huf", "twd", "kwd"].map(c, stripe_money(args.cents, c)).join(", ")`, `{"cents":500}`, "500 JPY, 5.00 HUF, 5.00 TWD, 0.500 KWD"},
		{`money(args.cents, "euros")`, `{"cents":1}`, "error: ISO 4217"},
		{`money(body.cents, "EUR")`, `{"cents":"1"}`, "error: overload"},
	} {
		compiled, err := env.Compile(row.source, expr.Scalar)
		if err != nil {
			t.Fatalf("%s: %v", row.source, err)
		}
		got, err := compiled.Text(expr.Scope{"args": []byte(row.args), "body": []byte(row.args)})
		phrase, fails := strings.CutPrefix(row.want, "error: ")
		if fails != (err != nil) || fails && !strings.Contains(err.Error(), phrase) || !fails && got != row.want {
			t.Errorf("%s on %.60s: got %q and %v, want %s", row.source, row.args, got, err, row.want)
		}
	}
}

func TestADecimalIsExact(t *testing.T) {
	t.Parallel()
	compiled, err := env.Compile("args.rate", expr.Number)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := compiled.Number(expr.Scope{"args": []byte(`{"rate":0.1}`)}); err != nil || got.String() != "1/10" {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestTemplateLeavesValuesAsText(t *testing.T) {
	t.Parallel()
	template, err := env.Template("{{{args.path}} for {args.cents}")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := template.Render(expr.Scope{"args": []byte(`{"path":"{args.cents}","cents":1}`)}); got != "{{args.cents}} for 1" {
		t.Errorf("got %q and %v", got, err)
	}
	for _, text := range []string{"{args.path", "{args.items}", "{}"} {
		if _, err := env.Template(text); err == nil {
			t.Errorf("%s compiled", text)
		}
	}
}
