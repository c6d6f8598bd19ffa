//go:build unix

// Package cluster runs the files in deploy/ as OS processes on loopback: three
// NATS servers with TLS and an account for each service, and any number of nodgates.
//
// A package that uses it calls rig.RemoveBinary at the end of TestMain.
package cluster

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/rig"
)

// Provisioner is the NATS user with every right to the streams.
const Provisioner gateway.Service = "provision"

// Operator is that user with every key.
const Operator gateway.Service = "operator"

var builtNATS = rig.Program("nats-server", "github.com/nats-io/nats-server/v2")

// NATSServer returns the program that NODGATE_TEST_NATS names, or else builds the version that nodgate embeds.
func NATSServer() (string, error) {
	if path := os.Getenv("NODGATE_TEST_NATS"); path != "" {
		return path, nil
	}
	return builtNATS()
}

// A Cluster is one deployment. Its rig has the provider and the backend, and no node of its own.
type Cluster struct {
	*rig.Rig
	NATS []*Member
	// Binary is the nodgate that new members run.
	Binary string

	mu      sync.Mutex
	members []*Member
}

// Deploy returns the path of a shipped file.
func Deploy(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "..", "..", "..", "deploy", name)
}

// New returns a provisioned cluster on which no service runs yet. yaml is as for rig.New.
// The test fails if NATS reports that a service overstepped its permissions.
func New(t testing.TB, yaml string) *Cluster {
	t.Helper()
	c := Prepare(t, yaml)
	c.Provision()
	return c
}

// Provision starts the NATS servers, and makes the streams.
func (c *Cluster) Provision() {
	c.T.Helper()
	Start(c.NATS...)
	if output, err := c.Command(Provisioner, "provision").CombinedOutput(); err != nil {
		c.T.Fatalf("nodgate provision: %v\n%s", err, output)
	}
}

// Prepare generates the credentials and lays out the files, and starts nothing.
func Prepare(t testing.TB, yaml string) *Cluster {
	t.Helper()
	c := &Cluster{Rig: rig.Prepare(t, yaml)}
	t.Cleanup(c.report)
	server, err := NATSServer()
	rig.Must(t, err)
	c.Binary, err = rig.Binary()
	rig.Must(t, err)
	secrets := filepath.Join(c.Dir, "secrets")
	if output, err := exec.Command(c.Binary, "credentials", secrets).CombinedOutput(); err != nil {
		t.Fatalf("nodgate credentials: %v\n%s", err, output)
	}

	home := filepath.Join(c.Dir, "nats")
	rig.Must(t, os.CopyFS(home, os.DirFS(Deploy("nats"))))
	rig.Must(t, os.Rename(filepath.Join(secrets, "nats"), filepath.Join(home, "secrets")))
	peers := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for i, peer := range peers {
		m, monitor := c.member(fmt.Sprintf("nats-%d", i)), freeAddress(t)
		m.Dir, m.ready, m.peer = filepath.Join(c.Dir, m.Name), "http://"+monitor+"/healthz", peer
		m.Binary = server
		m.command = func() *exec.Cmd {
			return command(home, []string{m.Binary, "-c", "nats.conf"},
				"NATS_NAME="+m.Name, "NATS_CLIENTS="+m.Address, "NATS_PEERS="+peer, "NATS_MONITOR="+monitor, "NATS_STORE="+m.Dir,
				`NATS_ROUTES=["nats://`+strings.Join(peers, `", "nats://`)+`"]`)
		}
		c.NATS = append(c.NATS, m)
	}

	// The shipped configuration down to its sample issuer, and the rig's from its own.
	shipped, _, _ := strings.Cut(c.read(Deploy("nodgate.yaml")), "\nissuers:")
	_, own, _ := strings.Cut(c.read(c.ConfigFile()), "\nissuers:")
	for _, user := range append(slices.Clone(gateway.Services), Provisioner, Operator) {
		rig.Must(t, os.Mkdir(c.Home(user), 0o700))
		rig.Must(t, os.Rename(filepath.Join(secrets, string(user)), filepath.Join(c.Home(user), "keys")))
		rig.Must(t, os.Symlink(filepath.Join(c.Home(user), "keys"), filepath.Join(secrets, string(user))))
		rig.Must(t, os.WriteFile(filepath.Join(c.Home(user), "nodgate.yaml"), []byte(shipped+"\nissuers:"+own), 0o600))
	}
	return c
}

func (c *Cluster) read(path string) string {
	data, err := os.ReadFile(path)
	rig.Must(c.T, err)
	return string(data)
}

// Home is the directory with a service's nodgate.yaml and keys.
func (c *Cluster) Home(service gateway.Service) string { return filepath.Join(c.Dir, string(service)) }

func command(dir string, args []string, env ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

func natsURL(addresses []string) string { return "tls://" + strings.Join(addresses, ",tls://") }

func (c *Cluster) addresses() (addresses []string) {
	for _, server := range c.NATS {
		addresses = append(addresses, server.Address)
	}
	return addresses
}

// Command returns a nodgate command that has one service's files, and no other's.
func (c *Cluster) Command(service gateway.Service, args ...string) *exec.Cmd {
	return c.commandOf(c.Binary, service, args...)
}

func (c *Cluster) commandOf(binary string, service gateway.Service, args ...string) *exec.Cmd {
	return command(c.Home(service), append([]string{binary}, args...), "NODGATE_NATS="+natsURL(c.addresses()),
		"NODGATE_LISTEN=127.0.0.1:0", "NODGATE_METRICS=127.0.0.1:0", "NODGATE_PUBLIC_URL=https://gate.example.com")
}

// Rotation returns the command with which an operator replaces every key.
func (c *Cluster) Rotation() *exec.Cmd {
	return c.Command(Operator, "keys", "rotate", "all", "--secrets", filepath.Join(c.Dir, "secrets"), "--wait", rig.Patience.String())
}

// RotateKeys runs that.
func (c *Cluster) RotateKeys() error {
	output, err := c.Rotation().CombinedOutput()
	if err != nil {
		return fmt.Errorf("nodgate keys rotate: %w\n%s", err, output)
	}
	return nil
}

// Define returns a process of a service that has not been started. env is NAME=value.
func (c *Cluster) Define(service gateway.Service, env ...string) *Member {
	m, metrics := c.member(string(service)), freeAddress(c.T)
	m.Service, m.Dir, m.Node = service, c.Home(service), c.At("http://"+m.Address)
	m.Name, m.ready, m.MetricsURL = m.Name+"@"+m.Address, m.URL+"/readyz", "http://"+metrics+"/metrics"
	m.Binary = c.Binary
	m.command = func() *exec.Cmd {
		cmd := c.commandOf(m.Binary, service, "serve", "--services", string(service))
		cmd.Env = slices.Concat(cmd.Env, []string{"NODGATE_LISTEN=" + m.Address, "NODGATE_METRICS=" + metrics}, env)
		return cmd
	}
	return m
}

// DefineProxied is Define for a process that reaches NATS only through a proxy.
func (c *Cluster) DefineProxied(service gateway.Service, env ...string) (*Member, *Proxy) {
	proxy := NewProxy(c.T, c.addresses()...)
	return c.Define(service, append(slices.Clone(env), "NODGATE_NATS="+natsURL(proxy.Addresses))...), proxy
}

// Add starts one process for each service named, and returns them when all are ready.
func (c *Cluster) Add(services ...gateway.Service) (members []*Member) {
	c.T.Helper()
	for _, service := range services {
		members = append(members, c.Define(service))
	}
	Start(members...)
	return members
}

// Dial connects to NATS with a service's real credentials.
func (c *Cluster) Dial(service gateway.Service) *store.Conn {
	c.T.Helper()
	keys := filepath.Join(c.Home(service), "keys")
	cfg := store.Settings{URL: natsURL(c.addresses()), NKey: filepath.Join(keys, "nats.nk"), CA: filepath.Join(keys, "nats-ca.pem"), Replicas: len(c.NATS)}
	if service != Provisioner {
		cfg.APIPrefix = "STORE.API"
	}
	conn, err := store.Dial(cfg, slog.New(slog.DiscardHandler))
	rig.Must(c.T, err)
	c.T.Cleanup(conn.Close)
	return conn
}

// JetStream has every right to the streams, such as to see their leaders or make one step down.
func (c *Cluster) JetStream() jetstream.JetStream {
	c.T.Helper()
	js, err := jetstream.New(c.Dial(Provisioner).Conn)
	rig.Must(c.T, err)
	return js
}

func (c *Cluster) member(name string) *Member {
	m := &Member{Name: name, Address: freeAddress(c.T), rig: c.Rig}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	return m
}

func (c *Cluster) report() {
	for _, m := range c.members {
		if m.Service != "" && strings.Contains(strings.ToLower(m.Logs()), "permissions violation") {
			c.T.Errorf("%s needs a grant that deploy/accounts.go lacks", m.Name)
		}
	}
	for _, m := range c.members {
		if logs := m.Logs(); c.T.Failed() {
			c.T.Logf("%s:\n%s", m.Name, logs[max(len(logs)-4<<10, 0):])
		}
	}
}
