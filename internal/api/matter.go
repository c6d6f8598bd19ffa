package api

import (
	"cmp"
	"slices"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Matter is what one decision is about: a call, or a plan.
type Matter struct {
	// Intent is the call. For a plan it has the plan's handle, and what all its steps share.
	Intent
	Plan *Plan
}

// Matter returns the plan as one.
func (p Plan) Matter() Matter {
	first := p.Steps[0]
	m := Matter{Plan: &p, Intent: Intent{
		Handle: Handle{ID: p.ID, Status: p.Status, Digest: p.Digest, ExpiresAt: p.ExpiresAt, URL: p.URL},
		Target: Target{Tool: "plan"}, Caller: first.Caller, RequestedAt: first.RequestedAt,
	}}
	if i := slices.IndexFunc(p.Steps, func(step Intent) bool { return step.Status == intent.Pending }); i >= 0 {
		m.UnattendedSince = p.Steps[i].UnattendedSince
	}
	for _, step := range p.Steps {
		if m.Halted = cmp.Or(m.Halted, step.Halted); step.VoteHelps != nil && (m.VoteHelps == nil || *step.VoteHelps) {
			m.VoteHelps = step.VoteHelps
		}
	}
	return m
}

// Calls returns a plan's steps, or the one call.
func (m Matter) Calls() []Intent {
	if m.Plan != nil {
		return m.Plan.Steps
	}
	return []Intent{m.Intent}
}

// Unattended reports whether the caller no longer waits.
func (in Intent) Unattended() bool { return !in.UnattendedSince.IsZero() }

// Futile reports whether the viewer could approve, and that would bring the call no nearer to running.
func (in Intent) Futile() bool { return in.VoteHelps != nil && !*in.VoteHelps }
