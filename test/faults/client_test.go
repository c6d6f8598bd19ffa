//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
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

var transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}

// A caller is a subject with its token.
type caller struct{ subject, token string }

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
	job := &faults.Job{Ref: fmt.Sprint("job-", len(w.seen.Jobs)), Keyed: keyed, Began: time.Now(), Approvals: map[string]time.Time{}}
	w.seen.Jobs = append(w.seen.Jobs, job)
	return (&flow{world: w, ctx: ctx, job: job}).as(w.agents[len(w.seen.Jobs)%len(w.agents)])
}

func (f *flow) as(c caller) *flow {
	f.job.Caller, f.token = c.subject, c.token
	return f
}

func (f *flow) told(h handle, verdict string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.job.Told) == 0 {
		f.intents.Add(1)
	}
	f.job.Told = append(f.job.Told, faults.Answer{Intent: h.ID, Status: h.Status, AuditID: h.AuditID, Verdict: verdict, At: time.Now()})
}

func (f *flow) ask(tool string) handle {
	arguments, meta := fmt.Sprintf(`{"ref":%q}`, f.job.Ref), "{}"
	if f.job.Account != nil {
		arguments = fmt.Sprintf(`{"ref":%q,"account":%q,"amount":%d}`, f.job.Ref, f.job.Account.Name, f.job.Amount)
	}
	if f.job.Keyed {
		meta = fmt.Sprintf(`{"nodgate/idempotency_key":%q}`, f.job.Ref)
	}
	return f.call(tool, arguments, meta, "")
}

func (f *flow) await(h handle) handle {
	for id := h.ID; faults.Open(h.Status); {
		h = f.call("await_intent", `{"id":"`+id+`"}`, "{}", id)
	}
	return h
}

func (f *flow) withdraw(id string) { f.call("withdraw_intent", `{"id":"`+id+`"}`, "{}", id) }

// call returns an intent's or a plan's handle, which is zero if ctx ends or the call is refused. about is the ID that the call names, if it names one.
func (f *flow) call(tool, arguments, meta, about string) (h handle) {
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
		if _, event, streamed := bytes.Cut(body, []byte("data: ")); streamed && body[0] != '{' {
			body = event
		}
		if json.Unmarshal(body, &answer) != nil {
			return false
		}
		h = answer.Result.Meta.Intent
		switch code := answer.Result.Meta.Refusal.Code; {
		case answer.Result.Meta.Plan.ID != "":
			h = answer.Result.Meta.Plan
		case h.ID != "":
			f.told(h, "")
		case code == "not_found":
			f.told(handle{ID: about, Status: faults.Missing}, "")
		case code == "halted", code == "over_budget", code == "duplicate":
			f.mu.Lock()
			defer f.mu.Unlock()
			f.job.Refusal = code
		default:
			return code == "wrong_status"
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
	for pause := 50 * time.Millisecond; f.ctx.Err() == nil && !answered(f.sendOnce(service, token, method, path, body)); pause = min(2*pause, 400*time.Millisecond) {
		rest(f.ctx, pause)
	}
}

// sendOnce returns the status zero if there is no answer.
func (f *flow) sendOnce(service gateway.Service, token, method, path string, body []byte) (status int, answer []byte) {
	// Like a load balancer, clients avoid a replica that is down. Requests that it already has are stuck there.
	up := slices.DeleteFunc(slices.Clone(f.replicas[service]), func(r *replica) bool { return r.down.Load() })
	if len(up) == 0 {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(f.ctx, clientTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, up[rand.N(len(up))].URL+path, bytes.NewReader(body))
	if err != nil {
		f.T.Error(err)
		return 0, nil
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		return 0, nil
	}
	return response.StatusCode, answer
}

func together(acts ...func()) {
	var all sync.WaitGroup
	for _, act := range acts {
		all.Go(act)
	}
	all.Wait()
}

func rest(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
