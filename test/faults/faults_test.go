//go:build unix

package faults_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/faults"
	"github.com/nodgate/nodgate/test/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the jobs, the faults and their victims")
	long   = flag.Bool("long", false, "run at least 20,000 intents and 100 faults, and hold recovery to its targets")
	broken = flag.Bool("broken", false, "build nodgate with deliberate bugs, and see that the checker finds each")
)

const (
	resumeTarget = 10 * time.Second
	settleTarget = 30 * time.Second
	settled      = "all that ran when an executor was killed had ended"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	clients, intents, least, limit := 8, 100, 0, rig.Patience
	if *long {
		clients, intents, least, limit = 96, 20_000, 100, 15*time.Minute
	}
	w, began := newWorld(t, ""), time.Now()
	w.endure(w.lanes(), clients, intents, least, limit)
	h := w.history()
	wantNone(t, faults.Check(h))

	trails, endings := h.Trails(), map[string]int{}
	for _, trail := range trails {
		endings[trail[len(trail)-1].Status]++
	}
	w.timeSettling(trails)
	t.Logf("seed %d: %d intents, %d faults, %d backend requests and %d audit entries in %v; %v",
		*seed, len(trails), len(w.faults), len(h.Requests), len(h.Audit), time.Since(began).Round(time.Second), endings)
	plans := map[string]int{}
	for _, plan := range h.Plans {
		plans[plan.Told]++
	}
	t.Logf("%d plans: %v", len(h.Plans), plans)
	if endings["succeeded"] == 0 || endings["amended"] == 0 || plans["succeeded"] == 0 || *long && (len(trails) < intents || len(w.faults) < least) {
		t.Error("too little happened to judge")
	}
	for _, name := range slices.Sorted(maps.Keys(w.timings)) {
		times, target := slices.Sorted(slices.Values(w.timings[name])), resumeTarget
		worst := times[len(times)-1]
		t.Logf("%s: %d times, median %.1f s, worst %.1f s", name, len(times), times[len(times)/2].Seconds(), worst.Seconds())
		if name == settled {
			target = settleTarget
		}
		if *long && worst > target {
			t.Errorf("%s: %v is over the target of %v", name, worst, target)
		}
	}
}

func wantNone(t *testing.T, found faults.Violations) {
	t.Helper()
	for rule, cases := range found {
		t.Errorf("%q was broken %d times:\n%s", rule, len(cases), strings.Join(cases[:min(len(cases), 5)], "\n"))
	}
}

// timeSettling gives an upper bound: the audit log does not say whose a claim was, so all of them count.
func (w *world) timeSettling(trails map[string][]faults.Entry) {
	for _, kill := range w.faults {
		if kill.name != "executor: kill" {
			continue
		}
		var longest time.Duration
		for _, trail := range trails {
			claim := slices.IndexFunc(trail, func(e faults.Entry) bool { return e.Status == "running" })
			end := slices.IndexFunc(trail, func(e faults.Entry) bool { return !faults.Open(e.Status) })
			if claim >= 0 && end >= 0 && trail[claim].Time.Before(kill.at.Add(100*time.Millisecond)) {
				longest = max(longest, trail[end].Time.Sub(kill.at))
			}
		}
		if longest > 0 {
			w.timings[settled] = append(w.timings[settled], longest)
		}
	}
}

func TestCheckerCatchesBrokenBuilds(t *testing.T) {
	if !*broken {
		t.Skip("it links nodgate once for each bug; run it with -broken")
	}
	for _, bug := range []struct {
		name, file, right, wrong string
		rule                     faults.Rule
		job                      func(*world, context.Context, *rand.Rand)
	}{
		{"retries-any-backend", "services/executor/attempt.go", "retry && r.spend.Idempotent", "retry", faults.Once, (*world).single},
		{
			"guesses-failure", "services/executor/attempt.go", "last = answer.Outcome; answer.Status == intent.Succeeded {",
			"last = answer.Outcome; answer.Status == intent.Unknown { last.Status = intent.Failed; return &last, nil } else if answer.Status == intent.Succeeded {", faults.Truthful, (*world).single,
		},
		{"audits-no-decision", "services/audit/audit.go", "case r.Event != nil:", "case r.Event != nil && r.Event.Decision != nil: return nil; case r.Event != nil:", faults.NothingLost, (*world).single},
		{
			"runs-steps-at-once", "services/executor/lineage.go", "case before.Status.Open():",
			"case before.Status.Open(): return turn{since: time.Now()}, nil; case false:", faults.InOrder, (*world).plan,
		},
		{"goes-on-after-a-failure", "services/executor/lineage.go", "case !before.Status.Done() || before.WasInDoubt():", "case false:", faults.Stops, (*world).plan},
		{"leaves-nothing-out", "services/approver/plan.go", "a.castPlanVote(ctx, plan, v, leaveOut)", "a.castPlanVote(ctx, plan, v, nil)", faults.StaysOut, (*world).plan},
		{"forgets-an-amendment", "services/mcp/amend.go", "case in.Status.MayHaveHadEffect() && in.Status != intent.Permitted:", "case false:", faults.Replaced, (*world).amendment},
		{
			"retries-a-successor", "services/executor/attempt.go", "retry && r.spend.Idempotent",
			"retry && (r.spend.Idempotent || r.in.Amends != nil)", faults.SuccessorOnce, (*world).amendment,
		},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			original := filepath.Join(cluster.Deploy(".."), bug.file)
			source, err := os.ReadFile(original)
			rig.Must(t, err)
			if !strings.Contains(string(source), bug.right) {
				t.Fatalf("%s no longer has %q to break", bug.file, bug.right)
			}
			changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
			rig.Must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600))
			rig.Must(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, original, changed), 0o600))
			binary, err := rig.Program(bug.name, "github.com/nodgate/nodgate/cmd/nodgate", "-overlay", overlay)()
			rig.Must(t, err)

			w := newWorld(t, binary)
			w.job = bug.job
			w.endure([]lane{w.backendLane()}, 8, 100, 0, rig.Patience)
			cases := faults.Check(w.history())[bug.rule]
			if len(cases) == 0 {
				t.Fatalf("the checker found no violation of %q", bug.rule)
			}
			t.Logf("%d violations of %q, such as: %s", len(cases), bug.rule, cases[0])
		})
	}
}
