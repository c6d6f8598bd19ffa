package executor

import (
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// followJob asks the backend about an intent's job, and returns when to ask again. It takes no claim, since it changes nothing.
func (e *Executor) followJob(ref intent.Ref) time.Time {
	in, err := e.Intents.Get(e.draining, ref)
	switch {
	case err != nil && !errors.Is(err, intent.ErrNotFound):
		return time.Now().Add(lookAgain)
	case err != nil || in.Status != intent.Running || in.Job == nil:
		return time.Time{}
	}
	job, pause := policy.JobOf(in), lookAgain
	var outcome intent.Outcome
	var ended bool
	// A reload may bring the tool or its backend back.
	if tool := e.Policy.Current().Known(in.Tool); tool != nil && tool.Call.Poll != nil && tool.Call.Poll.Follows(job) {
		poll, scope := tool.Call.Poll, job.Scope(in)
		if first := in.Job.Since.Add(poll.Pause(0)); first.After(time.Now()) {
			return first
		}
		answer := e.lookInTurn(telemetry.Continue(e.draining, in.Trace), e.draining, backend.Call{Operation: poll.Operation, Caller: in.Caller, Account: in.Account, Scope: scope, URL: job.URL})
		outcome, ended = poll.Judge(scope, answer.Outcome)
		pause = max(poll.Pause(time.Since(in.Job.Since)), answer.RetryAfter)
	}
	if !ended && (time.Now().Before(job.Until) || e.draining.Err() != nil) {
		return time.Now().Add(min(pause, time.Until(job.Until)))
	} else if !ended {
		outcome = intent.Outcome{Status: intent.Unknown, Code: intent.CodeJobLost, Message: "The backend accepted the call, and its job was not seen to end in time."}
	}
	_, err = e.Intents.Change(e.draining, ref, func(in *intent.Intent) (*intent.Event, error) { return in.EndJob(outcome, time.Now()) })
	if errors.Is(err, log.ErrRejected) {
		_, err = e.Intents.Change(e.draining, ref, func(in *intent.Intent) (*intent.Event, error) { return in.EndJob(outcome.Brief(), time.Now()) })
	}
	if err != nil {
		return time.Now().Add(lookAgain)
	}
	return time.Time{}
}
