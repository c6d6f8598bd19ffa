package faults

import (
	"cmp"
	"fmt"
	"slices"
)

// A Rule is something that must hold whatever breaks.
type Rule string

// The rules.
const (
	Approved    Rule = "no effect without approval"
	Once        Rule = "no effect twice"
	NothingLost Rule = "nothing acknowledged is lost"
	Ends        Rule = "every intent ends"
	Truthful    Rule = "an ending says whether there was an effect"
	AuditWhole  Rule = "the audit log verifies and is complete"

	InOrder       Rule = "a plan's steps run in order, and none is skipped"
	Stops         Rule = "no step runs after one that did not succeed"
	StaysOut      Rule = "no step that was left out runs"
	Replaced      Rule = "an amended call never runs"
	SuccessorOnce Rule = "an amendment has at most one effect"

	WithinBudget Rule = "no budget is overspent"
	KeyOnce      Rule = "a business key has at most one effect"
	NoLeak       Rule = "what had no effect holds no budget or business key"
	Halted       Rule = "a halt stops all that it does not list"
	Cause        Rule = "no call is refused for a halt, a bad decision or damage that was not there"
	Recorded     Rule = "an ungated write is audited if it was sent"
	Permission   Rule = "a permit is given only on approval, and once"
	Rotated      Rule = "every replaced key is audited"
)

// Violations holds the cases against each rule that was broken.
type Violations map[Rule][]string

type checker struct {
	*History
	trails map[string][]*Entry
	jobs   map[string]*Job
	// amends holds the intent that each successor was made of.
	amends map[string]string
	// sent holds the requests for each Ref.
	sent  map[string][]*Request
	found Violations
}

// Check returns every way in which a history breaks the rules.
func Check(h *History) Violations {
	c := &checker{History: h, trails: h.Trails(), jobs: map[string]*Job{}, amends: map[string]string{}, sent: map[string][]*Request{}, found: Violations{}}
	c.log()
	for _, job := range h.Jobs {
		c.jobs[job.Ref] = job
		c.answers(job)
	}
	for i, r := range c.Requests {
		c.sent[r.Ref] = append(c.sent[r.Ref], &c.Requests[i])
	}
	c.plans()
	c.amendments()
	c.accounts()
	c.halts()
	c.rotations()
	c.ungated()
	c.permits()
	effects := c.requests()
	for id, trail := range c.trails {
		c.trail(id, trail, effects[id])
	}
	return c.found
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.found[rule] = append(c.found[rule], fmt.Sprintf(format, args...))
}

func (c *checker) log() {
	if c.AuditError != "" {
		c.report(AuditWhole, "the export does not verify: %s", c.AuditError)
	}
	seen := map[string]bool{}
	for i, e := range c.Audit {
		if e.Successor != "" {
			c.amends[e.Successor] = e.Intent
		}
		if seen[e.ID] {
			c.report(AuditWhole, "record %s was audited twice", e.ID)
		}
		if seen[e.ID] = true; i == 0 && e.Index != 0 || i > 0 && e.Index != c.Audit[i-1].Index+1 {
			c.report(AuditWhole, "entry %d is out of place", e.Index)
		}
	}
}

// answers finds everything that a job's client was told in the audit log.
func (c *checker) answers(job *Job) {
	for _, told := range job.Told {
		if !slices.ContainsFunc(c.trails[told.Intent], func(e *Entry) bool {
			return e.Status == told.Status && (told.Verdict == "" || e.Verdict == told.Verdict) && (told.AuditID == "" || e.ID == told.AuditID)
		}) {
			c.report(NothingLost, "a client was told %+v, and the log has %v", told, statuses(c.trails[told.Intent]))
		}
		if first := job.Told[0].Intent; job.Keyed && told.Intent != first && c.amends[told.Intent] != first {
			c.report(NothingLost, "one idempotency key led to %s and then to %s", first, told.Intent)
		}
	}
}

// requests judges what reached the backend, and returns which intents had an effect.
func (c *checker) requests() (effects map[string]bool) {
	effects = map[string]bool{}
	earlier, done := map[string]Request{}, map[string]bool{}
	for _, r := range c.Requests {
		job := c.jobs[r.Ref]
		if job == nil {
			c.report(Approved, "%s sent %q, which nobody asked for", r.Intent, r.Ref)
			continue
		} else if job.Ungated {
			continue
		}
		if at, sent := job.Approvals[cmp.Or(c.amends[r.Intent], r.Intent)]; !job.Unattended && (!sent || r.At.Before(at)) {
			c.report(Approved, "%s reached the backend before anybody approved it", r.Intent)
		}
		if trail := c.trails[r.Intent]; find(trail, "approved") == nil || find(trail, "running") == nil {
			c.report(AuditWhole, "%s reached the backend, and the log has only %v", r.Intent, statuses(trail))
		}
		switch before, again := earlier[r.Intent]; {
		case r.Idempotent && (r.Key == "" || again && (r.Key != before.Key || r.Ref != before.Ref)):
			c.report(Once, "%s was not sent with one key and one body", r.Intent)
		case again && !r.Idempotent && !before.Declined:
			c.report(Once, "%s was sent again after an attempt that may have had an effect", r.Intent)
		case r.Effect && job.Keyed && done[r.Ref]:
			c.report(Once, "the call with key %s had a second effect, as %s", r.Ref, r.Intent)
		}
		if earlier[r.Intent] = r; r.Effect {
			effects[r.Intent], done[r.Ref] = true, true
		}
	}
	return effects
}

// follows lists the statuses that can come after each, besides itself.
var follows = map[string][]string{
	"":         {"pending", "approved"},
	"pending":  {"approved", "denied", "amended", "expired", "withdrawn", "refused"},
	"approved": {"running", "expired", "withdrawn", "refused"},
	"running":  {"succeeded", "permitted", "failed", "unknown", "refused"},
	"unknown":  {"succeeded", "permitted", "failed"},
}

func (c *checker) trail(id string, trail []*Entry, effect bool) {
	status := ""
	for _, e := range trail {
		voided := e.Event == "votes_voided" && status == "approved" && e.Status == "pending"
		if (e.Event == "requested") != (status == "") || e.Status != status && !voided && !slices.Contains(follows[status], e.Status) {
			c.report(AuditWhole, "%s has steps missing or out of order: %v", id, statuses(trail))
		}
		if e.Code == "bad_decision" || e.Code == "unreadable" {
			c.report(Cause, "%s ended for %s", id, e.Code)
		}
		status = e.Status
	}
	switch {
	case Open(status):
		c.report(Ends, "%s is still %s", id, status)
	case status != "unknown" && effect != (status == "succeeded"):
		c.report(Truthful, "%s went through %v, and had an effect: %t", id, statuses(trail), effect)
	}
}

// find returns the first step with a status, or nil.
func find(trail []*Entry, status string) *Entry {
	if i := slices.IndexFunc(trail, func(e *Entry) bool { return e.Status == status }); i >= 0 {
		return trail[i]
	}
	return nil
}

func statuses(trail []*Entry) (all []string) {
	for _, e := range trail {
		all = append(all, e.Status)
	}
	return all
}
