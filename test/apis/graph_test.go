package apis_test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestGraphSendMail(t *testing.T) {
	t.Parallel()
	r, entra := prepare(t, "graph"), rig.NewBackend(t)
	entra.Handle(grant("first"))
	var loseAnswer atomic.Bool
	graph := http.NewServeMux()
	graph.HandleFunc("GET /v1.0/users/{id}/appRoleAssignments", func(w http.ResponseWriter, request *http.Request) {
		if filter := request.URL.Query().Get("$filter"); filter != "resourceId eq 00000000-0000-0000-0000-000000000000" {
			t.Errorf("the filter is %q", filter)
		}
		if request.Header.Get("ConsistencyLevel") != "eventual" || request.URL.Query().Get("$count") != "true" {
			_, _ = io.WriteString(w, `{"value":[]}`) // These people have their roles through groups.
			return
		}
		role := map[string]int{"requester": 1, "approver": 2, "demoted": 1}[request.PathValue("id")]
		_, _ = fmt.Fprintf(w, `{"value":[{"appRoleId":"00000000-0000-0000-0000-%012d"}]}`, role)
	})
	graph.HandleFunc("POST /v1.0/users/requester/sendMail", func(w http.ResponseWriter, request *http.Request) {
		if loseAnswer.Load() {
			rig.Drop(w, request)
		}
		w.WriteHeader(http.StatusAccepted)
	})
	r.Backend.Handle(graph.ServeHTTP)
	write(t, r.Dir, "graph.key", "s3cret")
	r.start(map[string]string{
		"ENTRA_ISSUER": r.Provider.URL, "ENTRA_AUDIENCE": identitytest.Audience, "ENTRA_TENANT": rig.Tenant, "ENTRA_TOKEN_URL": entra.URL,
		"ENTRA_APPROVER_CLIENT": identitytest.ApproverClient, "GRAPH_URL": r.Backend.URL, "GRAPH_CLIENT_ID": "gateway",
	})
	agent, approver := r.Agent("requester", "Mail.Request"), r.Person("approver", "Mail.Approve")
	mail := func(recipients string) string { return `{` + recipients + `,"subject":"Hi","text":"a \"b\"\n"}` }

	for _, outside := range []string{`"to":["a@example.com.test"]`, `"to":["a@notexample.com"]`, `"to":["a@example.com"],"cc":["b@other.test"]`} {
		ask(agent, "send_mail", mail(outside)).WantRefusal(intent.CodeRule, "only to example.com")
	}
	ask(agent, "send_mail", mail(`"to":["a@example.com@other.test"]`)).WantRefusal(intent.CodeInvalid)

	if done := run(agent, "send_mail", mail(`"to":["a@Example.com"]`), approver).Want(intent.Succeeded, "accepted the call"); done.Raw.IsError {
		t.Error("a 202 is an error to the agent")
	}
	sent := r.Backend.WantEffects(1)[0]
	rig.Equal(t, sent.Body, `{"message":{"subject":"Hi","body":{"contentType":"Text","content":"a \"b\"\n"},"toRecipients":[{"emailAddress":{"address":"a@Example.com"}}]}}`)
	rig.Equal(t, sent.Header.Get("Authorization"), "Bearer first")

	run(agent, "send_mail", mail(`"to":["b@example.com"]`), r.Person("demoted", "Mail.Approve")).Want(intent.Refused, "directory")
	loseAnswer.Store(true)
	run(agent, "send_mail", mail(`"to":["c@example.com"],"cc":["d@partner.example"]`), approver).Want(intent.Unknown)
	rig.Contains(t, r.Backend.WantEffects(2)[1].Body, `"ccRecipients":[{"emailAddress":{"address":"d@partner.example"}}]`)

	rig.Equal(t, len(entra.Requests()), 1)
	rig.Equal(t, entra.Requests()[0].Body, "client_id=gateway&client_secret=s3cret&grant_type=client_credentials&scope=https%3A%2F%2Fgraph.microsoft.com%2F.default")
}
