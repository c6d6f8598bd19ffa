package faults

import (
	"slices"
	"time"
)

func (h *Halt) inForce(at time.Time) bool {
	return at.After(h.From) && (h.Until.IsZero() || at.Before(h.Until))
}

// halts judges the calls of each caller who was halted. No caller is halted twice.
func (c *checker) halts() {
	places, halts := map[string]int{}, map[string]*Halt{}
	for i := range c.Audit {
		if e := &c.Audit[i]; e.Event == "halted" && places[e.Object] == 0 {
			places[e.Object] = e.Index + 1
		}
	}
	for _, halt := range c.Halts {
		if halts[halt.Caller] = halt; halt.ID != "" && places[halt.ID] == 0 {
			c.report(NothingLost, "halt %s was acknowledged, and is not in the log", halt.ID)
		}
	}
	for _, job := range c.Jobs {
		switch halt := halts[job.Caller]; {
		case halt == nil && (job.Refusal == "halted" || slices.ContainsFunc(job.Told, c.endedForAHalt)):
			c.report(Cause, "%s was refused for a halt, and nobody had halted %s", job.Ref, job.Caller)
		case halt != nil && halt.ID != "":
			c.halted(job, halt, places[halt.ID])
		}
	}
}

func (c *checker) endedForAHalt(told Answer) bool {
	return slices.ContainsFunc(c.trails[told.Intent], func(e *Entry) bool { return e.Code == "halted" })
}

// halted takes the index of the entry that follows the halt's.
func (c *checker) halted(job *Job, halt *Halt, place int) {
	claimedAfter := func(id string) bool {
		claim := find(c.trails[id], "running")
		return claim == nil || claim.Index >= place
	}
	for _, r := range c.sent[job.Ref] {
		switch {
		case !halt.inForce(r.At):
		case job.Ungated:
			if job.Began.After(halt.From) {
				c.report(Halted, "the ungated call %s was made %v after halt %s, and was sent", job.Ref, job.Began.Sub(halt.From), halt.ID)
			}
		case claimedAfter(r.Intent):
			c.report(Halted, "%s was claimed after halt %s, and was sent", r.Intent, halt.ID)
		// An intent that had been given up as unknown is not listed, and its request can still be on its way.
		case r.Effect && !slices.Contains(halt.UnderWay, r.Intent) && find(c.trails[r.Intent], "unknown") == nil:
			c.report(Halted, "%s had its effect after halt %s, which did not list it", r.Intent, halt.ID)
		}
	}
	for _, told := range job.Told {
		if told.Status == "permitted" && halt.inForce(told.At) && claimedAfter(told.Intent) {
			c.report(Halted, "%s was claimed after halt %s, and was permitted", told.Intent, halt.ID)
		}
	}
}

// rotations looks only for their entries. What has to outlast a rotation is what the other rules hold to.
func (c *checker) rotations() {
	replaced := map[string]int{}
	for i := range c.Audit {
		if e := &c.Audit[i]; e.Event == "key_replaced" {
			replaced[e.Replaced]++
		}
	}
	for _, key := range []string{"decision", "call", "data", "audit"} {
		if replaced[key] < c.Rotations {
			c.report(Rotated, "the %s key was replaced %d times, and the log has %d", key, c.Rotations, replaced[key])
		}
	}
}
