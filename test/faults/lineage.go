package faults

import "slices"

// plans judges the requests of each plan's steps by where they stand among all that the backend got.
func (c *checker) plans() {
	firstSent, tookEffect := map[string]int{}, map[string]int{}
	for i, r := range slices.Backward(c.Requests) {
		if firstSent[r.Intent] = i; r.Effect {
			tookEffect[r.Intent] = i
		}
	}
	for _, plan := range c.Plans {
		var earlier []string
		for _, step := range plan.Steps {
			sentAt, sent := firstSent[step.Intent]
			if step.LeftOut {
				if sent {
					c.report(StaysOut, "%s was left out, and reached the backend", step.Intent)
				}
				continue
			}
			if _, effect := tookEffect[step.Intent]; !effect && plan.Told == "succeeded" {
				c.report(InOrder, "%s had no effect, and its plan was said to have succeeded", step.Intent)
			}
			for _, before := range earlier {
				switch effectAt, effect := tookEffect[before]; {
				case !sent:
				case firstEnding(c.trails[before]) != "succeeded":
					c.report(Stops, "%s was sent, and %s before it went through %v", step.Intent, before, statuses(c.trails[before]))
				case !effect || effectAt > sentAt:
					c.report(InOrder, "%s was sent before %s had its effect", step.Intent, before)
				}
			}
			earlier = append(earlier, step.Intent)
		}
	}
}

// firstEnding counts for a plan: one that an unknown outcome has stopped stays so, whatever is found out later.
func firstEnding(trail []*Entry) string {
	if i := slices.IndexFunc(trail, func(e *Entry) bool { return !Open(e.Status) }); i >= 0 {
		return trail[i].Status
	}
	return ""
}

func (c *checker) amendments() {
	effects := map[string]int{}
	for _, r := range c.Requests {
		if r.Effect {
			effects[r.Ref]++
		}
		if find(c.trails[r.Intent], "amended") != nil {
			c.report(Replaced, "%s was amended, and reached the backend", r.Intent)
		}
	}
	for _, job := range c.Jobs {
		switch {
		case job.Changes == "":
		case effects[job.Ref] > 1:
			c.report(SuccessorOnce, "the changed call %s had %d effects", job.Ref, effects[job.Ref])
		case effects[job.Ref] == 1 && effects[job.Changes] > 0:
			c.report(Replaced, "%s had an effect, and so did %s, which an approver made of it", job.Changes, job.Ref)
		}
	}
}
