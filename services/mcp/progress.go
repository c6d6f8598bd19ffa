package mcp

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
)

// progressEvery is well inside the time-out of any client that restarts its clock on progress.
const progressEvery = 2 * time.Second

// progressFor returns how to tell the request's client of progress, or nil if it did not ask.
func progressFor(ctx context.Context, request *sdk.CallToolRequest) func(sdk.ProgressNotificationParams) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	return func(params sdk.ProgressNotificationParams) {
		params.ProgressToken, params.Meta = token, nil
		// A client that has gone misses nothing that the result will not say.
		_ = request.Session.NotifyProgress(ctx, &params)
	}
}

// narrate reports how a held intent stands until stop is called. Nothing is sent after stop returns.
func (s *Server) narrate(x *exchange, in *intent.Intent) (stop func()) {
	if x.progress == nil {
		return func() {}
	}
	step := 0.0
	tell := func() {
		step++
		if seen := s.View.Item(in.Ref()); seen != nil && seen.Revision > in.Latest() {
			later, _ := s.Intents.GetAsOf(x.wanted, in.Ref(), seen.Revision) // What is known is still true.
			in = cmp.Or(later, in)
		}
		x.progress(sdk.ProgressNotificationParams{Progress: step, Message: standing(in)})
	}
	tell()
	return repeat(progressEvery, tell)
}

// repeat calls do at intervals, with no goroutine in between, and never after stop has returned.
func repeat(interval time.Duration, do func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			do()
			timer.Reset(interval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// standing is an intent's status in a line, for a client to show to its user.
func standing(in *intent.Intent) string {
	subject := "Intent " + in.ID.Short()
	if p := in.Place; p != nil {
		subject = fmt.Sprintf("Step %d of %d in plan %s", p.Index+1, p.Count, p.Plan.Short())
	} else if in.Amends != nil {
		subject += ", which an approver made by changing the call,"
	}
	switch {
	case in.Status == intent.Pending:
		return fmt.Sprintf("%s is waiting for approval (%d of %d).", subject, len(in.Decisions), in.Terms.Quorum)
	case in.Status.Open() && in.Job != nil:
		return subject + " was accepted by its backend, which is still working on it."
	case in.Status.Open():
		return subject + " is approved and under way."
	}
	return fmt.Sprintf("%s has ended: %s.", subject, in.Status)
}
