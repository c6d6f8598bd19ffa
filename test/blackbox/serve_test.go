package blackbox_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestRestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	agent := requester(r)
	unread, kept := agent.Ask("pay", `{"n":1}`), agent.Ask("pay", `{"n":2}`)
	changed, raised := agent.Ask("own", `{}`), agent.Ask("pair", `{}`)
	agent.Call("auto", `{}`).Want(intent.Succeeded)
	rig.As[api.Intent](approver(r).Decide(unread, intent.Deny, ""))
	approver(r).Approve(raised)

	_, err := r.TryStart()
	rig.Contains(t, fmt.Sprint(err), filepath.Join(r.Dir, "data"))
	for _, key := range []string{"call.key", "decision.key"} {
		info, err := os.Stat(filepath.Join(r.Dir, "data", "keys", key))
		rig.Must(t, err)
		rig.Equal(t, info.Mode().Perm(), 0o600)
	}

	r.YAML = strings.NewReplacer("own: {", "own: {request: POST /elsewhere, ", "quorum: 2", "quorum: 3").Replace(r.YAML)
	r.Restart()
	agent, person := requester(r), r.Person("second", "Approve")
	rig.Equal(t, agent.Call("pay", `{"n":1}`).Want(intent.Denied).ID, unread.ID)
	agent.CallWith("auto", `{}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Pending)
	for _, asked := range []api.Handle{kept, changed, raised} {
		person.Approve(asked)
	}
	agent.Await(kept.ID).Want(intent.Succeeded)
	agent.Await(changed.ID).Want(intent.Refused, "definition has changed")
	agent.Await(raised.ID).Want(intent.Refused, "current policy")
	r.Backend.WantEffects(2)
}

func TestShutdownFinishesCallsInFlight(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	release := make(chan struct{})
	r.Backend.Handle(rig.After(release, rig.Reply(200, `{}`)))
	running, held := inBackground(t, requester(r), "auto", `{}`), inBackground(t, requester(r), "held", `{}`)
	r.Backend.AwaitEffects(1)
	audited(t, r, intent.Pending)

	stopped := make(chan error)
	go func() { stopped <- r.Gateway.Shutdown(t.Context()) }()
	for r.User("").Do(http.MethodGet, "/readyz", nil).Status == http.StatusOK {
		runtime.Gosched()
	}
	close(release)
	running().Want(intent.Succeeded)
	held().Want(intent.Pending, api.ToolAwait)
	rig.Must(t, <-stopped)
}

func TestServicesApart(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools+"  hasty: {<<: *pay, approval: {roles: [Approve], run_within: 100ms}}\n")
	_, err := r.TryStart(gateway.MCP)
	rig.Contains(t, fmt.Sprint(err), "nats.url")

	r.StartNATS()
	agent, person := r.Start(gateway.MCP).Agent("requester", "Ask"), r.Start(gateway.Approver).Person("approver", "Approve")
	r.Node = r.Start(gateway.Audit)
	agent.Call("read", `{}`).WantText("No executor")
	stale, fresh := agent.Ask("hasty", `{}`), agent.Ask("pay", `{}`)
	person.Approve(stale)
	person.Approve(fresh)
	rig.Equal(t, audited(t, r, intent.Expired).Intent, stale.ID)

	r.Start(gateway.Executor)
	agent.Await(fresh.ID).Want(intent.Succeeded)
	agent.Call("read", `{}`).WantText(`{"ok":true}`)
	r.Backend.WantEffects(1)

	// A process with no keys, and one with another deployment's.
	for _, r.Dir = range []string{t.TempDir(), rig.New(t, tools).Dir} {
		for _, service := range []gateway.Service{gateway.MCP, gateway.Approver, gateway.Executor} {
			_, err := r.TryStart(service)
			rig.Contains(t, fmt.Sprint(err), "the decision key that this store uses")
		}
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, "tls: {cert: cert.pem, key: key.pem}\n"+tools)
	// httptest has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	rig.Must(t, err)
	for file, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		rig.Must(t, os.WriteFile(filepath.Join(r.Dir, file), pem.EncodeToMemory(block), 0o600))
	}
	url := r.Start().URL
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/readyz", nil)
	rig.Must(t, err)
	response, err := donor.Client().Do(request)
	rig.Must(t, err)
	rig.Must(t, response.Body.Close())
	rig.Equal(t, response.StatusCode, http.StatusOK)
	rig.Equal(t, r.At(strings.Replace(url, "https", "http", 1)).User("").Do(http.MethodGet, "/readyz", nil).Status == http.StatusOK, false)
}
