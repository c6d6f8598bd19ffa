package faults

func (c *checker) ungated() {
	started := map[string]bool{}
	for i := range c.Audit {
		if e := &c.Audit[i]; e.Event == "call_started" {
			started[e.Fields.Ref] = true
		}
	}
	for _, job := range c.Jobs {
		sent := c.sent[job.Ref]
		if !job.Ungated || len(sent) > 0 && sent[0].Read {
			continue
		}
		if len(sent) > 1 {
			c.report(Once, "the ungated write %s was sent %d times", job.Ref, len(sent))
		}
		if len(sent) > 0 && !started[job.Ref] {
			c.report(Recorded, "%s reached the backend, and its start is not in the log", job.Ref)
		}
		if effect := len(sent) > 0 && sent[0].Effect; job.Result != "" && job.Result != "unknown" && effect != (job.Result == "succeeded") {
			c.report(Truthful, "the ungated write %s was said to have %s, and had an effect: %t", job.Ref, job.Result, effect)
		}
	}
}
