package mcp

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// A task is an intent under another name, so it is durable and any replica can answer for it.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	taskPoll       = time.Second
)

type taskParams struct {
	sdk.ParamsBase
	TaskID string `json:"taskId"`
}

type acknowledgement struct {
	sdk.ResultBase
	ResultType string `json:"resultType"`
}

type task struct {
	acknowledgement
	TaskID         string      `json:"taskId"`
	Status         string      `json:"status"`
	StatusMessage  string      `json:"statusMessage"`
	CreatedAt      time.Time   `json:"createdAt"`
	LastUpdatedAt  time.Time   `json:"lastUpdatedAt"`
	TTLMs          int64       `json:"ttlMs"`
	PollIntervalMs int64       `json:"pollIntervalMs"`
	Result         *toolResult `json:"result,omitempty"`
}

// declaresTasks reads the request alone: what its client declared earlier does not count.
func declaresTasks(meta sdk.Meta) bool {
	capabilities, _ := meta[sdk.MetaKeyClientCapabilities].(map[string]any)
	extensions, _ := capabilities["extensions"].(map[string]any)
	return extensions[tasksExtension] != nil && modern(meta)
}

func (s *Server) newTask(in *intent.Intent, resultType string) *task {
	kept := max(in.Deadline.Sub(in.AskedAt)+in.Terms.RunWithin, time.Since(in.AskedAt)) + intent.RepeatWindow
	t := &task{
		TaskID: string(in.ID), Status: "working", StatusMessage: standing(in),
		CreatedAt: in.AskedAt.UTC(), LastUpdatedAt: in.History[len(in.History)-1].At.UTC(),
		TTLMs: kept.Milliseconds(), PollIntervalMs: taskPoll.Milliseconds(),
	}
	t.ResultType, t.Meta = resultType, sdk.Meta{api.MetaIntent: api.NewHandle(in, s.PublicURL)}
	return t
}

func (s *Server) addTasks(server *sdk.Server) error {
	return errors.Join(
		s.addTaskMethod(server, "tasks/get", leave, s.poll),
		// No task ever asks for input, and no answer could decide one.
		s.addTaskMethod(server, "tasks/update", leave, acknowledge),
		s.addTaskMethod(server, "tasks/cancel", withdrawIfWaiting, func(x *exchange, in *intent.Intent) (sdk.Result, error) {
			if in.Status == intent.Withdrawn {
				s.deliver(x, in)
			}
			return acknowledge(x, in)
		}),
	)
}

func leave(*intent.Intent) (*intent.Event, error) { return nil, nil }

// withdrawIfWaiting is for a step that [Server.own] has found to be the caller's.
func withdrawIfWaiting(in *intent.Intent) (*intent.Event, error) {
	if !in.Waiting() {
		return nil, nil
	}
	return in.Withdraw(in.Caller, time.Now())
}

func acknowledge(*exchange, *intent.Intent) (sdk.Result, error) {
	return &acknowledgement{ResultType: "complete"}, nil
}

// addTaskMethod serves a method that applies step to one of the caller's own intents.
func (s *Server) addTaskMethod(server *sdk.Server, method string, step intents.Step, answer func(*exchange, *intent.Intent) (sdk.Result, error)) error {
	return sdk.AddReceivingCustomMethod(server, method, func(ctx context.Context, _ *sdk.ServerSession, params *taskParams) (sdk.Result, error) {
		if params == nil || !declaresTasks(params.Meta) {
			return nil, &jsonrpc.Error{
				Code: sdk.CodeMissingRequiredClientCapabilities, Message: "the request does not declare the extension " + tasksExtension,
				Data: []byte(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`),
			}
		}
		x := ctx.Value(exchangeKey{}).(*exchange)
		in, err := s.own(x, params.TaskID, step)
		switch {
		case err == nil:
			result, err := answer(x, in)
			if t, ok := result.(*task); ok {
				t.TaskID = params.TaskID // The intent can be one that an approver has made of the task's.
			}
			return result, err
		case intent.AsRefusal(err) != nil:
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "you have no such task"}
		}
		s.Log.Error("serving a task", "method", method, "error", err)
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the gateway's store is unavailable; ask again"}
	})
}

// poll never says "failed", which is for protocol errors: a denial is a completed task whose result is an error.
func (s *Server) poll(x *exchange, in *intent.Intent) (sdk.Result, error) {
	t := s.newTask(in, "complete")
	switch {
	case in.Status.Open():
		return t, nil
	case in.Status == intent.Withdrawn:
		t.Status = "cancelled"
	default:
		t.Status, t.Result = "completed", s.report(in, false)
		t.Result.ResultType = "complete"
	}
	s.deliver(x, in)
	return t, nil
}
