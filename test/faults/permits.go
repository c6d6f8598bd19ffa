package faults

import "slices"

// permits judges permissions as the log has them and as clients were told them, since no backend sees one.
func (c *checker) permits() {
	given := map[*Job]string{}
	for id, trail := range c.trails {
		if find(trail, "permitted") == nil {
			continue
		}
		job := c.jobs[trail[0].Fields.Ref]
		if job == nil {
			c.report(Permission, "%s was permitted, and nobody asked for it", id)
			continue
		}
		if _, approved := job.Approvals[id]; !approved {
			c.report(Permission, "%s was permitted, and nobody approved it", id)
		}
		if other := given[job]; other != "" && job.Keyed {
			c.report(Permission, "the call with key %s was permitted as %s and as %s", job.Ref, other, id)
		}
		given[job] = id
	}
	for _, job := range c.Jobs {
		reported := job.Exit == nil
		for _, told := range job.Told {
			if told.Status != "permitted" {
				continue
			}
			if at, approved := job.Approvals[told.Intent]; !approved || told.At.Before(at) {
				c.report(Permission, "a client was told that %s was permitted before anybody approved it", told.Intent)
			}
			reported = reported || slices.ContainsFunc(c.trails[told.Intent], func(e *Entry) bool { return e.ExitCode != nil && *e.ExitCode == *job.Exit })
		}
		if !reported {
			c.report(NothingLost, "the exit code of %s was acknowledged, and is not in the log", job.Ref)
		}
	}
}
