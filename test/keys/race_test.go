//go:build unix

package keys_test

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const previewed = bank + `
  slow: &slow {<<: *auto, preview: {request: GET /look, fields: [n]}}
  slow_pay: {<<: *slow, wait: 0s, approval: {roles: [Approve]}}
  slow_invoice: {<<: *slow, unique: {key: args.to, for: 1h}}
`

// A preview holds calls between taking their key and being stored. Meanwhile the call key is replaced,
// and another process stores the identical calls under the new one. Neither subject's compare-and-set sees the other.
func TestIdenticalCallsOnTwoProcessesMeetAcrossARotation(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, previewed)
	r.StartNATS()
	r.Node = r.Start()
	early, late := r.Start(gateway.MCP).Agent("requester", "Ask"), r.Start(gateway.MCP).Agent("requester", "Ask")
	calls := []struct {
		tool string
		meta mcp.Meta
	}{{"slow", keyed}, {"slow_pay", nil}, {"slow_invoice", nil}}

	var looks atomic.Int64
	release := make(chan struct{})
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		answer := rig.Reply(http.StatusOK, `{"n":1}`)
		if request.Method == http.MethodGet && looks.Add(1) <= int64(len(calls)) {
			answer = rig.After(release, answer)
		}
		answer(w, request)
	})
	held, errs := make([]rig.Result, len(calls)), make([]error, len(calls))
	var calling sync.WaitGroup
	for i, call := range calls {
		calling.Go(func() { held[i], errs[i] = early.Try(t.Context(), call.tool, `{"to":"A-1"}`, call.meta) })
	}
	rig.Eventually(t, "the previews", func() bool { return looks.Load() == int64(len(calls)) })
	run(t, on(r, "rotate", "call")...)
	var overtaking []rig.Result
	for _, call := range calls {
		overtaking = append(overtaking, late.CallWith(call.tool, `{"to":"A-1"}`, call.meta))
	}
	close(release)
	calling.Wait()
	for _, err := range errs {
		rig.Must(t, err)
	}

	rig.Equal(t, held[0].Want(intent.Succeeded).ID, overtaking[0].ID)
	rig.Equal(t, held[1].Want(intent.Pending).ID, overtaking[1].ID)
	overtaking[2].Want(intent.Succeeded)
	if held[2].ID != overtaking[2].ID {
		held[2].WantRefusal(intent.CodeDuplicate)
	}
	// The race did happen for the first two: each was stored under the old key, and refused there.
	for _, call := range calls[:2] {
		if !slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Tool == call.tool && e.Status == intent.Refused }) {
			t.Errorf("no call of %s was stored under the old key", call.tool)
		}
	}
	r.Backend.WantEffects(2)
}
