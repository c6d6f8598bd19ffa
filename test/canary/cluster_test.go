//go:build unix

package canary_test

import (
	"crypto/ed25519"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestNoCanaryIsInAClustersFilesOrOpensForTheAuditService(t *testing.T) {
	t.Parallel()
	yaml, chat := configure(t)
	c, routes := cluster.New(t, yaml), http.NewServeMux()
	front := httptest.NewServer(routes)
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	var members []*cluster.Member
	for service, path := range map[gateway.Service]string{gateway.MCP: "/mcp", gateway.Audit: "/v1/audit/", gateway.Approver: "/", gateway.Executor: "/unused"} {
		m := c.Define(service, "NODGATE_PUBLIC_URL="+front.URL)
		routes.Handle(path, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.Address}))
		members = append(members, m)
	}
	cluster.Start(members...)
	c.Node = c.At(front.URL)
	d := newDriver(c.Rig, chat)
	d.everyPath()

	for _, server := range c.NATS {
		raftLogs, err := filepath.Glob(filepath.Join(server.Dir, "jetstream", "*", "_js_"))
		rig.Must(t, err)
		d.wantSealed("the Raft logs of "+server.Name, filesIn(raftLogs...), allowed)
		d.wantSealed("the files of "+server.Name, filesIn(server.Dir), allowed)
	}
	d.wantSealed("the audit service's files", filesIn(filepath.Join(c.Home(gateway.Audit), "keys")), "audit.1.key")
	d.wantNothingOpens(c)
}

// wantNothingOpens has the files and the NATS rights of the audit service, which has just given receipts and evidence.
func (d *driver) wantNothingOpens(c *cluster.Cluster) {
	t, ctx := d.T, d.T.Context()
	home, conn := &config.Config{DataDir: c.Home(gateway.Audit)}, c.Dial(gateway.Audit)
	files, err := os.ReadDir(filepath.Join(home.DataDir, "keys"))
	rig.Must(t, err)
	for _, file := range files {
		if name := file.Name(); strings.HasSuffix(name, ".key") && name != "audit.1.key" {
			t.Errorf("the audit service has %s", name)
		}
	}
	options := state.Options{Needs: keys.Needs{Data: true}, Creation: state.Never, Logger: slog.New(slog.DiscardHandler)}
	if _, err := state.Open(ctx, home, conn, options); err == nil || !strings.Contains(err.Error(), "data key") {
		t.Errorf("opening the keychain gave %v", err)
	}
	options.Needs = keys.Needs{}
	s, err := state.Open(ctx, home, conn, options)
	rig.Must(t, err)

	var request intents.Record
	for stored, err := range log.All(ctx, s.Intents.Log, intents.Filter, 1) {
		rig.Must(t, err)
		record, err := s.Intents.Open(ctx, s.Intents.Parse(stored))
		rig.Must(t, err)
		event, err := log.Encode(record.Event)
		rig.Must(t, err)
		if d.wantSealed("an event", string(event), string(record.Event.About.Intent)); record.Event.Request != nil && record.Event.About.Intent == d.proved {
			request = record
		}
	}
	approver := relay.ToApprover(conn.Conn, func() ed25519.PublicKey { return s.Directives.Keys().Decision() })
	ask := func(token string) string {
		found, err := relay.Disclose.Ask(ctx, approver, relay.Inquiry{Token: token, Intent: d.proved, Tool: "write", Opening: request.Opening, Evidence: true})
		rig.Must(t, err)
		text, err := log.Encode(found)
		rig.Must(t, err)
		return string(text)
	}
	auditor := d.Person("auditor", intent.RoleAudit).Token
	rig.Contains(t, ask(auditor), argument)
	for _, token := range []string{"", auditor + "x", d.agent.Token, d.Person("staff", "Approve").Token} {
		d.wantSealed("a disclosure without an auditor's token", ask(token), `"refusal"`)
	}
}
