package rig

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
)

// Token mints a token of the rig's tenant. claims replace its defaults.
func (r *Rig) Token(subject string, roles []string, claims identitytest.Claims) string {
	all := identitytest.Claims{"sub": subject, "tid": r.Tenant, "roles": roles}
	maps.Copy(all, claims)
	return r.Provider.Token(all)
}

// A User calls the HTTP API with one token.
type User struct {
	Token string
	node  *Node
	t     testing.TB
}

// Person returns somebody who has signed in through an approver client.
func (n *Node) Person(subject string, roles ...string) *User {
	return n.User(n.rig.Token(subject, roles, identitytest.Claims{"azp": identitytest.ApproverClient}))
}

// User returns the holder of a token.
func (n *Node) User(token string) *User { return &User{Token: token, node: n, t: n.rig.T} }

// transport keeps enough connections for the tests that make load.
var transport = &http.Transport{MaxIdleConnsPerHost: 256, ExpectContinueTimeout: Patience}

// RoundTrip adds the user's token.
func (u *User) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if u.Token != "" {
		r.Header.Set("Authorization", "Bearer "+u.Token)
	}
	return transport.RoundTrip(r)
}

// A Response is an answer of the API. Status is zero if there was none.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	t      testing.TB
}

// Do sends a request, and is safe on any goroutine. body is nil, bytes, or a value to encode.
func (u *User) Do(method, path string, body any, adjust ...func(*http.Request)) Response {
	data, raw := body.([]byte)
	var err error
	if !raw && body != nil {
		data, err = json.Marshal(body)
	}
	var request *http.Request
	if err == nil {
		request, err = http.NewRequestWithContext(u.t.Context(), method, u.node.URL+path, bytes.NewReader(data))
	}
	var response *http.Response
	if err == nil {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "application/json, text/event-stream")
		for _, change := range adjust {
			change(request)
		}
		response, err = u.RoundTrip(request)
	}
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		data, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return Response{Body: []byte(err.Error()), t: u.t}
	}
	return Response{Status: response.StatusCode, Header: response.Header, Body: data, t: u.t}
}

// As decodes a successful response, and fails the test on any other.
func As[T any](r Response) (value T) {
	r.t.Helper()
	if r.Status/100 != 2 {
		r.t.Fatalf("got HTTP %d: %s", r.Status, r.Body)
	}
	Must(r.t, json.Unmarshal(r.Body, &value))
	return value
}

// WantProblem fails the test unless the response is this refusal, and returns its words.
func (r Response) WantProblem(status int, code intent.Code) (detail string) {
	r.t.Helper()
	var p problem.Problem
	if json.Unmarshal(r.Body, &p) != nil || r.Status != status || p.Code != string(code) || r.Header.Get("Content-Type") != problem.ContentType {
		r.t.Fatalf("got HTTP %d %s, want problem %d %s", r.Status, r.Body, status, code)
	}
	return p.Detail
}

// Decide sends a verdict on the call that the handle names.
func (u *User) Decide(h api.Handle, verdict intent.Verdict, reason string) Response {
	return u.Do(http.MethodPost, "/v1/intents/"+string(h.ID)+"/decisions", api.DecisionRequest{Verdict: verdict, Digest: h.Digest, Reason: reason})
}

// Approve fails the test unless the approval is accepted.
func (u *User) Approve(h api.Handle) api.Intent {
	u.t.Helper()
	return As[api.Intent](u.Decide(h, intent.Approve, ""))
}

// Resolve sends a finding on an unknown outcome.
func (u *User) Resolve(id intent.ID, outcome intent.Status, reason string) Response {
	return u.Do(http.MethodPost, "/v1/intents/"+string(id)+"/resolutions", api.ResolutionRequest{Outcome: outcome, Reason: reason})
}

// Intent reads one intent.
func (u *User) Intent(id intent.ID) api.Intent {
	u.t.Helper()
	return As[api.Intent](u.Do(http.MethodGet, "/v1/intents/"+string(id), nil))
}

// Intents reads every page of a list. query is such as "status=pending".
func (u *User) Intents(query string) (all []api.Intent) {
	u.t.Helper()
	for cursor := ""; ; {
		page := As[api.IntentList](u.Do(http.MethodGet, "/v1/intents?"+query+"&cursor="+cursor, nil))
		if all, cursor = append(all, page.Intents...), page.Next; cursor == "" {
			return all
		}
	}
}

// Audit returns the tenant's audit entries, up to 10,000 of the latest.
func (n *Node) Audit() []entry.Entry {
	n.rig.T.Helper()
	return As[api.AuditTail](n.Person("auditor", intent.RoleAudit).Do(http.MethodGet, "/v1/audit/tail?limit=10000", nil)).Entries
}
