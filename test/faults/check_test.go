package faults_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/faults"
)

// honest is a payment that succeeded at the second attempt, and one that was denied.
func honest() *faults.History {
	approvedAt := time.Unix(100, 0)
	h := &faults.History{
		Jobs: []*faults.Job{
			{Ref: "a", Keyed: true, Approvals: map[string]time.Time{"A": approvedAt}, Told: []faults.Answer{
				{Intent: "A", Status: "pending"}, {Intent: "A", Status: "approved", Verdict: "approve"}, {Intent: "A", Status: "succeeded", AuditID: "4"},
			}},
			{Ref: "b", Told: []faults.Answer{{Intent: "B", Status: "denied", Verdict: "deny"}}},
		},
		Requests: []faults.Request{
			{Intent: "A", Ref: "a", At: approvedAt.Add(time.Second), Declined: true},
			{Intent: "A", Ref: "a", At: approvedAt.Add(2 * time.Second), Effect: true},
		},
		Audit: []faults.Entry{
			{Intent: "A", Event: "requested", Status: "pending"},
			{Intent: "A", Event: "decided", Status: "approved", Verdict: "approve"},
			{Intent: "A", Event: "claimed", Status: "running"},
			{Intent: "A", Event: "answered", Status: "succeeded"},
			{Intent: "B", Event: "requested", Status: "pending"},
			{Intent: "B", Event: "decided", Status: "denied", Verdict: "deny"},
		},
	}
	for i := range h.Audit {
		h.Audit[i].Index, h.Audit[i].ID = i, strconv.Itoa(i+1)
	}
	return h
}

func TestCheckerCatchesDoctoredHistories(t *testing.T) {
	if found := faults.Check(honest()); len(found) > 0 {
		t.Fatalf("an honest history was rejected: %v", found)
	}
	type history = *faults.History
	for name, c := range map[string]struct {
		rule   faults.Rule
		doctor func(history)
	}{
		"a denied call runs":            {faults.Approved, func(h history) { h.Requests[1].Intent, h.Requests[1].Ref = "B", "b" }},
		"a call runs before approval":   {faults.Approved, func(h history) { h.Requests[0].At = time.Unix(99, 0) }},
		"other arguments are sent":      {faults.Approved, func(h history) { h.Requests[1].Ref = "c" }},
		"a call is sent twice":          {faults.Once, func(h history) { h.Requests = append(h.Requests, h.Requests[1]) }},
		"a lost answer is retried":      {faults.Once, func(h history) { h.Requests[0].Declined = false }},
		"one key has two effects":       {faults.Once, func(h history) { h.Requests[0].Intent, h.Requests[0].Effect = "C", true }},
		"a retry has no key":            {faults.Once, func(h history) { h.Requests[1].Idempotent = true }},
		"a retry has another key":       {faults.Once, func(h history) { h.Requests[1].Idempotent, h.Requests[1].Key = true, "new" }},
		"an intent vanishes":            {faults.NothingLost, func(h history) { h.Audit = h.Audit[:4] }},
		"an intent is said not to be":   {faults.NothingLost, func(h history) { h.Jobs[1].Told[0].Status = faults.Missing }},
		"a denial turns into an expiry": {faults.NothingLost, func(h history) { h.Audit[5].Status = "expired" }},
		"a key is forgotten":            {faults.NothingLost, func(h history) { h.Jobs[0].Told[2] = h.Jobs[1].Told[0] }},
		"an intent stays open":          {faults.Ends, func(h history) { h.Audit = h.Audit[:5] }},
		"a failure had an effect":       {faults.Truthful, func(h history) { h.Audit[3].Status = "failed" }},
		"a refusal had an effect":       {faults.Truthful, func(h history) { h.Audit[3].Status = "refused" }},
		"an expiry had an effect":       {faults.Truthful, func(h history) { h.Audit[3].Status = "expired" }},
		"a success had none":            {faults.Truthful, func(h history) { h.Requests = nil }},
		"an entry is left out":          {faults.AuditWhole, func(h history) { h.Audit = slices.Delete(h.Audit, 2, 3) }},
		"a step is skipped":             {faults.AuditWhole, func(h history) { h.Audit[4].Intent = "" }},
		"a record is audited twice":     {faults.AuditWhole, func(h history) { h.Audit[2].ID = "2" }},
		"the export does not verify":    {faults.AuditWhole, func(h history) { h.AuditError = "entry 2 was edited" }},
	} {
		h := honest()
		c.doctor(h)
		if found := faults.Check(h); len(found[c.rule]) == 0 {
			t.Errorf("%s: no violation of %q among %v", name, c.rule, found)
		}
	}
}

// lineage is a plan of three steps, of which Q was left out, and a call X that was amended to Y.
func lineage() *faults.History {
	h := &faults.History{Plans: []*faults.Plan{{Told: "succeeded", Steps: []faults.Step{{Intent: "P"}, {Intent: "Q", LeftOut: true}, {Intent: "R"}}}}}
	log := func(id string, statuses ...string) {
		h.Audit = append(h.Audit, faults.Entry{Intent: id, Event: "requested", Status: "pending"})
		for _, status := range statuses {
			h.Audit = append(h.Audit, faults.Entry{Intent: id, Status: status})
		}
	}
	for _, id := range []string{"P", "R", "Y"} {
		log(id, "approved", "running", "succeeded")
		h.Jobs = append(h.Jobs, &faults.Job{Ref: id, Approvals: map[string]time.Time{id: {}}})
		h.Requests = append(h.Requests, faults.Request{Intent: id, Ref: id, Effect: true})
	}
	log("Q", "denied")
	log("X", "amended")
	h.Audit[len(h.Audit)-1].Successor = "Y"
	h.Jobs[2].Changes, h.Jobs[2].Approvals = "X", map[string]time.Time{"X": {}}
	for i := range h.Audit {
		h.Audit[i].Index, h.Audit[i].ID = i, strconv.Itoa(i+1)
	}
	return h
}

func TestCheckerCatchesDoctoredPlansAndAmendments(t *testing.T) {
	if found := faults.Check(lineage()); len(found) > 0 {
		t.Fatalf("an honest history was rejected: %v", found)
	}
	type history = *faults.History
	runs := func(id, ref string) func(history) {
		return func(h history) { h.Requests = append(h.Requests, faults.Request{Intent: id, Ref: ref, Effect: true}) }
	}
	for name, c := range map[string]struct {
		rule   faults.Rule
		doctor func(history)
	}{
		"two steps change places":          {faults.InOrder, func(h history) { slices.Reverse(h.Requests) }},
		"the last step is skipped":         {faults.InOrder, func(h history) { h.Requests = slices.Delete(h.Requests, 1, 2) }},
		"a step runs twice":                {faults.Once, runs("R", "R")},
		"a step follows an unknown one":    {faults.Stops, func(h history) { h.Audit[2].Status = "unknown" }},
		"a step that was left out runs":    {faults.StaysOut, runs("Q", "Q")},
		"an amended intent runs":           {faults.Replaced, runs("X", "Y")},
		"its call runs as another intent":  {faults.Replaced, runs("Z", "X")},
		"an amendment has two successors":  {faults.SuccessorOnce, runs("Z", "Y")},
		"no amendment names the successor": {faults.Approved, func(h history) { h.Audit[len(h.Audit)-1].Successor = "" }},
	} {
		h := lineage()
		c.doctor(h)
		if found := faults.Check(h); len(found[c.rule]) == 0 {
			t.Errorf("%s: no violation of %q among %v", name, c.rule, found)
		}
	}
}

// guarded has a budget that was spent by A and the permit P, a business key that K took, a halt that found A under way, and an ungated write.
func guarded() *faults.History {
	budget, key, at := &faults.Account{Name: "budget", Max: 10}, &faults.Account{Name: "key", Max: 1, BusinessKey: true}, time.Unix(100, 0)
	h := &faults.History{Rotations: 1, Halts: []*faults.Halt{{ID: "H", Caller: "halted", From: at, Until: at.Add(time.Hour), UnderWay: []string{"A"}}}}
	ran := func(job *faults.Job, ending string) {
		id := job.Ref
		job.Approvals, job.Told = map[string]time.Time{id: {}}, []faults.Answer{{Intent: id, Status: ending, At: at}}
		requested := faults.Entry{Intent: id, Event: "requested", Status: "approved"}
		requested.Fields.Ref = id
		h.Jobs, h.Audit = append(h.Jobs, job), append(h.Audit, requested, faults.Entry{Intent: id, Status: "running"}, faults.Entry{Intent: id, Status: ending, ExitCode: job.Exit})
		if ending != "permitted" {
			h.Requests = append(h.Requests, faults.Request{Intent: id, Ref: id, At: at.Add(time.Second), Effect: ending == "succeeded", Declined: ending == "failed"})
		}
	}
	ran(&faults.Job{Ref: "A", Caller: "halted", Account: budget, Amount: 6}, "succeeded")
	ran(&faults.Job{Ref: "P", Account: budget, Amount: 4, Exit: new(3)}, "permitted")
	ran(&faults.Job{Ref: "F", Account: key, Amount: 1}, "failed")
	ran(&faults.Job{Ref: "K", Account: key, Amount: 1}, "succeeded")
	h.Jobs = append(h.Jobs, &faults.Job{Ref: "more", Account: budget, Amount: 1, Alone: true, Refusal: "over_budget"}, &faults.Job{Ref: "U", Ungated: true, Result: "succeeded", Began: at.Add(time.Second)})
	h.Requests = append(h.Requests, faults.Request{Ref: "U", At: at.Add(time.Minute), Effect: true})
	started := faults.Entry{Event: "call_started"}
	started.Fields.Ref = "U"
	h.Audit = append(h.Audit, started, faults.Entry{Event: "halted", Object: "H"})
	for _, name := range []string{"decision", "call", "data", "audit"} {
		h.Audit = append(h.Audit, faults.Entry{Event: "key_replaced", Replaced: name})
	}
	for i := range h.Audit {
		h.Audit[i].Index, h.Audit[i].ID = i, strconv.Itoa(i+1)
	}
	return h
}

func TestCheckerCatchesDoctoredAccountsHaltsAndPermits(t *testing.T) {
	if found := faults.Check(guarded()); len(found) > 0 {
		t.Fatalf("an honest history was rejected: %v", found)
	}
	type history = *faults.History
	for name, c := range map[string]struct {
		rule   faults.Rule
		doctor func(history)
	}{
		"a permit passes the budget":      {faults.WithinBudget, func(h history) { h.Jobs[1].Amount++ }},
		"a key in doubt is used again":    {faults.KeyOnce, func(h history) { h.Audit[8].Status, h.Requests[1].Declined = "unknown", false }},
		"a call that fits is refused":     {faults.NoLeak, func(h history) { h.Jobs[1].Amount-- }},
		"a halt does not list a call":     {faults.Halted, func(h history) { h.Halts[0].UnderWay = nil }},
		"a call is claimed after a halt":  {faults.Halted, func(h history) { h.Audit[1].Index = 99 }},
		"an ungated call passes a halt":   {faults.Halted, func(h history) { h.Jobs[5].Caller = "halted" }},
		"a halt is not audited":           {faults.NothingLost, func(h history) { h.Audit[13].Object = "" }},
		"somebody else is halted":         {faults.Cause, func(h history) { h.Jobs[4].Refusal = "halted" }},
		"a good decision is called bad":   {faults.Cause, func(h history) { h.Audit[8].Code = "bad_decision" }},
		"an ungated write has no start":   {faults.Recorded, func(h history) { h.Audit[12].Event = "called" }},
		"an ungated write is sent twice":  {faults.Once, func(h history) { h.Requests = append(h.Requests, h.Requests[3]) }},
		"a refused write had an effect":   {faults.Truthful, func(h history) { h.Jobs[5].Result = "refused" }},
		"a permit has no approval":        {faults.Permission, func(h history) { h.Jobs[1].Approvals = nil }},
		"a permit comes before approval":  {faults.Permission, func(h history) { h.Jobs[1].Approvals["P"] = time.Unix(101, 0) }},
		"an exit code is lost":            {faults.NothingLost, func(h history) { h.Audit[5].ExitCode = nil }},
		"a key's rotation is not audited": {faults.Rotated, func(h history) { h.Audit = h.Audit[:len(h.Audit)-1] }},
	} {
		h := guarded()
		c.doctor(h)
		if found := faults.Check(h); len(found[c.rule]) == 0 {
			t.Errorf("%s: no violation of %q among %v", name, c.rule, found)
		}
	}
}
