package apis_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func grant(token string) http.HandlerFunc {
	return rig.Reply(http.StatusOK, `{"access_token":"`+token+`","token_type":"Bearer","expires_in":3600}`, "Content-Type", "application/json")
}

func startOAuth(t *testing.T) (r *rig.Rig, provider *rig.Backend) {
	provider = rig.NewBackend(t)
	r = rig.Prepare(t, `
backends:
  api:
    http:
      base_url: "{{backend}}"
      oauth: {token_url: "`+provider.URL+`", client_id: gateway, client_secret: "${file:secret}", params: {audience: api}}
tools:
  pay: {backend: api, request: POST /pay, input: {type: object, properties: {n: {type: integer}}}, roles: [], approval: {roles: [Approve], quorum: 0}}`)
	write(t, r.Dir, "secret", "\uFEFFold-secret\r\n")
	r.Node = r.Start()
	return r, provider
}

func TestOAuthTokensAreSharedDroppedAndRenewed(t *testing.T) {
	t.Parallel()
	r, provider := startOAuth(t)
	agent := r.Agent("requester")

	provider.Handle(rig.Reply(401, `{"error":"invalid_client","error_description":"old-secret is wrong"}`, "Content-Type", "application/json"))
	refused := agent.Call("pay", `{"n":0}`).Want(intent.Failed, "access token")
	detail := r.Person("admin", intent.RoleAdmin).Intent(refused.ID).Outcome.Detail
	rig.Contains(t, detail, "invalid_client")
	rig.Lacks(t, detail+r.Logs(), "old-secret")
	r.Backend.WantEffects(0)

	provider.Handle(rig.Reply(503, ""), grant("first"), grant("second"), grant("third"))
	var calls sync.WaitGroup
	for n := range 8 {
		calls.Go(func() {
			if result, err := agent.Try(t.Context(), "pay", fmt.Sprintf(`{"n":%d}`, n+1), nil); err != nil || result.Status != intent.Succeeded {
				t.Error(result.Text, err)
			}
		})
	}
	calls.Wait()
	rig.Equal(t, len(provider.Requests()), 3)

	write(t, r.Dir, "secret", "new-secret")
	r.Backend.Handle(rig.Reply(401, ""), ok(`{}`))
	agent.Call("pay", `{"n":10}`).Want(intent.Succeeded)
	rig.Equal(t, r.Backend.WantEffects(10)[9].Header.Get("Authorization"), "Bearer second")
	for i, want := range map[int]string{2: "old-secret", 3: "new-secret"} {
		asked := provider.Requests()[i]
		id, secret, _ := (&http.Request{Header: asked.Header}).BasicAuth()
		rig.Equal(t, id+" "+secret+" "+asked.Body, "gateway "+want+" audience=api&grant_type=client_credentials")
	}

	// A new token that is rejected too ends it.
	r.Backend.Handle(rig.Reply(401, ""))
	agent.Call("pay", `{"n":11}`).Want(intent.Failed, "401")
	r.Backend.WantEffects(12)
}

func TestATokenThatComesTooLateServesTheNextClaim(t *testing.T) {
	t.Parallel()
	r, provider := startOAuth(t)
	release := make(chan struct{})
	provider.Handle(rig.After(release, grant("slow")))
	agent := r.Agent("requester")
	id := ask(agent, "pay", `{}`).ID
	r.Backend.WantEffects(0)
	time.AfterFunc(6*time.Second, func() { close(release) }) // A claim has five seconds to send.
	agent.Await(id).Want(intent.Succeeded)
	r.Backend.WantEffects(1)
	rig.Equal(t, len(provider.Requests()), 1)
}

func TestOnlyExecutorsLoadCredentials(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, `
backends:
  one:
    http:
      base_url: https://127.0.0.1:1
      headers: {X-Key: "${file:missing.key}"}
      tls: {ca: missing-ca.pem}
      oauth: {token_url: "{{backend}}", client_id: gateway, client_secret: "${NODGATE_TEST_UNSET}"}`)
	r.StartNATS()
	r.Start(gateway.MCP, gateway.Approver, gateway.Audit)
	_, err := r.TryStart(gateway.Executor)
	rig.Contains(t, fmt.Sprint(err), "headers.X-Key", "missing.key", "missing-ca.pem", "NODGATE_TEST_UNSET")
}
