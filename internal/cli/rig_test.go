package cli_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli"
)

// A result is what a command left behind.
type result struct {
	t        *testing.T
	code     int
	out, err string
}

func run(t *testing.T, stdin string, args ...string) result {
	var out, err strings.Builder
	code := cli.Main(t.Context(), args, strings.NewReader(stdin), &out, &err)
	return result{t, code, out.String(), err.String()}
}

// want checks the exit code, and that each phrase was written to one stream or the other.
func (r result) want(code int, phrases ...string) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code is %d, want %d:\n%s%s", r.code, code, r.out, r.err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.out+r.err, phrase) {
			r.t.Fatalf("output lacks %q:\n%s%s", phrase, r.out, r.err)
		}
	}
	return r
}

func decoded[T any](r result) (value T) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.out), &value))
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// A process is a command that stays up. Both of its streams go to one text.
type process struct {
	t     *testing.T
	stop  func() int
	mu    sync.Mutex
	text  strings.Builder
	wrote chan struct{}
}

func start(t *testing.T, stdin io.Reader, args ...string) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p, code := &process{t: t, wrote: make(chan struct{}, 1)}, make(chan int)
	go func() { code <- cli.Main(ctx, args, stdin, p, p) }()
	p.stop = sync.OnceValue(func() int { cancel(); return <-code })
	t.Cleanup(func() { p.stop() })
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.wrote <- struct{}{}:
	default:
	}
	return p.text.Write(data)
}

// await returns the pattern's last group, once the output matches it.
func (p *process) await(pattern string) string {
	p.t.Helper()
	for giveUp := time.After(time.Minute); ; {
		p.mu.Lock()
		text := p.text.String()
		p.mu.Unlock()
		if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
			return match[len(match)-1]
		}
		select {
		case <-p.wrote:
		case <-giveUp:
			p.t.Fatalf("output never matched %s:\n%s", pattern, text)
		}
	}
}

// A team has run init and serve, in front of a backend that echoes what it is sent.
type team struct {
	dir             string
	effects         atomic.Int32
	agent, approver user
}

const moreTools = `
  note: {backend: orders, request: POST /echo, roles: [], approval: {roles: [Orders.Approve]}, input: {type: object, additionalProperties: true}}
  pair: {backend: orders, request: POST /echo, roles: [], approval: {roles: [Orders.Approve], quorum: 2}}
  crash: {backend: orders, request: POST /crash, roles: [], approval: {roles: [Orders.Approve]}}
`

func newTeam(t *testing.T) *team {
	t.Helper()
	tm := &team{dir: t.TempDir()}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, "open\x1b[2J")
			return
		}
		tm.effects.Add(1)
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/crash" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.Copy(w, r.Body)
	}))
	t.Cleanup(backend.Close)
	run(t, "", "init", tm.dir).want(0)
	file := filepath.Join(tm.dir, "nodgate.yaml")
	edited := strings.NewReplacer("127.0.0.1:8080", "127.0.0.1:0", "https://orders.example/api", backend.URL).Replace(read(t, file))
	must(t, os.WriteFile(file, []byte(edited+moreTools+policyTools), 0o600))
	server := start(t, strings.NewReader(""), "serve", "-c", file)
	t.Cleanup(func() {
		if code := server.stop(); code != 0 {
			t.Errorf("serve ended with %d", code)
		}
	})
	tm.agent = user{t: t, url: server.await(`"msg":"listening","url":"([^"]+)"`)}
	tm.agent = tm.user("requester", "--roles", "Orders.Read, Orders.Cancel")
	tm.approver = tm.user("approver", "--approver", "--roles", "Orders.Approve,Nodgate.Audit")
	return tm
}

func (tm *team) user(args ...string) user {
	u := tm.agent
	u.token = run(u.t, "", append([]string{"token", "--key", filepath.Join(tm.dir, "issuer.key")}, args...)...).want(0).out
	return u
}

func (tm *team) wantEffects(want int32) {
	tm.agent.t.Helper()
	if got := tm.effects.Load(); got != want {
		tm.agent.t.Fatalf("the backend had %d effects, want %d", got, want)
	}
}

type user struct {
	t          *testing.T
	url, token string
}

func (u user) args(args ...string) []string { return append(args, "--url", u.url, "--token", u.token) }

func (u user) run(args ...string) result { return u.typing("", args...) }

func (u user) typing(stdin string, args ...string) result { return run(u.t, stdin, u.args(args...)...) }

// ask makes a call that has to wait, and returns its short ID.
func (u user) ask(tool, arguments string) string {
	u.t.Helper()
	return decoded[client.Result](u.run("call", tool, arguments, "--wait", "0s", "--json").want(3)).Intent.ID.Short()
}
