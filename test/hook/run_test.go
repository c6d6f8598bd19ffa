package hook_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const deploy = `deploy:
  permit: true
  roles: []
  input: {type: object, properties: {version: {type: string}, command: {type: array, items: {type: string}}}}
  approval: {roles: [Personal.Approve], amend: {fields: "*"}}
closed: {permit: true, roles: [], input: {type: object, properties: {n: {type: integer}}}, approval: {roles: [Personal.Approve]}}
brief: {permit: true, roles: [], input: {type: object, additionalProperties: true}, approval: {roles: [Personal.Approve], decide_within: 1s}}`

func TestRunShowsTheCommandWaitsAndRecordsItsExitCode(t *testing.T) {
	d := newDesk(t, deploy)
	for script, code := range map[string]int{"exit 0": 0, "exit 7": 7, "kill $$": 143} {
		p := start(t, "", "run", "deploy", `{"version":"1"}`, "--wait", "1m", "--", "sh", "-c", `echo "$NODGATE_INTENT $1"; `+script, "--", "--help")
		in := d.pending(1)[0]
		rig.Contains(t, string(in.Arguments), `"version":"1"`, `"command":["sh","-c",`, script)
		rig.Equal(t, p.out.String(), "")
		d.approver.Approve(in.Handle)
		rig.Contains(t, p.wait(), string(in.ID)+" --help")
		rig.Equal(t, []int{p.code, d.approver.Intent(in.ID).Report.ExitCode}, []int{code, code})
	}
}

func TestRunRunsNothingWithoutItsOwnPermission(t *testing.T) {
	d := newDesk(t, deploy)
	run := func(args ...string) *process {
		return start(t, "", append(append([]string{"run"}, args...), "--", "echo", "original")...)
	}
	want := func(p *process, code int, phrase string) {
		t.Helper()
		rig.Contains(t, p.wait(), phrase)
		rig.Lacks(t, p.out.String(), "original")
		rig.Equal(t, p.code, code)
	}
	p := run("deploy")
	d.approver.Decide(d.pending(1)[0].Handle, intent.Deny, "Not on a Friday.")
	want(p, 1, "Not on a Friday.")

	p = run("deploy", `{"version":"2"}`)
	d.amend(object{"version": "1"})
	want(p, 1, `"version":"1"`)
	p = run("deploy")
	d.amend(object{"command": []string{"echo", "amended"}})
	want(p, 0, "amended\n")

	p = run("deploy")
	d.pending(1)
	p.interrupt()
	want(p, 130, "interrupted")
	want(run("deploy", "--wait", "100ms"), 1, "no decision came within 100ms")
	rig.Equal(t, len(d.approver.Intents("status=withdrawn")), 2)

	want(run("brief"), 1, "expired")
	want(run("closed"), 1, "the tool's input needs command")
	want(run("deploy", `{"command":["ls"]}`), 1, "leave it out")
	want(start(t, "", "run", "deploy", "echo", "original"), 2, "-- COMMAND")
	want(start(t, "", "run", "deploy", "--", "/no/such/program"), 1, "/no/such/program")
}

func TestTheRecipesWork(t *testing.T) {
	page, err := os.ReadFile("../../docs/permits.md")
	rig.Must(t, err)
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(page))[1]
	}
	r := rig.New(t, block("yaml"))
	approver, token := r.Person("approver", "Deploy.Approve"), r.Token("ci", []string{"Deploy.Ask"}, nil)
	d := &desk{t: t, approver: approver}
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "deploy.sh"), []byte("#!/bin/sh\necho deployed $1\nexit 5\n"), 0o700))

	// The workflow's nodgate is this test's own process, so its line is taken from a shell that prints it.
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"value":"`+token+`"}`))
	step := regexp.MustCompile("(?s)run: \\|\n(.*?)```").FindStringSubmatch(string(page))[1]
	shell := exec.Command("sh", "-ec", `nodgate() { printf '%s\n' "$@"; }; sleep() { false; }`+"\n"+step)
	shell.Env = append(os.Environ(), "ACTIONS_ID_TOKEN_REQUEST_URL="+r.Backend.URL+"/?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=t", "GITHUB_SHA=1.4", "RUNNER_TEMP="+dir, "NO_PROXY=*", "no_proxy=*")
	words := strings.Split(strings.TrimSpace(rig.Output(t, shell)), "\n")
	t.Setenv("NODGATE_URL", r.URL)
	t.Setenv("NODGATE_TOKEN", "")
	t.Chdir(dir)
	p := start(t, "", words...)
	approver.Approve(d.pending(1)[0].Handle)
	rig.Contains(t, p.wait(), "deployed 1.4")

	t.Setenv("NODGATE_TOKEN", token)
	var out rig.Buffer
	python := exec.CommandContext(t.Context(), "python3", "-c", block("python"), "1.5")
	python.Stdout, python.Stderr = &out, &out
	rig.Must(t, python.Start())
	in := d.pending(1)[0]
	approver.Approve(in.Handle)
	_ = python.Wait()
	rig.Contains(t, out.String(), "deployed 1.5")
	rig.Equal(t, []int{python.ProcessState.ExitCode(), approver.Intent(in.ID).Report.ExitCode}, []int{5, 5})
}
