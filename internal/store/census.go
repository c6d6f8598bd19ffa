package store

import (
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

// Watch calls see with each intent that is not final, and then with every
// change, along with its tenant's orders. The intent may be an outline. see must
// not block or use the store.
func (x *Intents) Watch(see func(*intent.Intent, control.State)) {
	v := x.view
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watchers = append(v.watchers, see)
	v.show(see, func(s slot) bool { return !s.common.Status.Final() })
}

// Nearing calls see, as Watch does, with each waiting intent whose deadline is before a time.
func (x *Intents) Nearing(before time.Time, see func(*intent.Intent, control.State)) {
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	x.view.show(see, func(s slot) bool { return s.common.Waiting() && s.deadline().Before(before) })
}

func (v *view) show(see func(*intent.Intent, control.State), match func(slot) bool) {
	for subject, s := range v.threads {
		if match(s) {
			see(s.entry().intent, v.ordersOn(controlSubjectOf(subject)).state)
		}
	}
}

// Select returns the tenant's intents in view that have one of the statuses and match. They may be outlines.
func (x *Intents) Select(tenant string, match func(*intent.Intent) bool, statuses ...intent.Status) (found []*intent.Intent) {
	var slots []slot
	x.view.mu.Lock()
	for _, s := range x.view.threads {
		if slices.Contains(statuses, s.common.Status) && s.common.Caller.Tenant == tenant {
			slots = append(slots, s)
		}
	}
	x.view.mu.Unlock() // Unpacking a long queue would hold up every write.
	for _, s := range slots {
		if in := s.entry().intent; match(in) {
			found = append(found, in)
		}
	}
	return found
}

// Census counts every tenant's intents that are not final, and returns the last record that it reflects.
func (x *Intents) Census() (census intent.Census, seq uint64) {
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	census = intent.Census{}
	for _, s := range x.view.threads {
		if in := s.common; !in.Status.Final() {
			census.Add(in.Tool, in.Status, s.since())
		}
	}
	return census, x.view.seq
}
