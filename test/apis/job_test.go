package apis_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const jobs = `
backends: {api: {http: {base_url: "{{backend}}/v1", headers: {X-Key: secret}}}}
tools:
  plain: &export {backend: api, request: POST /exports, input: {type: object, properties: {n: {type: integer}}}, roles: [], approval: {roles: [A], quorum: 0}}
  by_id:
    <<: *export
    result: {fields: [file]}
    poll: &poll
      id: body.job
      request: GET /jobs/{job.id}
      succeeded: body.state == "done"
      failed: body.state == "rejected"
      errored: body.state == "broken"
      message: "It is {body.state}."
      every: 5ms
  impatient: {<<: *export, poll: {<<: *poll, for: 20ms}}
  by_url: {<<: *export, poll: {url: headers.location, succeeded: body.state == "done", every: 5ms}}
`

func state(name string) http.HandlerFunc { return ok(`{"state":"` + name + `","file":"a.csv"}`) }

func TestAJobIsFollowedToItsOutcome(t *testing.T) {
	t.Parallel()
	r := rig.New(t, jobs)
	agent, n := r.Agent("requester"), 0
	call := func(tool string, answers ...http.HandlerFunc) rig.Result {
		r.Backend.Handle(answers...)
		n++
		return agent.Call(tool, fmt.Sprintf(`{"n":%d}`, n))
	}
	accepted := rig.Reply(http.StatusAccepted, `{"job":"7/8"}`, "Location", "jobs/9?v=1")

	call("plain", accepted).Want(intent.Succeeded, `"job"`, "accepted the call", "can still fail")
	rig.Equal(t, call("by_id", accepted, state("queued"), rig.Reply(http.StatusNotFound, `{"state":"rejected"}`), state("done")).Want(intent.Succeeded).Text, `{"file":"a.csv"}`)
	rig.Equal(t, last(r).URI, "/v1/jobs/7%2F8")
	call("by_id", accepted, state("rejected")).Want(intent.Failed, "It is rejected.")
	call("by_id", accepted, state("broken")).Want(intent.Errored, "part of its work", "It is broken.")
	call("by_id", state("no job")).Want(intent.Succeeded, "a.csv")
	call("by_id", rig.Reply(http.StatusAccepted, `{}`)).Want(intent.Unknown, "cannot be followed")
	call("by_id", rig.Reply(http.StatusAccepted, `{"job":""}`)).Want(intent.Unknown, "its ID is empty")
	call("impatient", accepted, state("queued")).Want(intent.Unknown, "not seen to end")

	call("by_url", accepted, state("done")).Want(intent.Succeeded)
	rig.Equal(t, last(r).URI+" "+last(r).Header.Get("X-Key"), "/v1/jobs/9?v=1 secret")
	elsewhere := rig.NewBackend(t)
	call("by_url", rig.Reply(http.StatusAccepted, "", "Location", elsewhere.URL+"/jobs/9")).Want(intent.Unknown, "own scheme, host and port")
	rig.Equal(t, len(elsewhere.Requests()), 0)
	r.Backend.WantEffects(n)
}

func TestAJobOutlastsAKill(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, jobs)
	first := r.Spawn()
	r.Backend.Handle(rig.Reply(http.StatusAccepted, `{"job":1}`), state("queued"))
	id := ask(first.Agent("requester"), "by_id", `{}`).ID
	rig.Eventually(t, "the job is asked about", func() bool { return len(r.Backend.Requests()) > 1 })
	ask(first.Agent("requester"), "by_id", `{}`).Want(intent.Running, "Not finished")
	first.Kill()

	r.Backend.Handle(state("done"))
	second := r.Spawn()
	second.Agent("requester").Await(id).Want(intent.Succeeded, "a.csv")
	r.Backend.WantEffects(1)
	var events []string
	for _, entry := range second.Audit() {
		if entry.Intent == id {
			events = append(events, entry.Event)
		}
	}
	rig.Equal(t, events, []string{"requested", "claimed", "accepted", "job_ended"})
}

func TestAJobIsNotJudgedByAnAnswerAboutSomethingElse(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, strings.Replace(jobs, "for: 20ms", "for: 1s", 1))
	node := r.Start()
	r.Backend.Handle(rig.Reply(http.StatusAccepted, `{"job":1}`), state("queued"))
	id := ask(node.Agent("requester"), "impatient", `{}`).ID
	rig.Eventually(t, "the job is asked about", func() bool { return len(r.Backend.Requests()) > 1 })

	// The job has no URL, and the backend's root answers 200.
	r.YAML = strings.Replace(jobs, "<<: *poll, for: 20ms", "url: headers.location, succeeded: status == 200, every: 5ms", 1)
	node.Gateway.ReloadFile(r.ConfigFile())
	node.Agent("requester").Await(id).Want(intent.Unknown, "not seen to end")
}
