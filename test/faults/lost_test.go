//go:build unix

package faults_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/rig"
)

const invoices = `
  invoice:
    backend: once
    request: POST /{ref}
    input: *ref
    roles: [Ask]
    unique: {key: args.ref, for: 24h}
    approval: {roles: [Approve], rules: [{when: "true", quorum: 0}]}
`

// withStore lends a connection to the store of a rig whose embedded gateway, if it has one, is stopped.
func withStore(r *rig.Rig, use func(*store.Conn)) {
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(r.T, err)
	conn, err := state.Connect(cfg, slog.New(slog.DiscardHandler))
	rig.Must(r.T, err)
	defer conn.Close()
	use(conn)
}

func deleteStreams(r *rig.Rig, names ...string) {
	withStore(r, func(conn *store.Conn) {
		for _, stream := range conn.Streams() {
			if len(names) == 0 || slices.Contains(names, stream.Name) {
				rig.Must(r.T, conn.JetStream.DeleteStream(r.T.Context(), stream.Name))
			}
		}
	})
}

func remove(r *rig.Rig, pattern string) {
	paths, err := filepath.Glob(filepath.Join(r.Dir, "data", pattern))
	if err != nil || len(paths) == 0 {
		r.T.Fatalf("there is no %s: %v", pattern, err)
	}
	for _, path := range paths {
		rig.Must(r.T, os.RemoveAll(path))
	}
}

func succeeds(r *rig.Rig, args ...string) {
	r.T.Helper()
	if said, code := nodgate(r, args...); code != 0 {
		r.T.Fatalf("nodgate %v ended with %d: %s", args, code, said)
	}
}

func TestALostStoreIsRefusedAndBothWaysOnWork(t *testing.T) {
	t.Parallel()
	clearAway := func(r *rig.Rig) { remove(r, "jetstream") }
	for _, loss := range []struct {
		name     string
		external bool
		// lose has to be followed by clearAway, unless that is nil.
		lose, clearAway func(*rig.Rig)
	}{
		{name: "the store", lose: clearAway},
		{name: "all but the keys", lose: func(r *rig.Rig) { clearAway(r); remove(r, "keys-in-use.json") }},
		{name: "the store and the decision key", lose: func(r *rig.Rig) { clearAway(r); remove(r, "keys/decision*") }},
		{name: "META and the decision key", lose: func(r *rig.Rig) { deleteStreams(r, store.Meta); remove(r, "keys/decision*") }, clearAway: clearAway},
		{name: "the account's streams", external: true, lose: func(r *rig.Rig) { deleteStreams(r) }},
		{name: "the account's records", external: true, clearAway: func(r *rig.Rig) { deleteStreams(r) }, lose: func(r *rig.Rig) {
			deleteStreams(r)
			withStore(r, func(conn *store.Conn) {
				_, err := store.Open(r.T.Context(), conn, store.Create)
				rig.Must(r.T, err)
			})
		}},
	} {
		for _, way := range []string{"restore", "fresh"} {
			t.Run(loss.name+"/"+way, func(t *testing.T) {
				t.Parallel()
				r := rig.Prepare(t, bank+invoices)
				if loss.external {
					r.StartNATS()
				}
				r.Node = r.Start()
				pay := func() rig.Result { return r.Agent("requester", "Ask").Call("invoice", `{"ref":"INV-7"}`) }
				pay().Want(intent.Succeeded)
				r.Stop()
				backup, keys, kept := filepath.Join(r.Dir, "backup"), filepath.Join(r.Dir, "data", "keys"), filepath.Join(r.Dir, "kept")
				succeeds(r, "backup", backup)
				rig.Must(t, os.Rename(keys, kept))
				copyKeys(t, kept, keys)

				loss.lose(r)
				for range 2 { // The first refusal must not tidy away the reason for it.
					_, err := r.TryStart()
					rig.Contains(t, fmt.Sprint(err), "nodgate restore", "nodgate provision --fresh")
				}
				if said, code := nodgate(r, "provision"); code == 0 && loss.name != "all but the keys" {
					t.Fatalf("provision made a store unasked: %s", said)
				} else if code == 0 {
					clearAway(r) // Keys alone may have been made for a first start.
				}
				if loss.clearAway != nil {
					loss.clearAway(r)
				}
				if way == "fresh" {
					succeeds(r, "provision", "--fresh")
					r.Node = r.Start()
					pay().Want(intent.Succeeded)
					r.Restart()
					return
				}
				copyKeys(t, kept, keys)
				succeeds(r, "restore", backup)
				r.Node = r.Start()
				rig.As[api.HaltList](r.Person("admin", intent.RoleAdmin).Do(http.MethodDelete, "/v1/halts/"+control.RestoreHalt, nil))
				pay().WantRefusal(intent.CodeDuplicate)
				r.Backend.WantEffects(1)
			})
		}
	}
}

func copyKeys(t *testing.T, from, to string) {
	files, err := os.ReadDir(from)
	rig.Must(t, err)
	rig.Must(t, os.MkdirAll(to, 0o700))
	for _, file := range files {
		key, err := os.ReadFile(filepath.Join(from, file.Name()))
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(filepath.Join(to, file.Name()), key, 0o600))
	}
}

func TestEveryUngatedWriteIsRecordedThroughAKill(t *testing.T) {
	t.Parallel()
	const writes = 20
	r := rig.Prepare(t, strings.Replace(bank, "timeout: 2s", "timeout: 1m", 1)+ungated)
	p := r.Spawn()
	r.Backend.Handle(hangs.answer)
	for n := range writes {
		agent := p.Agent(fmt.Sprint("requester-", n), "Ask")
		go func() { _, _ = agent.Try(t.Context(), "post", `{"ref":"slow"}`, nil) }() // No answer ever comes.
	}
	pacetest.Eventually(t, "the writes to arrive", func() bool { return requestsTo(r, "slow") == writes })
	p.Kill()
	wantStarted(r, r.Start(), writes)
}
