// Package trial_test tries policies as their authors do: with explain, test and replay.
package trial_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/cli/trial"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

const issuers = "issuers: [{issuer: 'urn:nodgate:local', audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}]\n"

// write puts files, given as name and text in turn, into a new directory, and returns the path of the first.
func write(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		rig.Must(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, files[0])
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return string(data)
}

func run(t *testing.T, want int, args ...string) string {
	t.Helper()
	said, code := command.Run(t, args...)
	if code != want {
		t.Fatalf("%v ended with %d, want %d:\n%s", args[:2], code, want, said)
	}
	return said
}

func TestEachRecipeHasCasesThatReachEveryRule(t *testing.T) {
	t.Parallel()
	recipes, err := filepath.Glob("../../examples/*/nodgate.yaml")
	rig.Must(t, err)
	rig.Equal(t, len(recipes) > 5, true)
	for _, recipe := range recipes {
		cases := read(t, filepath.Dir(recipe), config.CasesFile)
		// Only a running Gitea has the description that gitea.yaml is imported from.
		run(t, 0, "test", "--strict", write(t, config.CasesFile, cases, "nodgate.yaml", read(t, recipe),
			"gitea.yaml", "backends: {gitea: {http: {base_url: https://git.example.com/api/v1}}}"))
	}
	rig.Contains(t, run(t, 0, "test", write(t, config.CasesFile, trial.StarterCases, "nodgate.yaml", read(t, "../../internal/cli/starter.yaml"))), "3 passed")
}

const tried = issuers + `backends:
  git: {http: {base_url: "https://git.example.com/api"}}
  files:
    mcp: {command: [files]}
    prefix: fs_
    expose:
      - {match: "write_*", roles: [], approval: {roles: [Lead], rules: [{name: scratch, when: 'under(args.path, "/tmp")', quorum: 0}]}}
tools:
  merge:
    backend: git
    request: POST /repos/{repo}/merge
    input: {type: object, required: [repo], properties: {repo: {type: string}, n: {type: integer}}}
    roles: [Ask]
    preview: {request: "GET /repos/{repo}", absent: 404}
    approval:
      any_of: ["{args.repo}-owners", Lead]
      exclude: preview.?author
      escalate: [{after: 10m, any_of: OnCall}]
      rules:
        - {name: gone, when: has(preview.absent), refuse: It is gone.}
        - {name: night, when: 'now.getHours("Europe/Berlin") < 6', quorum: 2, step_up: true}
        - {name: bot, when: 'caller.claims.?team.orValue("") == "bots"', quorum: 0}
  deploy: {permit: true, roles: [], approval: {roles: [Lead], quorum: 2, observe: true}}
`

const merge = `cases:
  - &merge
    tool: merge
    arguments: {repo: site, n: 1}
    preview: {author: author}
    at: 2026-07-01T04:00:00Z
    expect:
      verdict: waits
      rule: ""
      any_of: [Lead, site-owners]
      exclude: author
      escalate: [{after: 10m, any_of: OnCall}]
      request: POST /repos/site/merge
      headers: {content-type: application/json}
      body: {n: 1}
`

func TestCasesPassWhenThePolicyAgrees(t *testing.T) {
	t.Parallel()
	cases := merge + `  - {<<: *merge, at: 2026-07-01 03:59:00z, expect: {verdict: waits, rule: night, quorum: 2, step_up: true}}
  - {<<: *merge, preview_status: 404, expect: {verdict: refused, rule: gone}}
  - {<<: *merge, preview_status: 500, expect: {verdict: refused, code: no_preview}}
  - {<<: *merge, caller: {claims: {team: bots}}, expect: {verdict: runs, rule: bot}}
  - {<<: *merge, caller: {claims: {team: bots}}, repeat: true, expect: {verdict: waits}}
  - {tool: deploy, expect: {verdict: runs, observed: 2}}
  - {tool: fs_write_file, arguments: {path: /tmp/a}, expect: {verdict: runs, rule: scratch}}
  - {tool: files/write_file, arguments: {path: /etc/a}, expect: {verdict: waits}}
  - {tool: fs_delete, expect: {verdict: refused, code: unknown_tool}}
`
	saved := "\ufeff" + strings.ReplaceAll(cases, "\n", "\r\n")
	rig.Equal(t, run(t, 0, "test", "--strict", write(t, "cases.yaml", saved, "nodgate.yaml", tried)), "10 passed, 0 failed, 0 rules not reached.\n")

	first := write(t, "cases.yaml", merge, "nodgate.yaml", tried)
	rig.Contains(t, run(t, 0, "test", first), "nodgate.yaml:22: tools.merge.approval.rules.1: night: no case", "nodgate.yaml:8: backends.files.expose.0.approval.rules.0: scratch", "4 rules not")
	run(t, 1, "test", first, "--strict")
}

func TestACaseThatDiffersFailsAtItsLine(t *testing.T) {
	t.Parallel()
	for _, row := range [][3]string{
		{"verdict: waits", "verdict: runs", ":8: merge: expect.verdict: got waits, expected runs"},
		{`rule: ""`, "rule: night", `:9: merge: expect.rule: got "", expected "night"`},
		{`rule: ""`, "quorum: 2", "got 1, expected 2"},
		{`rule: ""`, "step_up: true", "got false, expected true"},
		{`rule: ""`, "roles: [Lead]", "got [], expected [Lead]"},
		{`rule: ""`, "one_from_each: Legal", "got [], expected [Legal]"},
		{`rule: ""`, "observed: 1", "enforced"},
		{`rule: ""`, "summary: Merge", `expected "Merge"`},
		{`rule: ""`, "message: Never", `with "Never"`},
		{`rule: ""`, "body_text: n=1", `expected "n=1"`},
		{"[Lead, site-owners]", "[Lead]", ":10: merge: expect.any_of: got [Lead, site-owners]"},
		{"exclude: author", "exclude: []", "got [author], expected []"},
		{"[{after: 10m, any_of: OnCall}]", "[]", "got [after 10m0s also OnCall]"},
		{"POST /repos/site", "POST /repos/other", ":13: merge: expect.request"},
		{"application/json", "text/plain", ":14: merge: expect.headers.content-type"},
		{"body: {n: 1}", "body: {n: 2}", `:15: merge: expect.body: got {"n":1}`},
		{"tool: merge", "tool: marge", `:3: marge: tool: the configuration has no tool "marge"`},
		{"    preview: {author: author}\n", "", ":2: merge: preview: is missing"},
		{"    at: 2026-07-01T04:00:00Z\n", "", ":2: merge: at: is missing"},
		{"04:00:00Z", "04:00:00", ":6: merge: at:"},
		{"verdict: waits", "verdikt: waits", `:8: cases.0.expect.verdikt: unknown key; did you mean "verdict"?`},
		{merge, "cases: [{tool: merge, arguments: {rep: a}, expect: {verdict: refused}}]", "got invalid, expected refused_by_rule"},
		{merge, "# Nothing yet.", "cases: is missing"},
		{merge, "cases: []", ":1: cases: is empty"},
		{"n: 1}\n    preview", "n: 1\n    preview", "not valid YAML"},
	} {
		rig.Contains(t, run(t, 1, "test", write(t, "cases.yaml", strings.Replace(merge, row[0], row[1], 1), "nodgate.yaml", tried)), "cases.yaml:", row[2])
	}
}

func TestExplainTakesATime(t *testing.T) {
	t.Parallel()
	explain := []string{"explain", "merge", `{"repo":"site"}`, "-c", write(t, "nodgate.yaml", tried), "--preview", `{"author":"author"}`, "--at"}
	rig.Contains(t, run(t, 0, append(explain, "2026-07-01T05:59+02:00")...), "night", "2 people with the role Lead or site-owners, but not author")
	rig.Contains(t, run(t, 0, append(explain, "2026-07-01T06:00:00+02:00")...), "1 person")
	rig.Contains(t, run(t, 1, append(explain, "noon")...), "--at", "not a time")
}
