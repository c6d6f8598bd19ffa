package control

// WithoutText returns the directive without what people wrote in it, and without their names. It has the same effect, except that an allowance casts no vote.
func (e Event) WithoutText() *Event {
	e.By = e.By.Bare()
	halt := func(h *Halt) { h.Reason, h.By = "", "" }
	// A grant's fingerprint is salted only with its ID, so a guess at the call could be tested with it.
	grant := func(g *Grant) { g.Reason, g.By, g.Call = "", g.By.Bare(), "" }
	allowance := func(a *Allowance) { a.When, a.By = "", a.By.Bare() }
	e.Halt, e.Resume = edited(e.Halt, halt), edited(e.Resume, halt)
	e.Grant, e.GrantUse = edited(e.Grant, grant), edited(e.GrantUse, grant)
	e.Allow, e.Disallow = edited(e.Allow, allowance), edited(e.Disallow, allowance)
	e.Revocation = edited(e.Revocation, func(r *Revocation) { r.Reason = "" })
	e.Link = edited(e.Link, func(l *Link) { l.Account.Name = "" })
	e.Passkey = edited(e.Passkey, func(k *Passkey) { k.Name = "" })
	return &e
}

func edited[T any](value *T, edit func(*T)) *T {
	if value != nil {
		value = new(*value)
		edit(value)
	}
	return value
}
