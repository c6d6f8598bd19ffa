//go:build unix

package faults_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/rig"
)

func streamDir(r *rig.Rig, stream string) string {
	return filepath.Join(r.Dir, "data", "jetstream", "$G", "streams", stream)
}

// rewrite changes one block of a stream.
func rewrite(block string, change func([]byte) []byte) func(dir string) error {
	return func(dir string) error {
		path := filepath.Join(dir, "msgs", block)
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, change(data), 0o600)
	}
}

func flipMiddle(b []byte) []byte { b[len(b)/2] ^= 1; return b }

// lastRecord finds where a block's last record begins, which is 22 bytes before its subject.
func lastRecord(b []byte) int {
	headers := bytes.LastIndex(b, []byte("NATS/1.0"))
	return max(bytes.LastIndex(b[:headers], []byte("$KV.")), bytes.LastIndex(b[:headers], []byte("nodgate."))) - 22
}

func dropIndex(dir string) error { return os.RemoveAll(filepath.Join(dir, "msgs", "index.db")) }

// The store is that of a gateway which died with a call under way, just after another was denied.
// To lose its last records is to make the first look unsent, and the second still open.
func TestDamagedStoreIsRefusedOrHarmless(t *testing.T) {
	t.Parallel()
	source := rig.Prepare(t, strings.NewReplacer("timeout: 2s", "timeout: 1m", "decide_within: 30s", "decide_within: 1h").Replace(bank))
	first := source.Spawn()
	agent := first.Agent("requester", "Ask")
	agent.Await(agent.Call("tip", `{"ref":"done"}`).ID).Want(intent.Succeeded)
	first.Stop() // This leaves an index, which the crash below makes stale.
	second := source.Spawn()
	source.Backend.Handle(hangs.answer, well.answer)
	agent = second.Agent("requester", "Ask")
	running := agent.Call("tip", `{"ref":"under-way"}`).ID
	source.Backend.AwaitEffects(2)
	// Nothing else is being written by the time of the crash, so the last records are acknowledged ones.
	second.Audit()
	denied := agent.Ask("pay", `{"ref":"denied"}`)
	rig.As[api.Intent](second.Person("approver", "Approve").Decide(denied, intent.Deny, ""))
	second.Kill()

	copyOf := func(t *testing.T) *rig.Rig {
		r := rig.Prepare(t, source.YAML)
		r.Provider, r.Backend = source.Provider, source.Backend
		rig.Must(t, os.Mkdir(filepath.Join(r.Dir, "data"), 0o700))
		for _, part := range []string{"keys", "jetstream"} {
			output, err := exec.Command("cp", "-Rp", filepath.Join(source.Dir, "data", part), filepath.Join(r.Dir, "data")).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		}
		return r
	}
	streams := []string{"INTENTS", "KV_DECISIONS", "LEDGER"}
	for name, harm := range map[string]func(dir string) error{
		"a flipped bit":                    rewrite("1.blk", flipMiddle),
		"a flipped bit and no index":       func(dir string) error { return errors.Join(rewrite("1.blk", flipMiddle)(dir), dropIndex(dir)) },
		"a flipped bit in the last record": rewrite("1.blk", func(b []byte) []byte { b[len(b)-12] ^= 1; return b }),
		"a block cut within a record":      rewrite("1.blk", func(b []byte) []byte { return b[:len(b)-20] }),
		"a block cut between records":      rewrite("1.blk", func(b []byte) []byte { return b[:lastRecord(b)] }),
		"a deleted block":                  func(dir string) error { return os.Remove(filepath.Join(dir, "msgs", "1.blk")) },
		"a deleted directory":              os.RemoveAll,
		"a damaged definition":             func(dir string) error { return os.WriteFile(filepath.Join(dir, "meta.inf"), []byte("{"), 0o600) },
	} {
		for _, stream := range streams {
			t.Run(name+" in "+stream, func(t *testing.T) {
				r := copyOf(t)
				rig.Must(t, harm(streamDir(r, stream)))
				for range 2 { // The first refusal must not tidy away the reason for it.
					if _, err := r.TryStart(); !errors.Is(err, log.ErrDamaged) || !strings.Contains(err.Error(), stream) {
						t.Fatalf("the start gave %v", err)
					}
				}
			})
		}
	}
	t.Run("torn last writes and no indexes", func(t *testing.T) {
		r := copyOf(t)
		for _, stream := range streams {
			rig.Must(t, rewrite("1.blk", func(b []byte) []byte { return append(b, b[lastRecord(b):len(b)-20]...) })(streamDir(r, stream)))
			rig.Must(t, dropIndex(streamDir(r, stream)))
		}
		r.Node = r.Start()
		r.Restart()
		agent := r.Agent("requester", "Ask")
		agent.Await(running).Want(intent.Unknown)
		agent.Await(denied.ID).Want(intent.Denied)
	})
	source.Backend.WantEffects(2)
}

// A start reads only the newest blocks itself. The server reads the rest when it has no index.
func TestLossInAnOldBlockIsRefused(t *testing.T) {
	t.Parallel()
	r, quiet := rig.Prepare(t, bank), slog.New(slog.DiscardHandler)
	r.Start().Stop()
	conn, err := store.Embed(filepath.Join(r.Dir, "data"), quiet)
	rig.Must(t, err)
	for range 240 {
		_, err = conn.Request("nodgate.notes.filler", []byte("{}"+strings.Repeat(" ", 128<<10)), rig.Patience)
		rig.Must(t, err)
	}
	conn.Close()
	r.Start().Stop()
	rig.Must(t, errors.Join(rewrite("2.blk", flipMiddle)(streamDir(r, "INTENTS")), dropIndex(streamDir(r, "INTENTS"))))
	for range 2 {
		if _, err := r.TryStart(); !errors.Is(err, log.ErrDamaged) {
			t.Fatalf("the start gave %v", err)
		}
	}
}

// Expiry can empty a stream, and that is no loss.
func TestAnEmptiedStreamStarts(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	agent := r.Agent("requester", "Ask")
	agent.Await(agent.Call("tip", `{"ref":"a"}`).ID).Want(intent.Succeeded)
	r.Stop()
	conn, err := store.Embed(filepath.Join(r.Dir, "data"), slog.New(slog.DiscardHandler))
	rig.Must(t, err)
	js, err := jetstream.New(conn.Conn)
	rig.Must(t, err)
	ledger, err := js.Stream(t.Context(), "LEDGER")
	rig.Must(t, err)
	rig.Must(t, ledger.Purge(t.Context()))
	conn.Close()
	r.Start()
}

func TestExternalServerThatLostAStreamIsRefused(t *testing.T) {
	t.Parallel()
	for _, streams := range [][]string{{"INTENTS"}, {"KV_DECISIONS"}, {"LEDGER"}, {"INTENTS", "KV_META"}} {
		r := rig.Prepare(t, bank)
		r.StartNATS()
		r.Node = r.Start()
		agent := r.Agent("requester", "Ask")
		agent.Await(agent.Call("tip", `{"ref":"a"}`).ID).Want(intent.Succeeded)
		r.Stop()
		nc, err := nats.Connect(r.NATSURL)
		rig.Must(t, err)
		t.Cleanup(nc.Close)
		js, err := jetstream.New(nc)
		rig.Must(t, err)
		for _, stream := range streams {
			rig.Must(t, js.DeleteStream(t.Context(), stream))
		}
		if _, err := r.TryStart(); !errors.Is(err, log.ErrDamaged) || !strings.Contains(err.Error(), streams[0]) {
			t.Errorf("without %v, the start gave %v", streams, err)
		}
	}
}
