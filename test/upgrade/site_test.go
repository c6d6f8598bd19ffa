package upgrade_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// configuration is written for the release, and must not follow later changes.
const configuration = `
backends:
  once: {http: {base_url: "{{backend}}"}}
  again: {http: {base_url: "{{backend}}", idempotent: true}}
  files:
    mcp: {command: [%q], env: {UPSTREAM_DIR: %q}}
    expose:
      - {match: announce, roles: [Ask], approval: none}
      - {match: "*", roles: [Ask], wait: 0s, approval: {roles: [Approve], decide_within: 1h}}
tools:
  get_order:
    backend: once
    request: GET /orders/{order_id}
    input: &order {type: object, required: [order_id], properties: {order_id: {type: string}, memo: {type: string}}}
    roles: [Ask]
    approval: none
  cancel_order: &cancel
    backend: again
    request: POST /orders/{order_id}/cancel
    input: *order
    roles: [Ask]
    wait: 0s
    summary: Cancel order {args.order_id}, {money(preview.total_cents, preview.currency)}
    preview: {request: "GET /orders/{order_id}", fields: [note, total_cents, currency], show: [customer]}
    approval: {roles: [Approve], decide_within: 1h, max_allow: 1h}
  delete_order: *cancel
  pay:
    backend: once
    request: POST /payments/{invoice}
    input: &payment
      type: object
      required: [invoice, amount]
      properties: {invoice: {type: string}, amount: {type: integer}, memo: {type: string}}
    roles: [Ask]
    wait: 0s
    unique: {key: args.invoice, for: 2160h}
    budgets: [{sum: args.amount, max: 1000, per: 24h, by: tenant}]
    approval: {roles: [Approve], decide_within: 1h}
  wire:
    backend: once
    request: POST /wires/{invoice}
    input: *payment
    roles: [Ask]
    wait: 0s
    approval:
      roles: [Approve]
      decide_within: 1h
      rules:
        - {name: huge, when: args.amount >= 1000000, step_up: true}
        - {name: large, when: args.amount >= 1000, quorum: 2}
`

// Canaries are what agents, backends and people wrote. Each is in a filled store, and in nothing else.
const (
	canaryArguments      = "canary-arguments-4be1"
	canaryPreview        = "canary-preview-90c7"
	canaryShown          = "canary-shown-d25a"
	canaryResult         = "canary-result-63f8"
	canaryDetail         = "canary-detail-1ae9"
	canaryUpstreamResult = "canary-upstream-result-77b0"
	canaryApproval       = "canary-approval-c03d"
	canaryDenial         = "canary-denial-58e2"
	canaryResolution     = "canary-resolution-af46"
	canaryGrant          = "canary-grant-2d9b"
	canaryAllowance      = "canary-allowance-e714"
	canaryHalt           = "canary-halt-3c85"
	canaryRevocation     = "canary-revocation-b6f0"
)

var canaries = []string{
	canaryArguments, canaryPreview, canaryShown, canaryResult, canaryDetail, canaryUpstreamResult,
	canaryApproval, canaryDenial, canaryResolution, canaryGrant, canaryAllowance, canaryHalt, canaryRevocation,
}

var upstreamBinary = rig.Program("upstream-program", "github.com/nodgate/nodgate/test/upstream/program")

// A site is one deployment, on which one version of nodgate runs after another.
type site struct {
	*rig.Rig
	// binary is the version that serves, and that runs commands.
	binary  string
	process *rig.Process
	// upstream is where the MCP server reads its tools and notes its calls.
	upstream string
	// release lets the backend answer the requests that it holds.
	release chan struct{}
}

// newSite returns a site with an empty store: the embedded one, or an external server's.
func newSite(t testing.TB, external bool) *site {
	program, err := upstreamBinary()
	rig.Must(t, err)
	s := &site{Rig: rig.Prepare(t, ""), upstream: t.TempDir(), release: make(chan struct{})}
	s.YAML = fmt.Sprintf(configuration, program, s.upstream)
	// A directory that is named after the test is too long for the backup socket.
	s.Dir, err = os.MkdirTemp("", "nodgate") //nolint:usetesting // See above.
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(s.Dir) })
	if external {
		s.StartNATS()
	}
	s.Backend.Handle(s.answer)
	return s
}

// answer is the backend. An order or an invoice is named for what becomes of its call.
func (s *site) answer(w http.ResponseWriter, r *http.Request) {
	done := rig.Reply(http.StatusOK, `{"receipt":"`+canaryResult+`"}`)
	switch {
	case r.Method == http.MethodGet:
		rig.Reply(http.StatusOK, `{"note":"`+canaryPreview+`","customer":"`+canaryShown+`","total_cents":12000,"currency":"EUR"}`)(w, r)
	case strings.Contains(r.URL.Path, "unclear"):
		rig.Reply(http.StatusInternalServerError, canaryDetail)(w, r)
	case strings.Contains(r.URL.Path, "held"):
		rig.After(s.release, done)(w, r)
	default:
		done(w, r)
	}
}

// serve starts a binary on the site's store, and returns once it is ready.
func (s *site) serve(binary string) {
	s.T.Helper()
	s.binary, s.process = binary, s.SpawnFrom(binary)
	s.Node = s.process.Node
}

// run fails the test unless the command succeeds, and returns its standard output.
func (s *site) run(args ...string) string {
	s.T.Helper()
	var problems strings.Builder
	cmd := exec.CommandContext(s.T.Context(), s.binary, args...)
	cmd.Stderr = &problems
	output, err := cmd.Output()
	if err != nil {
		s.T.Fatalf("nodgate %s: %v: %s%s", args[0], err, output, &problems)
	}
	return string(output)
}

// refusal fails the test unless a binary's command on the site's store fails, and returns what it printed.
func (s *site) refusal(binary string, args ...string) string {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), rig.Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary, append(args, "-c", s.ConfigFile())...).CombinedOutput()
	if err == nil || ctx.Err() != nil {
		s.T.Fatalf("nodgate %s was not refused: %s", args[0], output)
	}
	return string(output)
}

func (s *site) keyFile(name string) string { return filepath.Join(s.Dir, "data", "keys", name) }

// saveAudit returns a file that holds what an audit command prints.
func (s *site) saveAudit(args ...string) (path string) {
	s.T.Helper()
	args = append([]string{"audit"}, append(args, "--url", s.URL, "--token", s.Person("auditor", intent.RoleAudit).Token)...)
	path = filepath.Join(s.T.TempDir(), "saved")
	rig.Must(s.T, os.WriteFile(path, []byte(s.run(args...)), 0o600))
	return path
}

func (s *site) agent() *rig.Agent   { return s.Agent("requester", "Ask") }
func (s *site) approver() *rig.User { return s.Person("approver", "Approve") }
func (s *site) admin() *rig.User    { return s.Person("admin", intent.RoleAdmin) }

// approve returns the call's outcome.
func (s *site) approve(agent *rig.Agent, h api.Handle) rig.Result {
	s.T.Helper()
	rig.As[api.Intent](s.approver().Decide(h, intent.Approve, canaryApproval))
	return agent.Await(h.ID)
}

// sent returns the requests that the backend has had for an intent.
func (s *site) sent(h api.Handle) (requests []rig.Request) {
	for _, request := range s.Backend.Effects() {
		if request.Intent() == h.ID {
			requests = append(requests, request)
		}
	}
	return requests
}

// offer makes the upstream list its tools, of which edit has the description.
func (s *site) offer(description string) {
	const tool = `{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`
	tools := fmt.Sprintf(tool+","+tool+","+tool, "announce", "", "write", "Writes.", "edit", description)
	rig.Must(s.T, os.WriteFile(filepath.Join(s.upstream, "next"), []byte(tools), 0o600))
	rig.Must(s.T, os.Rename(filepath.Join(s.upstream, "next"), filepath.Join(s.upstream, "tools")))
}

func (s *site) upstreamCalls(tool string) int {
	calls, err := os.ReadFile(filepath.Join(s.upstream, "calls"))
	rig.Must(s.T, err)
	return bytes.Count(calls, []byte("<"+tool+">"))
}

// readableCanaries returns those that are in some file of the site, whichever kind its store is.
func (s *site) readableCanaries() []string { return readable(s.T, s.Dir, canaries) }

// readable returns the words that are in some file below a directory.
func readable(t testing.TB, dir string, words []string) (found []string) {
	t.Helper()
	var all []byte
	files := os.DirFS(dir)
	rig.Must(t, fs.WalkDir(files, ".", func(path string, file fs.DirEntry, err error) error {
		if err == nil && file.Type().IsRegular() {
			var data []byte
			data, err = fs.ReadFile(files, path)
			all = append(all, data...)
		}
		if os.IsNotExist(err) {
			return nil // An external server goes on working.
		}
		return err
	}))
	for _, word := range words {
		if bytes.Contains(all, []byte(word)) {
			found = append(found, word)
		}
	}
	return found
}

func order(id string) string { return fmt.Sprintf(`{"order_id":%q,"memo":%q}`, id, canaryArguments) }

func payment(invoice string, amount int) string {
	return fmt.Sprintf(`{"invoice":%q,"amount":%d,"memo":%q}`, invoice, amount, canaryArguments)
}

// upstreamAnswer is arguments that make the upstream give a result, or a tool error.
func upstreamAnswer(isError bool) string {
	return fmt.Sprintf(`{"result":{"isError":%t,"content":[{"type":"text","text":%q}]}}`, isError, canaryUpstreamResult)
}
