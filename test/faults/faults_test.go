//go:build unix

package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/faults"
	"github.com/nodgate/nodgate/test/rig"
)

var (
	seed    = flag.Uint64("seed", 1, "chooses the jobs, the faults and their victims")
	long    = flag.Duration("long", 0, "go on for this long at full load, and add the faults that take long to build or to mend")
	calm    = flag.Int("calm", 1, "with -long, rest this many times as long between faults, so that more intents are made")
	targets = flag.Bool("targets", false, "with -long, add no faults, and hold a cluster's recovery to its targets")
	disk    = flag.String("disk", "memory", "where the embedded store is: in memory, on a file system that can be filled, or on the real one")
	broken  = flag.Bool("broken", false, "build nodgate with deliberate bugs, and see that the checker finds each")
)

const (
	nodgatePackage = "github.com/nodgate/nodgate/cmd/nodgate"

	resumeTarget = 10 * time.Second
	settleTarget = 30 * time.Second
	settled      = "all that ran when an executor was killed had ended"
)

// brief has a client for each task.
var brief = size{clients: len(allTasks), intents: 100}

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

// judge runs the lanes, and fails the test on any violation. clients is how many a long run has.
func (w *world) judge(lanes []lane, clients int) {
	s, began := brief, time.Now()
	if *long > 0 {
		s.clients, s.lasts = clients, *long
	}
	w.endure(lanes, s)
	h := w.history()
	wantNone(w.T, faults.Check(h))

	trails := h.Trails()
	w.T.Logf("seed %d: %d intents, %d faults, %d backend requests and %d audit entries in %v",
		*seed, len(trails), len(w.faults), len(h.Requests), len(h.Audit), time.Since(began).Round(time.Second))
	counts := tally(h, trails)
	for _, f := range w.faults {
		counts["fault, "+f.name]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		w.T.Logf("%7d %s", counts[name], name)
	}
	wanted := []string{"intent, succeeded", "halt", "call on a budget", "call on a business key"}
	if *long > 0 {
		wanted = append(wanted, "intent, amended", "intent, permitted", "plan, succeeded", "ungated call, succeeded", "refusal, halted", "refusal, over_budget", "refusal, duplicate")
	}
	for _, name := range wanted {
		if counts[name] == 0 {
			w.T.Errorf("too little happened to judge: there was no %s", name)
		}
	}

	w.timeSettling(trails)
	for _, name := range slices.Sorted(maps.Keys(w.timings)) {
		times, target := slices.Sorted(slices.Values(w.timings[name])), resumeTarget
		worst := times[len(times)-1]
		w.T.Logf("%s: %d times, median %.1f s, worst %.1f s", name, len(times), times[len(times)/2].Seconds(), worst.Seconds())
		if name == settled {
			target = settleTarget
		}
		if *targets && worst > target {
			w.T.Errorf("%s: %v is over the target of %v", name, worst, target)
		}
	}
}

// tally counts what there was to judge.
func tally(h *faults.History, trails map[string][]*faults.Entry) map[string]int {
	counts := map[string]int{"halt": len(h.Halts)}
	for _, trail := range trails {
		counts["intent, "+trail[len(trail)-1].Status]++
	}
	for _, plan := range h.Plans {
		counts["plan, "+plan.Told]++
	}
	for _, job := range h.Jobs {
		if job.Refusal != "" {
			counts["refusal, "+job.Refusal]++
		}
		switch {
		case job.Ungated:
			counts[fmt.Sprint("ungated call, ", cmp.Or(job.Result, "unanswered"))]++
		case job.Account != nil && job.Account.BusinessKey:
			counts["call on a business key"]++
		case job.Account != nil:
			counts["call on a budget"]++
		}
	}
	return counts
}

func wantNone(t testing.TB, found faults.Violations) {
	t.Helper()
	for rule, cases := range found {
		t.Errorf("%q was broken %d times:\n%s", rule, len(cases), strings.Join(cases[:min(len(cases), 5)], "\n"))
	}
}

// timeSettling gives an upper bound: the audit log does not say whose a claim was, so all of them count.
func (w *world) timeSettling(trails map[string][]*faults.Entry) {
	for _, kill := range w.faults {
		if kill.name != "executor: kill" {
			continue
		}
		var longest time.Duration
		for _, trail := range trails {
			claim := slices.IndexFunc(trail, func(e *faults.Entry) bool { return e.Status == "running" })
			end := slices.IndexFunc(trail, func(e *faults.Entry) bool { return !faults.Open(e.Status) })
			if claim >= 0 && end >= 0 && trail[claim].Time.Before(kill.at.Add(100*time.Millisecond)) {
				longest = max(longest, trail[end].Time.Sub(kill.at))
			}
		}
		if longest > 0 {
			w.timings[settled] = append(w.timings[settled], longest)
		}
	}
}
