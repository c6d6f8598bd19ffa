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
