//go:build unix

package edges_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// busy leaves a gateway with a client that never finishes, and an intent and an ungated call that its backend never answers.
func busy(r *rig.Rig) (running intent.ID, ungated <-chan rig.Response) {
	r.Backend.Handle(rig.After(nil, ok))
	agent, answer := r.Agent("requester"), make(chan rig.Response, 1)
	running = agent.Call("auto", `{}`).ID
	user := r.User(agent.Token)
	go func() { answer <- post(user, message(1, "open", `{}`)) }()
	awaitRequests(r, 2)
	beginUpload(r, agent.Token, 100)
	return running, answer
}

func TestAShutdownThatCutsCallsOffSaysSoAndAuditsThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t, patientBackend)
	running, ungated := busy(r)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := r.Gateway.Shutdown(ctx); !errors.Is(err, gateway.ErrCutOff) {
		t.Errorf("the shutdown ended with %v, want it cut off", err)
	}
	rig.Contains(t, string((<-ungated).Body), "Outcome unknown")

	r.Node = r.Start()
	r.Agent("requester").Await(running).Want(intent.Unknown, "no answer")
	rig.Eventually(t, "the ungated call's entry", func() bool {
		return slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Tool == "open" && e.Status == intent.Unknown })
	})
	rig.Equal(t, len(r.Backend.Requests()), 2)
}

func TestExportsAreBounded(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, plain)
	nats := r.StartNATS()
	r.Node = r.Start()
	auditor := r.Person("auditor", intent.RoleAudit)
	export := func() rig.Response { return auditor.Do(http.MethodGet, "/v1/audit/export", nil) }
	for range 3 {
		rig.Equal(t, export().Status, http.StatusOK)
	}
	// Without the store, those that are let in wait.
	nats.Shutdown()
	answers := make(chan rig.Response, 3)
	for range cap(answers) {
		go func() { answers <- export() }()
	}
	rig.Contains(t, (<-answers).WantProblem(http.StatusTooManyRequests, intent.CodeRateLimited), "2 exports")
}
