package apis_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/test/rig"
)

// compile takes more keys for a backend and a tool, which replace those that are there.
func compile(backend, tool string) (*policy.Tool, error) {
	cfg, err := config.Parse("nodgate.yaml", []byte(`
issuers: [{issuer: "https://login.example.com", audiences: [nodgate], approver_clients: [cli]}]
backends:
  api: {http: {<<: {base_url: "https://api.example.com", headers: {X-Key: "${KEY}"}}, `+backend+`}}
tools:
  pay:
    {<<: {backend: api, request: POST /pay, roles: [], approval: {roles: [Approve]},
      input: {type: object, required: [to], properties: {memo: {type: string}, to: {type: object, properties: {name: {type: string}, iban: {type: string}}}}}},
    `+tool+`}`))
	if err != nil {
		return nil, err
	}
	compiled, err := policy.Compile(cfg)
	if err != nil {
		return nil, err
	}
	return compiled.Tool("pay"), nil
}

const oauth = `oauth: {token_url: "https://login.example.com/token", client_id: a, client_secret: old}`

func TestMistakesFailTheCheck(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ backend, tool, want string }{
		{"", `request: POST /graphql.json`, "is GraphQL"},
		{`base_url: "https://api.example.com/graphql"`, `request: POST /`, "is GraphQL"},
		{"", `body: {query: "# Pay.\nmutation { pay }", variables: {$: args}}`, "is GraphQL"},
		{"", `preview: {request: POST /api, body: {query: "{ order { id } }"}}`, "preview.request: is GraphQL"},
		{"", `reconcile: {request: POST /graphql, succeeded: "true"}`, "reconcile.request: is GraphQL"},
		{"", `request: POST /graphql, outcome: [{when: status == 200, is: succeeded}]`, "without a look at body"},
		{"", `outcome: [{when: status == 400, is: failed}]`, "no call could succeed"},
		{"", `outcome: [{when: status, is: succeeded}]`, "when: is of type int"},
		{"", `body: {to: {$: args.to}}`, "would see args.memo"},
		{"", `body: {to: {$: args.to}, noted: {$: has(args.memo)}}`, "would see args.memo"},
		{"", `body: {to: {$: args.to.name}}, unsent: [memo]`, "would see args.to.iban"},
		{"", `body: {$: args}, unsent: [memo]`, "the request uses memo"},
		{"", `unsent: [note]`, "not an argument"},
		{"", `query: {m: {$: args.memo}}`, "write args.?memo"},
		{"", `query: {m: {$: args.note}}`, "query.m: undefined field 'note'"},
		{"", `query: {m: args.memo}`, "sent as it is written"},
		{"", `headers: {X-Token: "${TOKEN}"}`, "sent as it is written"},
		{"", `query: {m: {$: args.to, other: 1}}`, "not one expression"},
		{"", `query: {m: {$: '{"a": 1, "b": 2}.map(k, k)'}}`, "order could differ"},
		{"", `query: {m: {$: caller.roles}}`, "does not bind"},
		{"", `approval: none, query: {m: {$: intent.id}}`, "undeclared reference to 'intent'"},
		{"", `request: GET /pay, body: {$: args}`, "no body"},
		{"", `headers: {$: args.to}`, "names of headers"},
		{"", `headers: {x_key: a}`, "backend's headers"},
		{"", `headers: {authorization: a}`, "cannot be set"},
		{"", `headers: {Nodgate-Tenant: a}`, "sets itself"},
		{`idempotent: true, idempotency_header: X-Once`, `headers: {x-once: a}`, "sets itself"},
		{`idempotency_header: X-Once`, "", "only to an idempotent backend"},
		{"", `result: {fields: [id]}, preview: {request: GET /pay}`, "list its fields too"},
		{"", `result: {schema: {type: object, minProperties: 2}}`, "no way to report a success"},
		{`base_url: "http://api.example.com", ` + oauth, "", "plain http"},
		{`headers: {Authorization: a}, ` + oauth, "", "keep one"},
		{`tls: {cert: a.pem}`, "", "give both"},
		{"", `roles: ["{args.memo}"]`, "cannot be computed"},
		{"", `approval: {quorum: 1}`, "or give any_of"},
		{"", `approval: {roles: ["{args.repo}-owners"]}`, "undefined field 'repo'"},
		{"", `approval: {roles: [A], escalate: [{after: 1h, any_of: [B]}]}`, "not before the call expires"},
		{"", `approval: {roles: [A], amend: {fields: [sum]}}`, "not an argument"},
		{"", `approval: {roles: [A], rules: [{when: 'now.getHours("Europe/Berln") < 9', quorum: 2}]}`, "not a time zone"},
		{"", `styles: {to: commas}`, "styles.to: is not a style"},
		{"", `encoding: text`, "sends one string"},
		{"", `content_type: "a b"`, "not a media type"},
		{`token_header: X-Token`, "", "no token to carry"},
		{"", `reconcile: {request: GET /pay, succeeded: status == 404}`, "list it under absent"},
		{"", `reconcile: {request: GET /pay, succeeded: "status in [200, 410]", absent: 404}`, "asks for status 410"},
		{"", `reconcile: {request: GET /pay, succeeded: body.paid, failed: status == 404, absent: 404}`, "still be on its way"},
		{"", `preview: {request: GET /pay, absent: 401}`, "does not say that something is missing"},
		{"", `preview: {request: GET /pay, fields: [head.sha]}, summary: "{preview.head.ref}"`, "preview.head.ref is not bound"},
		{"", `preview: {request: GET /pay, show: [balance]}, approval: {roles: [A], rules: [{when: has(preview.balance), refuse: "no"}]}`, "preview.balance is not bound"},
		{"", `preview: {request: GET /pay, fields: [a]}, query: {b: {$: preview.b}}`, "preview.b is not bound"},
		{"", `poll: {request: "GET /jobs/{job.id}", succeeded: body.done}`, "poll.id: is missing"},
		{"", `poll: {url: headers.location, succeeded: status == 303}`, "settles nothing"},
		{"", `approval: none, poll: {url: headers.location, succeeded: body.done}`, "applies only to intents"},
		{`base_url: "${file:url}"`, "", "only a secret"},
	} {
		if _, err := compile(c.backend, c.tool); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s%s: got %v, want %q", c.backend, c.tool, err, c.want)
		}
	}
}

func TestAnOpenSchemaCannotCarryAnIgnoredArgument(t *testing.T) {
	t.Parallel()
	tool, err := compile("", `input: {type: object, additionalProperties: true}, body: {a: {$: "args.?a"}}`)
	rig.Must(t, err)
	_, err = tool.Admit(intent.Principal{}, []byte(`{"a":1}`))
	rig.Must(t, err)
	_, err = tool.Admit(intent.Principal{}, []byte(`{"a":1,"dry_run":true}`))
	rig.Contains(t, fmt.Sprint(err), `does not send argument "dry_run"`)
}

func TestDefinitionFollowsWhatACallDoes(t *testing.T) {
	t.Parallel()
	definition := func(backend, tool string) string {
		compiled, err := compile(backend, tool)
		rig.Must(t, err)
		return compiled.Definition
	}
	seen := map[string]bool{}
	for _, c := range [][2]string{
		{},
		{"", `query: {a: 1}`},
		{"", `query: {a: 2}`},
		{"", `headers: {A: 1}`},
		{"", `body: {$: args}`},
		{"", `unsent: [memo]`},
		{"", `outcome: [{when: "true", is: succeeded}]`},
		{"", `result: {fields: [id]}`},
		{`idempotent: true`},
		{`idempotent: true, idempotency_header: X-Once`},
		{`tls: {cert: a, key: b}`},
		{oauth},
		{strings.Replace(oauth, "id: a", "id: b", 1)},
		{`azure: {identity: workload, scope: a}`},
	} {
		got := definition(c[0], c[1])
		if seen[got] {
			t.Errorf("%s leaves the definition as it was", c)
		}
		seen[got] = true
	}
	rig.Equal(t, definition(strings.Replace(oauth, "old", "new", 1), ""), definition(oauth, ""))
}

func TestOneMistakeHidesNoOther(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "nodgate.yaml", `
issuers: [{issuer: "https://login.example.com", audiences: [nodgate], approver_clients: [cli]}]
backends: {api: {http: {base_url: "https://api.example.com"}}, empty: {}}
tools:
  pay: {backend: api, request: POST /pay, roles: [], wait: 5 minutes, approval: {roles: [A], rules: [{when: argz.sum > 1, quorum: 2}]}}
  get: {backend: api, request: "GET /pay/{id}", roles: [], approval: none}
  typo: {backend: api, request: "GET /pay/{id}", inptu: {type: object}, roles: [], approval: none}
  lost: {backend: nowhere, request: GET /, roles: [], approval: none, query: {zip: 01234}}`)
	_, err := policy.Load(filepath.Join(dir, "nodgate.yaml"))
	rig.Contains(t, fmt.Sprint(err), ":5: tools.pay.wait", ":5: tools.pay.approval.rules.0.when", ":6: tools.get.request", "inptu", "nowhere", "01234")
	rig.Lacks(t, fmt.Sprint(err), "tools.typo.request")
}

func TestMovingASecretInTheFileTakesNoRestart(t *testing.T) {
	t.Parallel()
	parse := func(text string) *config.Config {
		cfg, err := config.Parse("nodgate.yaml", []byte(text))
		rig.Must(t, err)
		return cfg
	}
	const file = `
issuers: [{issuer: "https://login.example.com", audiences: [a], approver_clients: [b], sign_in: {client_id: b, client_secret: "${OLD}"}}]
checkpoints: {url: "https://witness.example.com", headers: {X-Key: "${OLD}"}}`
	rig.Equal(t, config.NeedRestart(parse(file), parse("# A comment.\n"+file)), nil)
	rig.Equal(t, config.NeedRestart(parse(file), parse(strings.ReplaceAll(file, "OLD", "NEW"))), []string{"issuers", "checkpoints"})
}
