package blackbox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// tools has one tool for each kind of approval.
const tools = `
backends:
  once: {http: {base_url: "{{backend}}"}}
tools:
  read: {backend: once, request: GET /things, input: &input {type: object, properties: {n: {type: number}, memo: {type: string}}}, roles: [Ask], approval: none}
  pay: &pay {backend: once, request: POST /pay, input: *input, roles: [Ask], wait: 0s, approval: {roles: [Approve]}}
  held: {<<: *pay, wait: 1m}
  auto: {<<: *pay, wait: 1m, approval: {roles: [Approve], quorum: 0}}
  pair: {<<: *pay, approval: {roles: [Approve], quorum: 2}}
  own: {<<: *pay, approval: {roles: [Approve], allow_self: true}}
  brief: {<<: *pay, approval: {roles: [Approve], decide_within: 100ms}}
  guarded: {<<: *pay, request: PUT /pay, roles: [Ask, More], approval: {roles: [Approve, More]}}
`

func requester(r *rig.Rig) *rig.Agent { return r.Agent("requester", "Ask") }
func approver(r *rig.Rig) *rig.User   { return r.Person("approver", "Approve") }

// wireCall is a tools/call request with bytes that no client library would send.
func wireCall(tool, arguments string) []byte {
	return []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`)
}

// audited follows the audit log until an intent has the status, without
// touching any intent and so without its caller learning of it.
func audited(t *testing.T, r *rig.Rig, status intent.Status) entry.Entry {
	t.Helper()
	auditor := r.Person("auditor", intent.RoleAudit)
	for cursor, giveUp := "0", time.Now().Add(rig.Patience); time.Now().Before(giveUp); {
		tail := rig.As[api.AuditTail](auditor.Do(http.MethodGet, "/v1/audit/tail?wait=5s&cursor="+cursor, nil))
		for _, logged := range tail.Entries {
			if logged.Intent != "" && logged.Status == status {
				return logged
			}
		}
		cursor = tail.Next
	}
	t.Fatalf("no intent became %s", status)
	return entry.Entry{}
}

// inBackground makes a call, and returns a function that waits for its result.
func inBackground(t *testing.T, agent *rig.Agent, tool, arguments string) func() rig.Result {
	var result rig.Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = agent.Try(t.Context(), tool, arguments, nil)
		done <- err
	}()
	return func() rig.Result {
		t.Helper()
		rig.Must(t, <-done)
		return result
	}
}

func handleOf(logged entry.Entry) api.Handle {
	return api.Handle{ID: logged.Intent, Digest: logged.Digest}
}
