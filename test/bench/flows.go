package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// A sample is one run of flows. Times are in milliseconds.
type sample struct {
	perSecond, p99, decisionToResult, memoryMiB float64
}

// each calls do for 0 to n-1, inFlight at a time.
func each(ctx context.Context, n, inFlight int, do func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range inFlight {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < n && err == nil; i = int(next.Add(1)) - 1 {
				err = errors.Join(ctx.Err(), do(i))
			}
			return err
		})
	}
	return group.Wait()
}

// newArguments are about as long as the peers' request, and never repeat.
func newArguments() string {
	return `{"reference":"` + rand.Text() + `","note":"` + strings.Repeat("x", 150) + `"}`
}

// A flow begins with a gated call.
type flow func(agent user) (api.Handle, error)

// ask begins a bare flow, which is what the peers run.
func ask(agent user) (api.Handle, error) { return pending(agent.call("refund", newArguments())) }

// askToPay begins one with a preview, a tenant's budget, a business key and a rate limit.
func askToPay(agent user) (api.Handle, error) {
	return pending(agent.call("pay", `{"amount":1250,`+newArguments()[1:]))
}

func pending(asked result, err error) (api.Handle, error) {
	if err == nil && asked.Meta.Intent.Status != intent.Pending {
		err = errors.New(asked.Content[0].Text)
	}
	return asked.Meta.Intent, err
}

// warmFlows is measure after as many unmeasured flows as the peers get.
func (g *gateway) warmFlows(ctx context.Context, n, inFlight int) (sample, error) {
	if _, err := g.flows(ctx, max(20, 2*inFlight), inFlight); err != nil {
		return sample{}, err
	}
	return g.flows(ctx, n, inFlight)
}

// flows runs whole flows in a closed loop. The clock stops when the last is in the audit log.
func (g *gateway) flows(ctx context.Context, n, inFlight int) (s sample, err error) {
	agent, approver := g.agent("requester"), g.approver()
	whole, decided := make([]float64, n), make([]float64, n)
	var last atomic.Pointer[api.Handle]
	started := time.Now()
	err = each(ctx, n, inFlight, func(i int) error {
		asking := time.Now()
		handle, err := g.ask(agent)
		if err != nil {
			return err
		}
		deciding := time.Now()
		if err := approver.approve(handle); err != nil {
			return err
		}
		ended, err := agent.call(api.ToolAwait, `{"id":"`+string(handle.ID)+`"}`)
		if err == nil && ended.Content[0].Text != receipt(string(handle.ID)) {
			err = fmt.Errorf("the result is %q", ended.Content[0].Text)
		}
		whole[i], decided[i] = milliseconds(asking), milliseconds(deciding)
		last.Store(&ended.Meta.Intent)
		return err
	})
	if err != nil {
		return s, err
	}
	tail, err := get[api.AuditTail](approver, "/v1/audit/tail?limit=500")
	s = sample{perSecond: float64(n) / time.Since(started).Seconds(), p99: quantile(whole, .99), decisionToResult: quantile(decided, .5)}
	audited := false
	for _, entry := range tail.Entries {
		audited = audited || entry.ID == last.Load().AuditID
	}
	if err == nil && !audited {
		err = errors.New("the audit log did not keep up")
	}
	if err == nil {
		s.memoryMiB, err = g.peakMiB()
	}
	return s, errors.Join(err, g.sink.settle(n))
}

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1e3 }

// quantile is by nearest rank.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(math.Ceil(q*float64(len(sorted))))-1]
}
