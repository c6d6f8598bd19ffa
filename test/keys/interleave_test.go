//go:build unix

package keys_test

import (
	"context"
	"encoding/base64"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/rig"
)

// usedStore returns a running gateway that has taken a call, and a way for another process to open its store.
func usedStore(t *testing.T) (r *rig.Rig, open func(dataCommand ...string) (*state.State, error)) {
	r = rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	whole(r.Node).agent().Ask("pay", `{"amount":1}`)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	quiet := slog.New(slog.DiscardHandler)
	conn, err := state.Connect(cfg, quiet)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	return r, func(dataCommand ...string) (*state.State, error) {
		cfg.Keys.DataCommand = dataCommand
		return state.Open(t.Context(), cfg, conn, state.Options{Needs: keys.Needs{Data: true}, Creation: state.Never, Logger: quiet})
	}
}

// A process asks for its data keys after it has read the keychain, and before it reads the directives.
// Its command waits on a pipe, and the data key is replaced meanwhile.
func TestAProcessStartsDuringARotation(t *testing.T) {
	t.Parallel()
	r, open := usedStore(t)
	gate, printed := filepath.Join(t.TempDir(), "gate"), save(t, "")
	rig.Must(t, syscall.Mkfifo(gate, 0o600))
	var s *state.State
	started := make(chan error, 1)
	go func() {
		var err error
		s, err = open("sh", "-c", `if [ -p "$0" ]; then cat "$0"; rm "$0"; fi; cat "$1"`, gate, printed)
		started <- err
	}()
	var pipe *os.File
	rig.Eventually(t, "the command", func() bool {
		pipe, _ = os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0) // This fails until the command reads.
		return pipe != nil
	})

	run(t, on(r, "rotate", "data")...)
	held, err := dirOf(r).Secrets(t.Context(), keys.Data)
	rig.Must(t, err)
	encode := base64.StdEncoding.EncodeToString
	rig.Must(t, os.WriteFile(printed, []byte(encode(held[0])+"\n"+encode(held[1])), 0o600))
	rig.Must(t, pipe.Close())

	rig.Must(t, <-started)
	rig.Equal(t, s.Keys.Chain.DataKey(), keys.Fingerprint(held[0]))
}

// An overtaken log lets another writer go before each append.
type overtaken struct {
	log.Log
	other func()
}

func (l overtaken) Append(ctx context.Context, w log.Write) (uint64, error) {
	l.other()
	return l.Log.Append(ctx, w)
}

func TestARetriedKeychainWriteIsSealedUnderTheDataKeyThatOvertookIt(t *testing.T) {
	t.Parallel()
	r, open := usedStore(t)
	ctx, dir := t.Context(), dirOf(r)
	other, err := open()
	rig.Must(t, err)
	add := func(name keys.Name) (fingerprint string) {
		_, err := dir.Add(name)
		rig.Must(t, err)
		held, err := dir.Fingerprints(ctx, name)
		rig.Must(t, err)
		return held[0]
	}
	data, call, keysLog := add(keys.Data), add(keys.Call), other.Store.Log(store.Keys)
	replace := sync.OnceFunc(func() { rig.Must(t, other.Keys.Chain.ReplaceDataKey(ctx, data)) })
	ring, err := keys.Open(ctx, dir, overtaken{keysLog, replace}, keys.Needs{Data: true}, keys.Use)
	rig.Must(t, err)

	rig.Must(t, ring.Chain.AddCallKey(ctx, call))
	inUse, err := keys.InUse(ctx, keysLog)
	rig.Must(t, err)
	rig.Equal(t, inUse[keys.Data], data)
	rig.Equal(t, inUse[keys.Call], call)
}
