//go:build unix

package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/faults"
)

// A task is something that a client does.
type task func(*world, context.Context, *rand.Rand)

// A mix is tasks, each with how often it is chosen.
type mix []struct {
	task
	weight int
}

var allTasks = mix{
	{(*world).single, 125},
	{(*world).plan, 20},
	{(*world).amendment, 14},
	{(*world).budget, 5},
	{(*world).businessKey, 5},
	{(*world).permit, 10},
	{(*world).ungatedWrite, 10},
	{(*world).halt, 1},
	{(*world).revisit, 10},
}

func (m mix) choose(dice *rand.Rand) task {
	total := 0
	for _, each := range m {
		total += each.weight
	}
	for i, roll := 0, dice.IntN(total); ; i++ {
		if roll -= m[i].weight; roll < 0 {
			return m[i].task
		}
	}
}

// remember keeps a call to be made later, when processes and keys may have been replaced.
func (w *world) remember(call task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.past = append(w.past, call)
}

func (w *world) revisit(ctx context.Context, dice *rand.Rand) {
	w.mu.Lock()
	past := w.past
	w.mu.Unlock()
	if len(past) > 0 {
		past[dice.IntN(len(past))](w, ctx, dice)
	}
}

// rememberKey has a keyed call sent again some time.
func (f *flow) rememberKey(tool string) {
	f.remember(func(*world, context.Context, *rand.Rand) { f.ask(tool) })
}

func anyTool(dice *rand.Rand) string { return []string{"pay", "cancel"}[dice.IntN(2)] }

// single takes one call to an end that the dice choose.
func (w *world) single(ctx context.Context, dice *rand.Rand) {
	kind, tool, repeat := dice.IntN(100), anyTool(dice), dice.IntN(10) == 0
	f := w.newFlow(ctx, dice.IntN(3) > 0)
	switch {
	case kind < 10:
		tool, f.job.Unattended = "tip", true
	case kind < 13:
		tool = "hurry"
	}
	var h handle
	if repeat {
		together(func() { h = f.ask(tool) }, func() { f.ask(tool) })
	} else {
		h = f.ask(tool)
	}
	switch {
	case h.ID == "":
	case kind < 10:
		f.await(h)
	case kind < 12: // Nobody answers.
	case kind < 13:
		time.Sleep(time.Second) // The approval meets the expiry.
		f.approve(h)
	default:
		f.answer(h, dice.IntN(100))
	}
	if repeat && f.job.Keyed {
		f.ask(tool)
		f.rememberKey(tool)
	}
}

// answer does to a waiting call what people do, by a roll below 100, and returns its ending.
func (f *flow) answer(h handle, roll int) handle {
	approve, deny, withdraw := func() { f.decide(h, "approve") }, func() { f.decide(h, "deny") }, func() { f.withdraw(h.ID) }
	switch {
	case h.ID == "":
	case roll < 11:
		deny()
	case roll < 18:
		withdraw()
	case roll < 23:
		together(approve, deny)
	case roll < 28:
		together(approve, withdraw)
	case roll < 33:
		approve()
		withdraw()
	default:
		approve()
	}
	return f.await(h)
}

func (f *flow) approve(h handle) handle { return f.answer(h, 99) }

// succeeds takes a new call all the way, and returns its ID if it ran.
func (w *world) succeeds(ctx context.Context) (id string, ok bool) {
	f := w.newFlow(ctx, true)
	h := f.approve(f.ask("pay"))
	return h.ID, h.Status == "succeeded"
}

// permit asks for one, and reports an exit code if it is given.
func (w *world) permit(ctx context.Context, dice *rand.Rand) {
	f, exit := w.newFlow(ctx, true), dice.IntN(256)
	h := f.answer(f.ask("deploy"), dice.IntN(100))
	if f.rememberKey("deploy"); h.Status != "permitted" {
		return
	}
	f.send(gateway.MCP, f.token, http.MethodPost, "/mcp/v1/intents/"+h.ID+"/report", fmt.Appendf(nil, `{"exit_code":%d}`, exit), func(status int, _ []byte) bool {
		if status == http.StatusOK {
			f.job.Exit = &exit
		}
		return status == http.StatusOK
	})
}

func (w *world) ungatedWrite(ctx context.Context, _ *rand.Rand) {
	w.newFlow(ctx, false).callUngated("post")
}

// callUngated sends the call once, so that any second request at the backend is nodgate's doing.
func (f *flow) callUngated(tool string) {
	f.job.Ungated = true
	var answer struct {
		Code    string `json:"code"`
		Outcome struct {
			Status string `json:"status"`
		} `json:"outcome"`
	}
	status, body := f.sendOnce(gateway.MCP, f.token, http.MethodPost, "/mcp/v1/intents", fmt.Appendf(nil, `{"tool":%q,"arguments":{"ref":%q}}`, tool, f.job.Ref))
	switch err := json.Unmarshal(body, &answer); {
	case err == nil && status == http.StatusOK:
		f.job.Result = answer.Outcome.Status
	case err == nil && answer.Code != "":
		f.job.Result, f.job.Refusal = "refused", answer.Code
	default:
		rest(f.ctx, 100*time.Millisecond)
	}
}

// halt stops a caller who has calls at every stage. Some halts are left in force for the rest of the run.
func (w *world) halt(ctx context.Context, dice *rand.Rand) {
	desk, delay, stays := w.newFlow(ctx, false), between(dice, 0, 40*time.Millisecond), dice.IntN(8) == 0
	who := w.newCaller("caller-of-" + desk.job.Ref)
	record := &faults.Halt{Caller: who.subject}
	w.mu.Lock()
	w.seen.Halts = append(w.seen.Halts, record)
	w.mu.Unlock()
	ask := func(tool string) (approve func()) {
		f := w.newFlow(ctx, true).as(who)
		h := f.ask(tool)
		return func() { f.approve(h) }
	}
	knock := func(w *world, ctx context.Context, _ *rand.Rand) {
		w.newFlow(ctx, false).as(who).callUngated("get")
		w.newFlow(ctx, false).as(who).callUngated("post")
		ask("pay")()
	}
	racing, waiting := ask(anyTool(dice)), []func(){ask(anyTool(dice)), ask("deploy"), func() { knock(w, ctx, nil) }}
	together(racing, func() {
		time.Sleep(delay)
		desk.impose(record)
		together(waiting...)
	})
	if stays {
		for range 10 { // They are few among all that is remembered.
			w.remember(knock)
		}
		return
	}
	record.Until = time.Now()
	desk.send(gateway.Approver, w.admin, http.MethodDelete, "/v1/halts/"+record.ID, nil, func(status int, _ []byte) bool {
		return status == http.StatusOK || status == http.StatusNotFound
	})
}

func (f *flow) impose(record *faults.Halt) {
	f.send(gateway.Approver, f.admin, http.MethodPost, "/v1/halts", fmt.Appendf(nil, `{"subject":%q,"reason":"A test."}`, record.Caller), func(status int, body []byte) bool {
		var answer struct {
			ID       string   `json:"id"`
			UnderWay []handle `json:"under_way"`
		}
		if status/100 != 2 || json.Unmarshal(body, &answer) != nil {
			return false
		}
		record.ID, record.From = answer.ID, time.Now()
		for _, h := range answer.UnderWay {
			record.UnderWay = append(record.UnderWay, h.ID)
		}
		return true
	})
}
