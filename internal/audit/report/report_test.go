package report_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/intent"
)

var asked = time.Date(2027, 1, 2, 13, 0, 0, 0, time.UTC)

func call(rule string, entries ...entry.Entry) *report.Call {
	c := report.Begin(&entry.Entry{Time: asked, Tool: "pay", Rule: rule, Status: intent.Pending, Quorum: new(1)})
	for i := range entries {
		c.Apply(&entries[i])
	}
	return c
}

func vote(seconds int, channel string, status intent.Status) entry.Entry {
	verdict := map[intent.Status]intent.Verdict{intent.Approved: intent.Approve, intent.Denied: intent.Deny}[status]
	return entry.Entry{Event: "decided", Subject: "approver", Time: asked.Add(time.Duration(seconds) * time.Second), Channel: channel, Verdict: verdict, Status: status}
}

func TestOnlyWhatPeopleAlwaysApproveAtOnceIsRoutine(t *testing.T) {
	var tally report.Tally
	for n := range 10 {
		tally.Add(call("quick", vote(1+n, "inbox", intent.Approved)))
		tally.Add(call("slow", vote(10*(1+n), "inbox", intent.Approved)))
		tally.Add(call("once denied", vote(2, "inbox", intent.Approved)))
		tally.Add(call("once expired", vote(2, "inbox", intent.Approved)))
		tally.Add(call("allowed", vote(0, "allow", intent.Approved)))
	}
	tally.Add(call("once denied", vote(2, "inbox", intent.Denied)))
	tally.Add(call("once expired", entry.Entry{Event: "expired", Status: intent.Expired}))
	tally.Add(call("rare", vote(2, "inbox", intent.Approved)))
	tally.Add(call("waiting"))
	tally.Add(report.Begin(&entry.Entry{Tool: "pay", Status: intent.Refused, Count: 7}))
	tools, routine := tally.Figures()
	if diff := cmp.Diff([][]report.Figures{
		{{Tool: "pay", Calls: 61, Approved: 41, Denied: 1, Expired: 1, Unattended: 10, Refused: 7, Undecided: 1, MedianMS: 2000, P90MS: 60_000}},
		{{Tool: "pay", Rule: "quick", Calls: 10, Approved: 10, MedianMS: 5000, P90MS: 9000}},
	}, [][]report.Figures{tools, routine}, cmpopts.IgnoreUnexported(report.Figures{})); diff != "" {
		t.Error(diff)
	}
	if f := (report.Figures{Approved: 999, Denied: 1}); f.Rate(999) != "999 (99%)" || f.Rate(1) != "1 (1%)" {
		t.Errorf("one denial in a thousand reads as %s and %s", f.Rate(999), f.Rate(1))
	}
}

func TestAVoidedVoteIsShownAndDecidesNothing(t *testing.T) {
	c := call("", vote(1, "inbox", intent.Approved), entry.Entry{Event: "votes_voided", Status: intent.Pending})
	if got := c.CSV()[slices.Index(report.CSVHeader, "approved_by")]; got != "approver (voided)" || !c.DecidedAt.IsZero() {
		t.Errorf("approved by %q at %v", got, c.DecidedAt)
	}
}
