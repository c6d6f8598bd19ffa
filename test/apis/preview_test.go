package apis_test

import (
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const files = `
backends: {git: {http: {base_url: "{{backend}}"}}}
tools:
  write:
    backend: git
    input: {type: object, required: [text], properties: {text: {type: string}}}
    request: PUT /file
    body:
      content: {$: base64.encode(bytes(args.text))}
      sha: {$: "preview.?sha"}
      message: {$: '"Approved-by: " + approvers.map(a, a.subject).join(", ")'}
    preview:
      request: GET /file
      absent: 404
      if_match: true
      compute:
        text: string(base64.decode(body.?content.orValue("")))
        change: diff(string(base64.decode(body.?content.orValue(""))), args.text)
      fields: [sha, text]
      show: [change]
    roles: []
    approval: {roles: [Approve], rules: [{when: 'has(preview.absent) && args.text == ""', refuse: An empty file.}]}
  remove:
    backend: git
    request: DELETE /file
    reconcile: {request: GET /file, absent: 404, succeeded: status == 404}
    roles: []
    approval: {roles: [Approve], quorum: 0}
`

func TestARequestIsMadeFromTheBoundPreview(t *testing.T) {
	t.Parallel()
	r := rig.New(t, files)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	file, missing := rig.Reply(http.StatusOK, `{"sha":"abc","content":"cmVwbGljYXM6IDAK"}`, "ETag", `"1"`), rig.Reply(http.StatusNotFound, "")

	r.Backend.Handle(file)
	seen := approver.Intent(run(agent, "write", `{"text":"replicas: 1\n"}`, approver).Want(intent.Succeeded).ID)
	rig.Equal(t, string(seen.Preview), `{"sha":"abc","text":"replicas: 0\n"}`)
	rig.Contains(t, string(seen.Shown), `-replicas: 0\n+replicas: 1`)
	rig.Equal(t, r.Backend.WantEffects(1)[0].Body, `{"content":"cmVwbGljYXM6IDEK","sha":"abc","message":"Approved-by: approver"}`)

	r.Backend.Handle(missing)
	ask(agent, "write", `{"text":""}`).WantRefusal(intent.CodeRule, "An empty file.")
	r.Backend.Handle(missing, file)
	run(agent, "write", `{"text":"a"}`, approver).Want(intent.Refused, `{"absent":true,"text":""}`)
	r.Backend.Handle(missing, missing, ok("{}"))
	run(agent, "write", `{"text":"b"}`, approver).Want(intent.Succeeded)
	created := r.Backend.WantEffects(2)[1]
	rig.Equal(t, created.Header.Get("If-None-Match")+created.Body, `*{"content":"Yg==","message":"Approved-by: approver"}`)
	r.Backend.Handle(rig.Reply(http.StatusForbidden, ""))
	ask(agent, "write", `{"text":"c"}`).WantRefusal(intent.CodeNoPreview)
}

func TestADeleteSettlesOnNotFound(t *testing.T) {
	t.Parallel()
	r := rig.New(t, files)
	agent := r.Agent("requester")
	r.Backend.Handle(rig.Drop, rig.Reply(http.StatusNotFound, ""))
	settled(agent, agent.Call("remove", `{}`).ID).Want(intent.Succeeded, "confirmed")
}
