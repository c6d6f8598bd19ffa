package policy_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// compile fills in a file's issuer and backends. In it, PAY and POST stand for the keys of two gated tools.
func compile(file string) (*policy.Policy, error) {
	const gated = `roles: [], approval: {roles: [A], quorum: 0}`
	const tool = `backend: bank, input: {type: object, properties: {n: {type: integer}, to: {type: string}}}, ` + gated
	if !strings.Contains(file, "backends:") {
		file += "\nbackends: {bank: {http: {base_url: 'https://bank.example.com'}}}"
	}
	file = strings.NewReplacer("PAY", "request: POST /pay, "+tool, "POST", "request: POST /post, "+tool, "GATED", gated, "MCP", "mcp: {command: [files]}").Replace(file)
	cfg, err := config.Parse("nodgate.yaml", []byte("issuers: [{issuer: 'https://login.example.com', audiences: [a]}]\n"+file))
	if err != nil {
		return nil, err
	}
	p, err := policy.Compile(cfg)
	if err != nil {
		return nil, err
	}
	return p.With(listed(p))
}

func TestNoControlLapsesUnasked(t *testing.T) {
	t.Parallel()
	pay := func(keys string) string { return "tools: {pay: {PAY, " + keys + "}}" }
	files := func(backend, prefix, keys string) string {
		return "backends: {" + backend + ": {MCP, prefix: " + prefix + ", expose: [{match: '*', GATED, budgets: [{max: 1, per: 1h}], " + keys + "}]}}"
	}
	const (
		summed = "budgets: [{sum: args.n, max: 9, per: 1h}]"
		named  = "tools: {pay: {PAY, budgets: [{budget: all, sum: args.n}]}, post: {POST, budgets: [{budget: all}]}}\nbudgets: {all: {max: 9, per: 1h, "
		two    = "tools: {pay: {PAY, " + summed + "}, post: {POST, budgets: [{max: 9, per: 1h}]}}"
		merged = named + "was: [{tool: pay, sum: args.n}, {tool: post}]}}"
		later  = "two hours pass"
	)
	// Each row is a series of files. All but the last are accepted, and the last is refused with the phrase, if there is one.
	for name, row := range map[string]struct {
		files          []string
		halted, phrase string
	}{
		"another max, a shorter window": {files: []string{pay(summed), pay("budgets: [{sum: args.n, max: 5, per: 1m}]")}},
		"sum respelled":                 {files: []string{pay(summed), pay("budgets: [{sum: (args.n), max: 9, per: 1h}]")}, phrase: `was: {tool: "pay", sum: "args.n", by: "caller"}`},
		"sum respelled, with was":       {files: []string{pay(summed), pay("budgets: [{sum: (args.n), max: 9, per: 1h, was: {sum: args.n}}]")}},
		"one of two windows respelled": {files: []string{
			pay("budgets: [{sum: args.n, max: 9, per: 1h}, {sum: args.n, max: 9, per: 9h}]"), pay("budgets: [{sum: args.n, max: 9, per: 1h}, {sum: (args.n), max: 9, per: 9h}]"),
		}, phrase: "would forget"},
		"by respelled":            {files: []string{pay("budgets: [{max: 9, per: 1h, by: args.to}]"), pay("budgets: [{max: 9, per: 1h, by: (args.to)}]")}, phrase: `by: "args.to"`},
		"other holders":           {files: []string{pay(summed), pay("budgets: [{sum: args.n, max: 9, per: 1h, by: tenant}]")}, phrase: "beside the new one for 1h"},
		"key respelled":           {files: []string{pay("unique: {key: args.to, for: 1h}"), pay("unique: {key: (args.to), for: 1h}")}, phrase: "unique.key"},
		"longer per":              {files: []string{pay(summed), pay("budgets: [{sum: args.n, max: 9, per: 2h}]")}, phrase: "grows to 2h"},
		"longer for":              {files: []string{pay("unique: {key: args.to, for: 1h}"), pay("unique: {key: args.to, for: 2h}")}, phrase: "business keys of pay"},
		"shorter, then as before": {files: []string{pay(summed), pay("budgets: [{sum: args.n, max: 9, per: 1m}]"), pay(summed)}, phrase: "grows to 1h"},
		"a longer one beside":     {files: []string{pay(summed), pay("budgets: [{sum: args.n, max: 9, per: 1h}, {sum: args.n, max: 9, per: 2h}]")}},
		"removed and put back":    {files: []string{pay(summed), pay(""), pay(summed)}},
		"put back respelled":      {files: []string{pay(summed), pay(""), pay(""), pay("budgets: [{sum: (args.n), max: 9, per: 1h}]")}, phrase: "would forget"},
		"put back longer":         {files: []string{pay(summed), pay(""), pay("budgets: [{sum: args.n, max: 9, per: 2h}]")}, phrase: "grows"},
		"put back much later":     {files: []string{pay(summed), pay(""), later, pay("budgets: [{sum: (args.n), max: 9, per: 2h}]")}},

		"renamed":                   {files: []string{pay(summed), "tools: {send: {PAY, " + summed + "}}"}, phrase: `was: ["pay"]`},
		"renamed and reworked":      {files: []string{pay(summed), "tools: {send: {POST}}"}, phrase: `was: ["pay"]`},
		"renamed in two steps":      {files: []string{pay(summed), "", "tools: {send: {PAY}}"}, phrase: `was: ["pay"]`},
		"the new name first":        {files: []string{pay(summed), "tools: {pay: {PAY, " + summed + "}, send: {PAY}}", "tools: {send: {PAY}}"}, phrase: `was: ["pay"]`},
		"renamed before any start":  {files: []string{"tools: {send: {PAY}}"}, halted: "pay", phrase: `was: ["pay"]`},
		"removed, then another":     {files: []string{pay(summed), "", "tools: {post: {POST}}"}},
		"renamed with nothing held": {files: []string{pay(""), "tools: {send: {PAY}}"}},
		"renamed while halted":      {files: []string{pay(""), "tools: {send: {PAY}}"}, halted: "pay", phrase: "halts"},
		"its name given away":       {files: []string{pay(summed), "tools: {send: {PAY}, pay: {POST, " + summed + "}}"}, phrase: "take the place of pay"},
		"a chain": {files: []string{
			pay(summed), "tools: {send: {PAY, was: pay, " + summed + "}}", "tools: {wire: {PAY, was: [pay, send], " + summed + "}}",
		}, halted: "send"},
		"a chain cut short": {files: []string{
			pay(summed), "tools: {send: {PAY, was: pay, " + summed + "}}", "tools: {wire: {PAY, was: send, " + summed + "}}",
		}, phrase: `was: ["pay", "send"]`},
		"was removed":                  {files: []string{"tools: {send: {PAY, was: pay, " + summed + "}}", "tools: {send: {PAY, " + summed + "}}"}, phrase: `was: ["pay", "send"]`},
		"rolled back under a new halt": {files: []string{"tools: {send: {PAY, was: pay}}", pay("")}, halted: "send", phrase: "escape the halts"},
		"another prefix":               {files: []string{files("a", "a_", ""), files("a", "b_", "")}, phrase: `was: ["a_*"]`},
		"another prefix and backend":   {files: []string{files("a", "a_", ""), files("b", "b_", "")}, phrase: `was: ["a_*"]`},
		"another prefix, with was":     {files: []string{files("a", "a_", ""), files("a", "b_", "was: a_*")}, halted: "a_write"},

		"moved to a named budget": {files: []string{two, named + "}}"}, phrase: `was: {tool: "post", by: "caller"}`},
		"moved, but only one":     {files: []string{two, named + "was: {tool: pay, sum: args.n}}}"}, phrase: "post would forget"},
		"moved, with was":         {files: []string{two, merged, merged}},
		"was shortened too soon":  {files: []string{two, merged, named + "was: {tool: pay, sum: args.n}}}"}, phrase: "post's budget"},
		"was shortened in time":   {files: []string{two, merged, later, merged, merged, named + "was: {tool: pay, sum: args.n}}}"}},
		"a named budget renamed":  {files: []string{named + "}}", strings.ReplaceAll(named, "all", "every") + "}}"}, phrase: `was: {budget: "all", by: "caller"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stored []byte
			var revision uint64
			now := time.Now()
			follow := func(file string, stakes policy.Stakes) error {
				p := must(compile(file))
				next, err := p.Follow(must(p.DecodeBaseline(stored, revision)), stakes, now)
				if err == nil {
					stored, revision = must(next.Encode()), revision+1
				}
				return err
			}
			stakes := policy.Stakes{Reserved: true, InUse: map[string]bool{row.halted: true}}
			var err error
			for i, file := range row.files {
				switch {
				case err != nil:
					t.Fatal(err)
				case file == later:
					now = now.Add(2 * time.Hour)
				case i == 0 && len(row.files) > 1:
					err = follow(file, policy.Stakes{})
				default:
					err = follow(file, stakes)
				}
			}
			if (err != nil) != (row.phrase != "") || err != nil && !strings.Contains(err.Error(), row.phrase) {
				t.Fatalf("got %v, want %q", err, row.phrase)
			}
			if err == nil {
				return
			}
			last, refusedAt, refusedRevision := row.files[len(row.files)-1], stored, revision
			if err := follow(last, policy.Stakes{}); err != nil {
				t.Errorf("with nothing at stake: %v", err)
			}
			stored, revision = refusedAt, refusedRevision
			if err := follow(last+accepting(err), stakes); err != nil {
				t.Errorf("on purpose: %v", err)
			}
			if err := follow(last, stakes); err != nil {
				t.Errorf("once it had been accepted: %v", err)
			}
		})
	}
}

// accepting returns the line that a refusal asks for.
func accepting(err error) string {
	var names []string
	for _, found := range regexp.MustCompile(`accept_lapses: \[(.*?)\]`).FindAllStringSubmatch(err.Error(), -1) {
		names = append(names, found[1])
	}
	return "\naccept_lapses: [" + strings.Join(names, ", ") + "]"
}

func TestAnUnreadableBaselineRefusesUntilAccepted(t *testing.T) {
	t.Parallel()
	for _, damaged := range []string{"", "null", `{"pay":{}}`} {
		_, err := must(compile("")).DecodeBaseline([]byte(damaged), 7)
		if err == nil {
			t.Fatalf("%q was read", damaged)
		}
		accepted := must(compile(accepting(err)))
		must(accepted.DecodeBaseline([]byte(damaged), 7))
		if _, err := accepted.DecodeBaseline([]byte(damaged), 8); err == nil {
			t.Error("later damage was accepted too")
		}
	}
}

func TestMistakesInWasAndNamedBudgets(t *testing.T) {
	t.Parallel()
	const all = "\nbudgets: {all: {max: 1, per: 1h}}"
	for file, phrase := range map[string]string{
		"tools: {pay: {PAY}, send: {PAY, was: pay}}":                                             "both have, or had, the name pay",
		"tools: {a: {PAY, was: pay}, b: {PAY, was: pay}}":                                        "both have, or had, the name pay",
		"tools: {a: {PAY, was: 'pay*'}}":                                                         "not a valid tool name",
		"backends: {a: {MCP, expose: [{match: '*', GATED, was: old}]}}":                          "write * for each",
		"tools: {a: {PAY, budgets: [{budget: al}]}}" + all:                                       `did you mean "all"`,
		"tools: {a: {PAY, budgets: [{budget: all, max: 5}]}}" + all:                              "cannot stand beside budget",
		"tools: {a: {PAY, budgets: [{budget: all}, {budget: all, sum: args.n}]}}" + all:          "same place",
		"tools: {a: {PAY, budgets: [{max: 1, per: 1h, by: tenant, was: {sum: args.n}}]}}":        "cannot be divided by tenant",
		"budgets: {all: {max: 1, per: 1h, was: {sum: args.n}}}":                                  "name the tool",
		"tools: {a: {PAY, preview: {request: GET /a, fields: [status], optional: [stauts]}}}":    "not bound",
		"tools: {a: {PAY, budgets: [{budget: b}]}}\nbudgets: {b: {max: 1, per: 1h, by: args.x}}": "budgets.b.by",
	} {
		if _, err := compile(file); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got %v, want %q", file, err, phrase)
		}
	}
}

func TestInvisibleCharactersMakeNoNewKey(t *testing.T) {
	t.Parallel()
	tool := must(compile("tools: {pay: {PAY, unique: {key: args.to, for: 1h}, budgets: [{max: 1, per: 1h, by: args.to}]}}")).Tool("pay")
	call := func(to string) intent.Call { return intent.Call{Tool: "pay", Arguments: []byte(`{"to":"` + to + `"}`)} }
	want := must(tool.Charges(call("INV-7 é")))
	for _, to := range []string{
		`INV\u200b-7 é`, `INV\u00ad-7 é`, `\u0000INV-7 é`, `INV-7 é\ufeff`, `\u202eINV-7 é`, `INV-7\ufe0f é`, `INV\u034f-7 é`, `INV-7\u3164 é`, `INV-7\udb40\udc41 é`,
		`INV\u007f-7 é`, `INV-7\u00a0é`, `INV-7\té`, `INV-7 \u1680 é`, `INV-7\u2800é`, `\u200b INV-7 é`, `INV-7 e\u200d\u0301`,
	} {
		for i, got := range must(tool.Charges(call(to))) {
			if got.Account != want[i].Account {
				t.Errorf("%s is a new key", to)
			}
		}
	}
	if must(tool.Charges(call("INV-7é")))[0].Account == want[0].Account {
		t.Error("a space between words was dropped")
	}
	// Format 1 stored such a key as it came.
	charges := must(tool.Charges(call(`INV\u200b-7`)))
	for i, stored := range [][]string{{"", "pay", "unique", "inv\u200b-7"}, {"", "pay", "budget", "", "args.to", "inv\u200b-7"}} {
		if !slices.Contains(charges[i].Earlier, intent.Hash(stored...)[:32]) {
			t.Errorf("%q no longer counts", stored)
		}
	}
}
