package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

var jobShapes = expr.Shapes{"job": {Type: "object", Fields: map[string]arguments.Shape{"id": text}}}

// A Poll follows the job that a backend has made of a call.
type Poll struct {
	*Operation

	spec config.Poll
	// call is the one whose result the job gives.
	call *Operation
	// id and url are nil if the tool has none.
	when, id, url *expr.Expr
	endings       map[intent.Status]*expr.Expr
	message       *expr.Template
}

// A Job is what it takes to ask about one.
type Job struct {
	ID  string `json:"id,omitempty"`
	URL string `json:"url,omitempty"`
	// Backend is the identity of the one that has the job.
	Backend string    `json:"backend"`
	Until   time.Time `json:"until"`
}

func (c compiler) poll(t *Tool, call *Operation) *Poll {
	spec, env := *t.Spec.Poll, t.previewed().With(intentShapes)
	accepting := env.With(responseShapes)
	p := &Poll{
		spec: spec, call: call, when: c.at("when").expr(accepting, spec.When, expr.Bool),
		id: c.at("id").expr(accepting, spec.ID, expr.Scalar), url: c.at("url").expr(accepting, spec.URL, expr.Scalar),
	}
	if spec.ID != "" {
		env = env.With(jobShapes)
	} else if strings.Contains(spec.Request, "{job.") {
		c.at("id").ok(errors.New("is missing; say where the answer has the job's ID, such as body.id"))
		return p
	}
	request := spec.Operation
	if spec.URL != "" {
		request.Request = "GET /"
		if spec.Query != nil {
			c.at("query").ok(errors.New("cannot be added to the URL that the backend gives; remove it, or use request"))
		}
	}
	p.Operation = c.lookup(request, call.Backend, env, t.Schema)
	p.AnswerBytes = max(siftBytes, call.AnswerBytes)
	p.endings = map[intent.Status]*expr.Expr{}
	for status, source := range map[intent.Status]string{intent.Succeeded: spec.Succeeded, intent.Failed: spec.Failed, intent.Errored: spec.Errored} {
		p.endings[status] = c.at(string(status)).verdict(env, source, request, nil, "give poll an outcome rule under which it is: succeeded")
	}
	var err error
	p.message, err = env.With(answerShapes).Template(spec.Message)
	c.at("message").ok(err)
	return p
}

// Accept takes an answer that would be a success. If it only accepts the call, Accept returns the outcome
// that says so: running, with the Job as its result, or unknown if the job cannot be followed.
func (p *Poll) Accept(scope expr.Scope, r Response, now time.Time) (_ intent.Outcome, isJob bool) {
	scope = r.within(scope)
	job := Job{Backend: p.Backend.Identity, Until: now.Add(p.spec.For).UTC()}
	isJob, err := p.when.Bool(scope)
	if err == nil && !isJob {
		return intent.Outcome{}, false
	}
	if err == nil && p.id != nil {
		job.ID, err = p.id.Text(scope)
	}
	if err == nil && p.url != nil {
		job.URL, err = p.locate(scope, r.URL)
	}
	ticket := encode(job)
	if err == nil && !p.Follows(job) {
		err = errors.New("its ID is empty")
	}
	if err == nil && len(ticket) > maxJobBytes {
		err = errors.New("its ID or URL is too long")
	}
	if err != nil {
		return intent.Outcome{
			Status: intent.Unknown, Code: intent.CodeUnclearAnswer, HTTPStatus: r.Status,
			Message: fmt.Sprintf("The backend accepted the call, but its job cannot be followed: %.200s.", err.Error()),
		}, true
	}
	return intent.Outcome{Status: intent.Running, HTTPStatus: r.Status, Result: intent.Result{JSON: ticket}}, true
}

const maxJobBytes = 8 << 10

// locate keeps the backend's credentials from going to another host.
func (p *Poll) locate(scope expr.Scope, asked *url.URL) (string, error) {
	text, err := p.url.Text(scope)
	if err != nil {
		return "", err
	}
	origin := func(u *url.URL) string {
		return strings.ToLower(u.Scheme + "://" + u.Hostname() + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	at, err := asked.Parse(text)
	if err != nil || text == "" || at.User != nil || origin(at) != origin(asked) {
		return "", errors.New("its URL is not one of the backend's own scheme, host and port")
	}
	return at.String(), nil
}

// JobOf returns the job of an intent that has one.
func JobOf(in *intent.Intent) (job Job) {
	_ = json.Unmarshal(in.Job.Ticket, &job) // One that cannot be read has run out of time.
	return job
}

// Scope returns the variables for asking about the job.
func (j Job) Scope(in *intent.Intent) expr.Scope {
	return Scope(in.Call, in.ID).With("job", encode(map[string]string{"id": j.ID}))
}

// Follows reports whether the job has what the poll asks with, which a reload can change.
// Another request would get an answer that is not about the job.
func (p *Poll) Follows(job Job) bool {
	return p.Backend.Identity == job.Backend && (p.url != nil) == (job.URL != "") && (p.id == nil || job.ID != "")
}

// Pause returns how long to wait before asking again about a job of some age.
func (p *Poll) Pause(age time.Duration) time.Duration {
	return max(p.spec.Every, min(age/10, time.Minute))
}

// Judge returns how the job has ended, if exactly one of the conditions says that it has.
func (p *Poll) Judge(scope expr.Scope, answer intent.Outcome) (outcome intent.Outcome, ended bool) {
	if answer.Status != intent.Succeeded {
		return outcome, false
	}
	scope = withAnswer(scope, answer)
	for status, condition := range p.endings {
		if holds(condition, scope) {
			if ended {
				return outcome, false
			}
			outcome.Status, ended = status, true
		}
	}
	outcome.Message = say(p.message, scope)
	if outcome.Status == intent.Succeeded {
		outcome.Result = p.call.Keep(answer.Result)
	} else {
		outcome.Code, outcome.Message = intent.CodeJobFailed, cmp.Or(outcome.Message, "The backend's job failed.")
		outcome.Detail = strings.ToValidUTF8(string(answer.Result.JSON[:min(len(answer.Result.JSON), DetailBytes)]), "")
	}
	return outcome, ended
}
