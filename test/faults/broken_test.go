//go:build linux

package faults_test

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/faults"
)

// A bug changes one place in nodgate's source. In wrong, BUG is true in the process that is to have it.
type bug struct {
	name               string
	rule               faults.Rule
	task               task
	file, right, wrong string
}

var bugs = []bug{
	{
		"needs-nobody", faults.Approved, (*world).single, "internal/policy/rules.go",
		"if a.Observe {", "if BUG { terms.Quorum = 0 }; if a.Observe {",
	},
	{
		"retries-any-backend", faults.Once, (*world).single, "services/executor/attempt.go",
		"retry && r.spend.Idempotent", "retry && r.spend.Idempotent || retry && BUG",
	},
	{
		"guesses-failure", faults.Truthful, (*world).single, "services/executor/attempt.go",
		"if answer.Status == intent.Unknown {", "if BUG && answer.Status == intent.Unknown { last.Status = intent.Failed; return &last, nil }; if answer.Status == intent.Unknown {",
	},
	{
		"audits-no-decision", faults.NothingLost, (*world).single, "services/audit/audit.go",
		"case r.Event != nil:", "case BUG && r.Event != nil && r.Event.Decision != nil: return nil; case r.Event != nil:",
	},
	{
		"runs-steps-at-once", faults.InOrder, (*world).plan, "services/executor/lineage.go",
		"case before.Status.Open():", "case BUG && before.Status.Open(): return turn{since: time.Now()}, nil; case before.Status.Open():",
	},
	{
		"goes-on-after-a-failure", faults.Stops, (*world).plan, "services/executor/lineage.go",
		"case !before.Status.Done() || before.WasInDoubt():", "case !BUG && (!before.Status.Done() || before.WasInDoubt()):",
	},
	{
		"leaves-nothing-out", faults.StaysOut, (*world).plan, "services/approver/plan.go",
		"a.castPlanVote(ctx, plan, v, leaveOut)", "a.castPlanVote(ctx, plan, v, map[bool][]intent.ID{false: leaveOut}[BUG])",
	},
	{
		"forgets-an-amendment", faults.Replaced, (*world).amendment, "services/mcp/amend.go",
		"case in.Status.MayHaveHadEffect() && ", "case !BUG && in.Status.MayHaveHadEffect() && ",
	},
	{
		"retries-a-successor", faults.SuccessorOnce, (*world).amendment, "services/executor/attempt.go",
		"retry && r.spend.Idempotent", "retry && r.spend.Idempotent || retry && BUG && r.in.Amends != nil",
	},
	{
		"reserves-nothing", faults.WithinBudget, (*world).budget, "services/executor/recheck.go",
		"func (r *run) reserve() error {", "func (r *run) reserve() error { if BUG { return nil };",
	},
	{
		"releases-nothing", faults.NoLeak, (*world).budget, "internal/ledger/ledger.go",
		"if status.MayHaveHadEffect() {", "if BUG || status.MayHaveHadEffect() {",
	},
	{
		"keeps-keys-by-caller", faults.KeyOnce, (*world).businessKey, "internal/policy/businesskey.go",
		"func (t *Tool) businessKeys(call intent.Call) ([]string, error) {", "func (t *Tool) businessKeys(call intent.Call) ([]string, error) { if BUG { return []string{call.Caller.Subject}, nil };",
	},
	{
		"halts-only-new-calls", faults.Halted, (*world).halt, "internal/control/control.go",
		"return s.Halted(in.Caller, in.Tool, was...)", "if BUG && in.ID != \"\" { return nil }; return s.Halted(in.Caller, in.Tool, was...)",
	},
	{
		"halts-everybody", faults.Cause, nil, "internal/control/halt.go",
		"case !h.Covers(caller, tool, was...):", "case !BUG && !h.Covers(caller, tool, was...):",
	},
	{
		"records-no-start", faults.Recorded, (*world).ungatedWrite, "services/executor/relayed.go",
		"if !tool.Hints.ReadOnly {", "if !BUG && !tool.Hints.ReadOnly {",
	},
	{
		"permits-unasked", faults.Permission, (*world).permit, "internal/policy/rules.go",
		"if a.Observe {", "if BUG && t.Permit() { terms.Quorum = 0 }; if a.Observe {",
	},
	{
		"forgets-older-keys", faults.NothingLost, nil, "internal/control/keys.go",
		"generations = append(generations, p.Generation)", "if generations = append(generations, p.Generation); BUG { break }",
	},
	{
		"audits-no-rotation", faults.Rotated, nil, "internal/audit/entry/control.go",
		"case e.Rotation != nil:", "case !BUG && e.Rotation != nil:",
	},
}

// One build has every bug, each behind a variable of the environment, since a link takes longer than a run.
func TestCheckerCatchesBrokenBuilds(t *testing.T) {
	if !*broken {
		t.Skip("it needs -broken")
	}
	changes := overlay{}
	for _, bug := range bugs {
		path := filepath.Join(cluster.Deploy(".."), bug.file)
		changes.replace(t, path, bug.right, strings.ReplaceAll(bug.wrong, "BUG", `(bug == "`+bug.name+`")`))
		changes[filepath.Join(filepath.Dir(path), "bug.go")] = "package " + filepath.Base(filepath.Dir(path)) + "\nimport \"os\"\nvar bug = os.Getenv(\"BUG\")\n"
	}
	binary := changes.build(t, "broken", nodgatePackage)

	var runs sync.WaitGroup
	turns := make(chan struct{}, 5) // They mostly wait.
	for _, bug := range append([]bug{{name: "none"}}, bugs...) {
		turns <- struct{}{}
		runs.Go(func() {
			defer func() { <-turns }()
			t.Run(bug.name, func(t *testing.T) {
				w := prepareEmbedded(t, binary)
				if w.gateway.Env = []string{"BUG=" + bug.name}; bug.task != nil {
					w.tasks = mix{{bug.task, 1}}
				}
				w.revive(w.gateway.Member)
				w.endure([]lane{w.backendLane(0), w.keysLane()}, brief)
				switch found := faults.Check(w.history()); {
				case bug.rule == "":
					wantNone(t, found)
				case len(found[bug.rule]) == 0:
					t.Errorf("the checker found no violation of %q", bug.rule)
				default:
					t.Logf("%d violations of %q, such as: %s", len(found[bug.rule]), bug.rule, found[bug.rule][0])
				}
			})
		})
	}
	runs.Wait()
}
