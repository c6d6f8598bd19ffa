package faults

import "slices"

// A balance is what an account's intents came to.
type balance struct {
	// spent is what had an effect, or was sent and may have. held adds all that nodgate may rightly count.
	spent, held int
	// refused holds the jobs that were turned away for the account's sake.
	refused []*Job
}

// accounts holds budgets and business keys to being exact: never passed, and never short.
func (c *checker) accounts() {
	balances := map[*Account]*balance{}
	for _, job := range c.Jobs {
		if job.Account == nil {
			continue
		} else if balances[job.Account] == nil {
			balances[job.Account] = &balance{}
		}
		if isFull(job.Refusal) {
			balances[job.Account].refused = append(balances[job.Account].refused, job)
		}
	}
	for id, trail := range c.trails {
		job, last := c.jobs[trail[0].Fields.Ref], trail[len(trail)-1]
		if job == nil || job.Account == nil {
			continue
		}
		b := balances[job.Account]
		// A request that its client had given up on can make an intent at any time, which holds a business key while it waits.
		abandoned := !slices.ContainsFunc(job.Told, func(a Answer) bool { return a.Intent == id })
		switch {
		case last.Status == "permitted", slices.ContainsFunc(c.sent[job.Ref], func(r *Request) bool {
			return r.Intent == id && (r.Effect || !r.Declined && last.Status == "unknown")
		}):
			b.spent, b.held = b.spent+job.Amount, b.held+job.Amount
		case find(trail, "unknown") != nil, abandoned && job.Account.BusinessKey:
			b.held += job.Amount
		case isFull(last.Code):
			b.refused = append(b.refused, job)
		}
	}
	for account, b := range balances {
		if b.spent > account.Max && account.BusinessKey {
			c.report(KeyOnce, "%s was used %d times", account.Name, b.spent)
		} else if b.spent > account.Max {
			c.report(WithinBudget, "%s gave %d of %d", account.Name, b.spent, account.Max)
		}
		for _, job := range b.refused {
			if job.Alone && b.held+job.Amount <= account.Max {
				c.report(NoLeak, "%s was refused %d by %s, which holds %d of %d", job.Ref, job.Amount, account.Name, b.held, account.Max)
			}
		}
	}
}

func isFull(code string) bool { return code == "over_budget" || code == "duplicate" }
