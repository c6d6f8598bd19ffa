//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/faults"
)

// clientTimeout is how long a client waits before it tries another replica.
const clientTimeout = 5 * time.Second

// A flow is one job under way. Its client repeats each request until it gets an answer, or ctx ends.
type flow struct {
	*world
	ctx   context.Context
	token string

	mu  sync.Mutex
	job *faults.Job
}

// A handle is the part of an answer that the harness reads.
type handle struct {
	ID      string `json:"id"`
	Status  string `json:"status"`
	Digest  string `json:"digest"`
	AuditID string `json:"audit_id"`
}

func (w *world) newFlow(ctx context.Context, keyed bool) *flow {
	w.mu.Lock()
	defer w.mu.Unlock()
	job := &faults.Job{Ref: fmt.Sprint("job-", len(w.jobs)), Keyed: keyed, Approvals: map[string]time.Time{}}
	w.jobs = append(w.jobs, job)
	return &flow{world: w, ctx: ctx, job: job, token: w.agents[len(w.jobs)%len(w.agents)]}
}

func (w *world) anyJob(ctx context.Context, dice *rand.Rand) {
	switch kind := dice.IntN(100); {
	case kind < 12:
		w.plan(ctx, dice)
	case kind < 24:
		w.amendment(ctx, dice)
	default:
		w.single(ctx, dice)
	}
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
	if h.ID == "" {
		return
	}
	w.intents.Add(1)
	approve, deny := func() { f.decide(h, "approve") }, func() { f.decide(h, "deny") }
	withdraw := func() { f.call("withdraw_intent", "id", h.ID) }
	switch {
	case kind < 10:
	case kind < 12:
		return // Nobody answers.
	case kind < 13:
		time.Sleep(time.Second) // The approval meets the expiry.
		approve()
	case kind < 23:
		deny()
	case kind < 29:
		withdraw()
	case kind < 33:
		together(approve, deny)
	case kind < 37:
		together(approve, withdraw)
	case kind < 41:
		approve()
		withdraw()
	default:
		approve()
	}
	if f.await(h); repeat && f.job.Keyed {
		f.ask(tool)
	}
}

// succeeds takes a new call all the way, and returns its ID if it ran.
func (w *world) succeeds(ctx context.Context) (id string, ok bool) {
	f := w.newFlow(ctx, true)
	h := f.ask("pay")
	if h.ID == "" {
		return "", false
	}
	f.decide(h, "approve")
	return h.ID, f.await(h).Status == "succeeded"
}

func together(acts ...func()) {
	var all sync.WaitGroup
	for _, act := range acts {
		all.Go(act)
	}
	all.Wait()
}

func (f *flow) told(h handle, verdict string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.job.Told = append(f.job.Told, faults.Answer{Intent: h.ID, Status: h.Status, AuditID: h.AuditID, Verdict: verdict})
}

func (f *flow) ask(tool string) handle { return f.call(tool, "ref", f.job.Ref) }

func (f *flow) await(h handle) handle {
	for id := h.ID; faults.Open(h.Status); {
		h = f.call("await_intent", "id", id)
	}
	return h
}

// call returns the zero handle if ctx ends, or the intent is said not to exist.
func (f *flow) call(tool, name, value string) handle {
	meta := "{}"
	if name == "ref" && f.job.Keyed {
		meta = fmt.Sprintf(`{"nodgate/idempotency_key":%q}`, value)
	}
	return f.callWith(tool, fmt.Sprintf(`{%q:%q}`, name, value), meta, value)
}

// callWith returns a plan's handle too. about is the ID that the call names, if it names one.
func (f *flow) callWith(tool, arguments, meta, about string) (h handle) {
	request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":%s}}`, tool, arguments, meta)
	f.send(gateway.MCP, f.token, http.MethodPost, "/mcp", request, func(_ int, body []byte) bool {
		var answer struct {
			Result struct {
				Meta struct {
					Intent  handle `json:"nodgate/intent"`
					Plan    handle `json:"nodgate/plan"`
					Refusal struct {
						Code string `json:"code"`
					} `json:"nodgate/refusal"`
				} `json:"_meta"`
			} `json:"result"`
		}
		if _, event, _ := bytes.Cut(body, []byte("data: ")); json.Unmarshal(event, &answer) != nil {
			return false
		}
		switch h = answer.Result.Meta.Intent; {
		case answer.Result.Meta.Plan.ID != "":
			h = answer.Result.Meta.Plan
		case h.ID != "":
			f.told(h, "")
		case answer.Result.Meta.Refusal.Code == "not_found":
			f.told(handle{ID: about, Status: faults.Missing}, "")
		default:
			return answer.Result.Meta.Refusal.Code == "wrong_status"
		}
		return true
	})
	return h
}

func (f *flow) decide(h handle, verdict string) {
	if verdict == "approve" {
		f.job.Approvals[h.ID] = time.Now()
	}
	f.vote(h, verdict, fmt.Appendf(nil, `{"verdict":%q,"digest":%q}`, verdict, h.Digest))
}

func (f *flow) vote(h handle, verdict string, request []byte) {
	f.send(gateway.Approver, f.approver, http.MethodPost, "/v1/intents/"+h.ID+"/decisions", request, func(status int, body []byte) bool {
		var now handle
		switch {
		case status/100 == 2 && json.Unmarshal(body, &now) == nil:
			f.told(now, verdict)
		case status == http.StatusNotFound:
			f.told(handle{ID: h.ID, Status: faults.Missing}, "")
		default:
			return status == http.StatusConflict
		}
		return true
	})
}

func (f *flow) send(service gateway.Service, token, method, path string, body []byte, answered func(status int, body []byte) bool) {
	for ; f.ctx.Err() == nil; rest(f.ctx, 100*time.Millisecond) {
		// Like a load balancer, clients avoid a replica that is down. Requests that it already has are stuck there.
		up := slices.DeleteFunc(slices.Clone(f.replicas[service]), func(r *replica) bool { return r.down.Load() })
		ctx, cancel := context.WithTimeout(f.ctx, clientTimeout)
		response := up[rand.N(len(up))].User(token).Do(method, path, body, func(r *http.Request) { *r = *r.WithContext(ctx) })
		if cancel(); answered(response.Status, response.Body) {
			return
		}
	}
}

func rest(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
