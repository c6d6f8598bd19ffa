//go:build unix

package edges_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAFloodLeavesSlotsForOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, patientBackend)
	release := make(chan struct{})
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		if request.ContentLength > int64(len(`{}`)) {
			rig.After(release, ok)(w, request)
		} else {
			ok(w, request)
		}
	})
	var flood sync.WaitGroup
	defer flood.Wait()
	defer close(release)
	flood.Go(func() { post(r.User(r.Token("loud", nil, nil)), batch(100)) })
	awaitRequests(r, 56)
	for _, quiet := range []*rig.Agent{r.Agent("quiet"), r.Connect(strangerToken(r))} {
		quiet.Await(quiet.Call("auto", `{}`).ID).Want(intent.Succeeded)
		quiet.Call("open", `{}`).WantText(`"ok":true`)
	}
}

func TestAnIntentThatSleepsHoldsNoSlot(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `backends: {api: {http: {base_url: "{{backend}}", retry_for: 1h}, concurrency: 1}}`+tools)
	r.Backend.Handle(rig.Reply(http.StatusTooManyRequests, "", "Retry-After", "600"), ok)
	agent := r.Agent("requester")
	agent.Call("auto", `{}`)
	r.Backend.AwaitEffects(1)
	agent.Call("open", `{}`).WantText(`"ok":true`)
}

func TestABreakerIsOneCallersAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `backends: {api: {http: {base_url: "{{backend}}"}, breaker: {failures: 2, cooldown: 1h}}}`+tools)
	loud, quiet, approver := r.Agent("loud"), r.Agent("quiet"), r.Person("approver", "Approve")
	own, others := loud.Ask("previewed", `{}`), quiet.Ask("previewed", `{}`)
	r.Backend.Handle(rig.Reply(500, ""), rig.Reply(500, ""), ok)
	loud.Call("open", `{}`)
	loud.Call("open", `{}`)
	loud.Call("open", `{}`).WantText("left alone")

	r.Connect(strangerToken(r)).Call("open", `{}`).WantText(`"ok":true`)
	approver.Approve(own)
	approver.Approve(others)
	quiet.Await(others.ID).Want(intent.Succeeded)
	loud.Call(api.ToolWithdraw, rig.ByID(own.ID)).Want(intent.Withdrawn)
}

func TestAnApprovedIntentWaitsForItsLookUps(t *testing.T) {
	t.Parallel()
	down := rig.Reply(http.StatusServiceUnavailable, "")
	for name, c := range map[string]struct {
		retryFor, directory string
		answers             []http.HandlerFunc
		want                intent.Status
		effects             int
	}{
		"a preview that comes back":   {"1m", "", []http.HandlerFunc{down, down, down, ok}, intent.Succeeded, 1},
		"a directory that comes back": {"1m", "\ndirectory: {backend: api, request: GET /users, check: body.ok}", []http.HandlerFunc{down, down, down, ok}, intent.Succeeded, 1},
		"a preview that has changed":  {"1m", "", []http.HandlerFunc{down, rig.Reply(200, `{"ok":false}`)}, intent.Refused, 0},
		"a preview that stays away":   {"500ms", "", []http.HandlerFunc{down}, intent.Refused, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, `backends: {api: {http: {base_url: "{{backend}}", retry_for: `+c.retryFor+`}, breaker: {failures: 2, cooldown: 10ms}}}`+c.directory+tools)
			agent := r.Agent("requester")
			asked := agent.Ask("previewed", `{}`)
			r.Backend.Handle(c.answers...)
			r.Person("approver", "Approve").Approve(asked)
			agent.Await(asked.ID).Want(c.want)
			r.Backend.WantEffects(c.effects)
		})
	}
}

// The second call is sent when more than half of one time-out has gone, and the third cannot be sent in time.
func TestTimeInTheQueueMakesNoOutcomeUnknown(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `backends: {api: {http: {base_url: "{{backend}}", timeout: 2500ms}, concurrency: 1}}`+tools)
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(1400 * time.Millisecond)
		ok(w, request)
	})
	answers := string(post(r.User(r.Token("loud", nil, nil)), batch(3)).Body)
	rig.Lacks(t, answers, "unknown")
	sent := len(r.Backend.Requests())
	rig.Equal(t, []int{strings.Count(answers, "structuredContent"), strings.Count(answers, "Failed: ")}, []int{sent, 3 - sent})
}
