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
