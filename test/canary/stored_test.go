//go:build unix

package canary_test

import (
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/test/rig"
)

// filesIn returns the bytes of every file below some directories.
func filesIn(dirs ...string) string {
	var all strings.Builder
	for _, dir := range dirs {
		// What NATS has just removed holds nothing, and a control shows that the rest was read.
		_ = filepath.WalkDir(dir+"/", func(path string, file fs.DirEntry, err error) error {
			if err == nil && file.Type().IsRegular() {
				data, _ := os.ReadFile(path)
				fmt.Fprintf(&all, "\n%s\n%s", path, unpacked(data))
			}
			return nil
		})
	}
	return all.String()
}

// wantSealed fails if a place has any canary or secret, or lacks its control. A subject is not sealed, and here some are addresses.
func (d *driver) wantSealed(place, text string, controls ...string) {
	d.T.Helper()
	sought := slices.DeleteFunc(slices.Concat(canaries, d.secrets), func(canary string) bool { return canary == email })
	found := sightings(text, append(sought, controls...))
	for _, control := range controls {
		if found[control] == "" {
			d.T.Errorf("the control %s is not in %s", control, place)
		}
		delete(found, control)
	}
	for canary, around := range found {
		d.T.Errorf("%s is in %s: %q", canary, place, around)
	}
}

func TestNoCanaryIsInTheEmbeddedStoreItsStagingOrABackup(t *testing.T) {
	yaml, chat := configure(t)
	r, temporary := prepare(t, yaml), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	r.Node = r.Start()
	d, data := newDriver(r, chat), filepath.Join(r.Dir, "data")
	if _, err := os.Stat("/dev/shm"); err == nil {
		d.wantSealed("/dev/shm", d.staged(filepath.Join(data, "jetstream", "$G", "streams", "INTENTS", "batches")), staged)
	}
	d.everyPath()

	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	path := filepath.Join(t.TempDir(), "nodgate.backup")
	_, err = maintenance.Backup(t.Context(), cfg, path, slog.New(slog.DiscardHandler))
	rig.Must(t, err)
	d.wantSealed("data_dir and the temporary files", filesIn(data, temporary), allowed)
	r.Stop()
	d.wantSealed("the same after a stop", filesIn(data, temporary), allowed)

	sealed := filesIn(filepath.Dir(path))
	d.wantSealed("a backup", sealed, "nodgate backup 2")
	rig.Equal(t, len(sightings(sealed, []string{allowed, email})), 0)
	file, err := backup.Open(t.Context(), path, state.KeysDir(cfg))
	rig.Must(t, err)
	defer file.Close()
	var contents strings.Builder
	rig.Must(t, file.Each(func(_ backup.Snapshot, snapshot io.Reader) error {
		packed, err := io.ReadAll(snapshot)
		contents.WriteString(unpacked(packed))
		return err
	}))
	d.wantSealed("a backup's contents", contents.String(), allowed)
}

// staged shows that a request was among what was read.
const staged = `"type":"requested"`

// staged makes calls side by side, and reads the files of their batches in the moment for which those exist.
func (d *driver) staged(link string) string {
	var seen strings.Builder
	for round := 0; round < 50 && !strings.Contains(seen.String(), staged); round++ {
		var calls sync.WaitGroup
		var asked [24]rig.Result
		for i := range asked {
			arguments := d.args("ok")
			calls.Go(func() { asked[i], _ = d.agent.Try(d.T.Context(), "brief", arguments, nil) })
		}
		done := make(chan struct{})
		go func() { calls.Wait(); close(done) }()
		for last := ""; done != nil; {
			select {
			case <-done:
				done = nil
			default:
			}
			if dir, _ := os.Readlink(link); strings.HasPrefix(dir, "/dev/shm/") {
				if now := filesIn(dir); now != last {
					last = now
					seen.WriteString(now)
				}
			}
		}
	}
	return seen.String()
}

func TestNoCanaryCrossesTheConnectionOrIsInAnExternalServer(t *testing.T) {
	t.Parallel()
	yaml, chat := configure(t)
	r := prepare(t, yaml)
	wire := tap(t, r.StartNATS().Addr().String())
	r.NATSURL = "nats://" + wire.address
	r.Node = r.Start()
	d := newDriver(r, chat)
	d.everyPath()
	r.Stop()
	d.wantSealed("the server's files", filesIn(filepath.Join(r.Dir, "nats")), allowed)
	d.wantSealed("the connections", wire.String(), allowed,
		"PUB nodgate.relay.call", "PUB nodgate.relay.preview", "PUB nodgate.relay.progress", "PUB nodgate.relay.disclose")
}

// A wiretap passes connections on, and keeps each direction of each.
type wiretap struct {
	address string
	mu      sync.Mutex
	flows   []*rig.Buffer
}

func tap(t *testing.T, target string) *wiretap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w := &wiretap{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go w.pass(client, server)
			go w.pass(server, client)
		}
	}()
	return w
}

func (w *wiretap) pass(to, from net.Conn) {
	flow := &rig.Buffer{}
	w.mu.Lock()
	w.flows = append(w.flows, flow)
	w.mu.Unlock()
	_, _ = io.Copy(to, io.TeeReader(from, flow))
	_ = to.Close()
}

func (w *wiretap) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var all strings.Builder
	for _, flow := range w.flows {
		all.WriteString(unpacked([]byte(flow.String())))
	}
	return all.String()
}
