//go:build unix

package faults_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/faults"
	"github.com/nodgate/nodgate/test/rig"
)

// bank has a backend that acts on every request, and one that acts once for each key.
const bank = `
limits: {open_intents: 10000}
backends:
  once: {http: {base_url: "{{backend}}/once", timeout: 2s, retry_for: 20s}}
  again: {http: {base_url: "{{backend}}/again", timeout: 2s, retry_for: 20s, idempotent: true}}
tools:
  pay:
    backend: once
    request: POST /{ref}
    input: &ref {type: object, required: [ref], properties: {ref: {type: string}}}
    roles: [Ask]
    wait: 0s
    approval: &usual {roles: [Approve], decide_within: 30s, amend: {fields: [ref]}}
  cancel: {backend: again, request: "POST /{ref}", input: *ref, roles: [Ask], wait: 0s, approval: *usual}
  hurry: {backend: once, request: "POST /{ref}", input: *ref, roles: [Ask], wait: 0s, approval: {roles: [Approve], decide_within: 1s}}
  tip:
    backend: once
    request: POST /{ref}
    input: *ref
    roles: [Ask]
    wait: 0s
    budgets: [{sum: "1", max: 1000000, per: 1h, by: caller}]
    approval: {roles: [Approve], rules: [{when: "true", quorum: 0}]}
`

// ungated adds to the bank's tools.
const ungated = `
  post: {backend: once, request: "POST /{ref}", input: *ref, roles: [Ask], audit_fields: [ref], approval: none}
  get: {backend: once, request: "GET /{ref}", input: *ref, roles: [Ask], approval: none}
`

// accounts adds a tool with a budget of budgetMax for each account, and one with a business key.
const accounts = `
  draw: &draw
    backend: once
    request: POST /{ref}
    input: &charge {type: object, required: [ref, account, amount], properties: {ref: {type: string}, account: {type: string}, amount: {type: integer}}}
    roles: [Ask]
    wait: 0s
    audit_fields: [ref]
    budgets: &drawn [{budget: accounts, sum: args.amount}]
    approval: &plain {roles: [Approve], decide_within: 30s}
  settle: {<<: *draw, budgets: [], unique: {key: args.account, for: 24h}}
`

// permits adds two, of which one shares draw's budget.
const permits = `
  deploy: {permit: true, input: *ref, roles: [Ask], wait: 0s, audit_fields: [ref], approval: *plain}
  release: {permit: true, input: *charge, roles: [Ask], wait: 0s, audit_fields: [ref], budgets: *drawn, approval: *plain}
`

const (
	budgetMax  = 100
	everything = "budgets: {accounts: {max: 100, per: 24h, by: args.account}}\nadmission: {reserve_bytes: 1MiB}" + bank + ungated + accounts + permits
)

// A mood is a way for the backend to go wrong.
type mood struct {
	name             string
	effect, declines bool
	answer           http.HandlerFunc
}

var (
	well  = mood{effect: true, answer: rig.Reply(http.StatusOK, `{"ok":true}`)}
	hangs = mood{name: "hang after the effect", effect: true, answer: rig.After(nil, nil)}
	moods = []mood{
		{name: "drop the connection after the effect", effect: true, answer: rig.Drop},
		hangs,
		{name: "fail after the effect", effect: true, answer: rig.Reply(http.StatusInternalServerError, "")},
		{name: "fail before the effect", answer: rig.Reply(http.StatusBadGateway, "")},
		{name: "reject", declines: true, answer: rig.Reply(http.StatusUnprocessableEntity, "")},
		{name: "be busy", declines: true, answer: rig.Reply(http.StatusTooManyRequests, "")},
	}
)

// A backend keeps the truth about effects. The rig's would keep every header too.
type backend struct {
	url string

	mu       sync.Mutex
	requests []faults.Request
	keys     map[string]bool
	// mood applies to this share of the requests.
	mood  mood
	share float64
	dice  *rand.Rand
}

func newBackend(t *testing.T) *backend {
	b := &backend{keys: map[string]bool{}, dice: dice("backend")}
	server := httptest.NewServer(http.HandlerFunc(b.serve))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	b.url = server.URL
	return b
}

func (b *backend) behind(yaml string) string { return strings.ReplaceAll(yaml, "{{backend}}", b.url) }

func (b *backend) serve(w http.ResponseWriter, r *http.Request) {
	got := faults.Request{
		Intent: r.Header.Get("Nodgate-Intent"), Ref: path.Base(r.URL.Path), Key: r.Header.Get("Idempotency-Key"),
		Idempotent: strings.HasPrefix(r.URL.Path, "/again/"), Read: r.Method == http.MethodGet, At: time.Now(),
	}
	_, _ = io.Copy(io.Discard, r.Body) // Until then the server does not notice a client that goes.
	b.mu.Lock()
	m, latency := well, time.Duration(b.dice.IntN(40))*time.Millisecond
	if b.dice.Float64() < b.share {
		m = b.mood
	}
	if got.Effect, got.Declined = m.effect, m.declines; got.Idempotent && m.effect {
		got.Effect, b.keys[got.Key] = !b.keys[got.Key], true
	}
	b.requests = append(b.requests, got)
	b.mu.Unlock()
	time.Sleep(latency)
	m.answer(w, r)
}

func (b *backend) set(m mood, share float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mood, b.share = m, share
}

func (b *backend) seen() []faults.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}
