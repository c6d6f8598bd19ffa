//go:build unix

package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/faults"
)

// amendment has an approver change a call, whose agent then keeps sending the first one.
func (w *world) amendment(ctx context.Context, dice *rand.Rand) {
	kind, tool := dice.IntN(10), anyTool(dice)
	f, changed := w.newFlow(ctx, dice.IntN(3) == 0), w.newFlow(ctx, false).job
	changed.Changes = f.job.Ref
	h := f.ask(tool)
	if h.ID == "" {
		return
	}
	changed.Approvals[h.ID] = time.Now()
	amend := func() {
		f.vote(h, "amend", fmt.Appendf(nil, `{"verdict":"amend","digest":%q,"arguments":{"ref":%q}}`, h.Digest, changed.Ref))
	}
	switch kind {
	case 0:
		together(amend, func() { f.decide(h, "approve") })
	case 1:
		together(amend, func() { f.withdraw(h.ID) })
	case 2:
		together(amend, amend, func() { f.ask(tool) })
	default:
		amend()
	}
	// The approver takes whatever waits. That is the successor if a crash has cost it the amender's vote.
	for range 2 {
		again := f.ask(tool)
		if again.Status == "pending" {
			f.decide(again, "approve")
		}
		f.await(again)
	}
}

// A planFlow is a plan under way, with a flow for each step.
type planFlow struct {
	*flow
	id     string
	steps  []*flow
	record *faults.Plan
}

// plan asks for a few calls at once, of which the approver may leave one out.
func (w *world) plan(ctx context.Context, dice *rand.Rand) {
	kind, repeat := dice.IntN(10), dice.IntN(5) == 0
	p := planFlow{flow: w.newFlow(ctx, false), record: &faults.Plan{}}
	var calls []string
	for range 2 + dice.IntN(3) {
		step := w.newFlow(ctx, false)
		p.steps, calls = append(p.steps, step), append(calls, fmt.Sprintf(`{"tool":%q,"arguments":{"ref":%q}}`, anyTool(dice), step.job.Ref))
	}
	leftOut, pause := dice.IntN(2*len(calls)), between(dice, 0, 100*time.Millisecond)
	ask := func() handle {
		return p.call("plan_intents", `{"title":"Several","steps":[`+strings.Join(calls, ",")+`]}`, "{}", "")
	}
	var h handle
	if repeat {
		together(func() { h = ask() }, func() { ask() })
	} else {
		h = ask()
	}
	if p.id = h.ID; p.id == "" {
		return
	}
	for i, step := range p.read().Steps {
		p.record.Steps = append(p.record.Steps, faults.Step{Intent: step.ID, LeftOut: i == leftOut})
		if i != leftOut && kind != 0 {
			p.steps[i].job.Approvals[step.ID] = time.Now()
		}
	}
	w.mu.Lock()
	w.seen.Plans = append(w.seen.Plans, p.record)
	w.mu.Unlock()

	approve, deny := func() { p.decide("approve") }, func() { p.decide("deny") }
	switch kind {
	case 0:
		deny()
	case 1:
		together(approve, deny)
	case 2:
		together(approve, approve)
	case 3:
		approve()
		time.Sleep(pause)
		p.withdraw(p.id)
	default:
		approve()
	}
	p.record.Told = p.await(h).Status
	p.read()
}

type planView struct {
	handle
	Steps []handle `json:"steps"`
}

// read returns the plan as its approver sees it, which is empty if ctx ends.
func (p planFlow) read() (view planView) {
	p.send(gateway.Approver, p.approver, http.MethodGet, "/v1/plans/"+p.id, nil, func(status int, body []byte) bool {
		if status == http.StatusNotFound {
			p.told(handle{ID: p.id, Status: faults.Missing}, "")
		}
		return status == http.StatusNotFound || status == http.StatusOK && json.Unmarshal(body, &view) == nil
	})
	for i, step := range view.Steps {
		p.steps[i].told(step, "")
	}
	return view
}

// decide reads the plan again for as long as it waits, since a crash can leave a vote on only some of its steps.
func (p planFlow) decide(verdict string) {
	for view := p.read(); view.Status == "pending"; view = p.read() {
		var leaveOut []string
		for i, step := range p.record.Steps {
			if step.LeftOut && verdict == "approve" && view.Steps[i].Status != "denied" {
				leaveOut = append(leaveOut, step.Intent)
			}
		}
		request := fmt.Appendf(nil, `{"verdict":%q,"digest":%q,"leave_out":%q}`, verdict, view.Digest, leaveOut)
		p.send(gateway.Approver, p.approver, http.MethodPost, "/v1/plans/"+p.id+"/decisions", request, func(status int, _ []byte) bool {
			if status == http.StatusConflict {
				rest(p.ctx, 100*time.Millisecond)
			}
			return status == http.StatusOK || status == http.StatusConflict
		})
	}
}
