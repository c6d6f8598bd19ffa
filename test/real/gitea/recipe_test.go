package gitea_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/real/gitea"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	checkout = "../../.."
	repo     = "/repos/root/site"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

// A forge is a Gitea with one repository, behind a proxy that can meddle with writes.
type forge struct {
	*gitea.Server
	t *testing.T
	// before runs once, just before the next write arrives. lose drops the answer to the next one that succeeds.
	before atomic.Pointer[func()]
	lose   atomic.Bool
}

func (f *forge) proxy() string {
	target, err := url.Parse(f.URL)
	rig.Must(f.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	forward.ModifyResponse = func(answer *http.Response) error {
		if answer.Request.Method != http.MethodGet && answer.StatusCode/100 == 2 && f.lose.Swap(false) {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			if before := f.before.Swap(nil); before != nil {
				(*before)()
			}
		}
		forward.ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	return server.URL
}

func do[T any](f *forge, method, path, body string, args ...any) T {
	f.t.Helper()
	return gitea.Do[T](f.Server, gitea.Admin, method, path, fmt.Sprintf(body, args...))
}

type commit struct{ SHA, Message string }

func (f *forge) add(branch, path, text string) string {
	return do[struct{ Commit commit }](f, "POST", repo+"/contents/"+path, `{"branch":%q,"content":%q}`, branch, base64.StdEncoding.EncodeToString([]byte(text))).Commit.SHA
}

func (f *forge) branch(name string) {
	do[struct{}](f, "POST", repo+"/branches", `{"new_branch_name":%q}`, name)
}

type pull struct {
	Number            int
	Merged, Mergeable bool
	Head              commit
}

func (f *forge) pull(number int) pull {
	return do[pull](f, "GET", fmt.Sprint(repo, "/pulls/", number), "")
}

// awaitMergeable waits out the check that follows a push, during which Gitea refuses merges. It has begun once the push is in the timeline.
func (f *forge) awaitMergeable(number int, sha string) {
	rig.Eventually(f.t, "Gitea has checked the pull request", func() bool {
		timeline := do[json.RawMessage](f, "GET", fmt.Sprint(repo, "/issues/", number, "/timeline"), "")
		return bytes.Contains(timeline, []byte(sha)) && f.pull(number).Mergeable
	})
}

// follow runs the commands of the recipe's README, and starts a gateway on what they leave.
func follow(t *testing.T) (node *rig.Node, run func(token string, args ...string) string) {
	program, err := rig.Binary()
	rig.Must(t, err)
	readme, err := os.ReadFile(checkout + "/examples/gitea/README.md")
	rig.Must(t, err)
	_, script, _ := strings.Cut(string(readme), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	home, shell := t.TempDir(), exec.CommandContext(t.Context(), "bash", "-ec", script)
	shell.Dir, shell.Env = checkout, append(os.Environ(), "HOME="+home, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	rig.Contains(t, rig.Output(t, shell), "Set GITEA_URL and GITEA_AUTHORIZATION", "is valid: 1 issuer, 1 backend, 6 tools (3 gated)")

	cfg, err := config.Load(filepath.Join(home, "gate", "nodgate.yaml"))
	rig.Must(t, err)
	cfg.Listen = "127.0.0.1:0"
	for name, tool := range cfg.Tools {
		tool.Wait = 0 // One goroutine plays both the agent and the approver.
		cfg.Tools[name] = tool
	}
	g, err := gateway.Start(t.Context(), cfg, gateway.Options{Log: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	t.Cleanup(func() { _ = g.Shutdown(context.Background()) })
	<-g.Ready()
	return rig.Prepare(t, "").At(g.URL()), func(token string, args ...string) string {
		var out bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = cfg.Dir(), &out, io.Discard, []string{"HOME=" + home, "NODGATE_URL=" + g.URL(), "NODGATE_TOKEN=" + token}
		rig.Must(t, cmd.Run())
		return strings.TrimSpace(out.String())
	}
}

func TestRecipe(t *testing.T) {
	f := &forge{Server: gitea.Start(t), t: t}
	t.Setenv("GITEA_URL", f.proxy())
	t.Setenv("GITEA_AUTHORIZATION", "token "+do[struct{ SHA1 string }](f, "POST", "/users/root/tokens", `{"name":"gate","scopes":["write:repository","read:issue"]}`).SHA1)
	node, run := follow(t)
	agent := node.Connect(run("", "token", "requester", "--roles", "Gitea.Read,Gitea.Write"))
	approver := node.User(run("", "token", "approver", "--approver", "--roles", "Gitea.Approve"))
	in := func(more string) string { return `{"owner":"root","repo":"site",` + more + `}` }

	do[struct{}](f, "POST", "/user/repos", `{"name":"site","auto_init":true,"default_branch":"main"}`)
	label := do[struct{ ID int }](f, "POST", repo+"/labels", `{"name":"ready","color":"#00ff00"}`).ID
	f.branch("fix/typo")
	f.branch("draft")
	first := f.add("fix/typo", "a.txt", "a\n")
	f.add("draft", "deploy/app.yaml", "name: app\nreplicas: 3\n")
	do[pull](f, "POST", repo+"/pulls", `{"title":"Fix a typo","head":"fix/typo","base":"main","labels":[%d]}`, label)
	do[pull](f, "POST", repo+"/pulls", `{"title":"Not ready","head":"draft","base":"main"}`)

	t.Log("A label filters the list.")
	listed := func(arguments string) []pull {
		var answer struct{ Result []pull }
		rig.Must(t, json.Unmarshal([]byte(agent.Call("repo_list_pull_requests", in(arguments)).Text), &answer))
		return answer.Result
	}
	rig.Equal(t, len(listed(`"state":"open"`)), 2)
	if got := listed(fmt.Sprintf(`"labels":[%d]`, label)); len(got) != 1 || got[0].Number != 1 {
		t.Fatalf("the label gives %+v", got)
	}

	t.Log("A push while the approver reads stops the merge.")
	merge := in(`"index":1,"method":"merge"`)
	f.awaitMergeable(1, first)
	asked := agent.Ask("merge_pull_request", merge)
	rig.Contains(t, run(approver.Token, "show", string(asked.ID)), "Fix a typo", first)
	f.awaitMergeable(1, f.add("fix/typo", "b.txt", "b\n"))
	approver.Approve(asked)
	agent.Await(asked.ID).Want(intent.Refused, "changed")

	t.Log("So does one after the last look, since Gitea is told the SHA.")
	pushed := make(chan string, 1)
	f.before.Store(new(func() {
		sha := f.add("fix/typo", "c.txt", "c\n")
		f.awaitMergeable(1, sha)
		pushed <- sha
	}))
	asked = agent.Ask("merge_pull_request", merge)
	approver.Approve(asked)
	agent.Await(asked.ID).Want(intent.Failed, "has changed")
	rig.Equal(t, f.pull(1).Merged, false)

	t.Log("What was approved is merged, and a look-up makes up for the lost answer.")
	settled := func(id intent.ID) {
		t.Helper()
		rig.Eventually(t, "the look-up settles the call", func() bool { return approver.Intent(id).Status == intent.Succeeded })
		rig.Contains(t, approver.Intent(id).Outcome.Message, "when it was asked later")
	}
	f.lose.Store(true)
	asked = agent.Ask("merge_pull_request", merge)
	approver.Approve(asked)
	settled(asked.ID)
	rig.Equal(t, f.pull(1), pull{Number: 1, Merged: true, Mergeable: f.pull(1).Mergeable, Head: commit{SHA: <-pushed}})

	t.Log("The approver of an edit reads text and a diff.")
	asked = agent.Ask("edit_file", in(`"branch":"draft","path":"deploy/app.yaml","text":"name: app\nreplicas: 0\n","message":"Scale down"`))
	rig.Contains(t, run(approver.Token, "show", string(asked.ID)), "│ name: app\n", "│ replicas: 0\n", `"-replicas: 3"`, `"+replicas: 0"`)
	approver.Approve(asked)
	agent.Await(asked.ID).Want(intent.Succeeded)
	rig.Equal(t, string(do[struct{ Content []byte }](f, "GET", repo+"/contents/deploy/app.yaml?ref=draft", "").Content), "name: app\nreplicas: 0\n")
	rig.Contains(t, do[struct{ Commit commit }](f, "GET", repo+"/branches/draft", "").Commit.Message, "Scale down", "Approved-by: approver")

	t.Log("A delete whose answer is lost is settled by a 404.")
	f.lose.Store(true)
	asked = agent.Ask("repo_delete_branch", in(`"branch":"fix/typo"`))
	rig.Contains(t, run(approver.Token, "show", string(asked.ID)), f.pull(1).Head.SHA, "protected")
	approver.Approve(asked)
	settled(asked.ID)
	rig.Equal(t, len(do[[]struct{}](f, "GET", repo+"/branches", "")), 2)
}
