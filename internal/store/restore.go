package store

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

// restoreKey names the restore under way in the metadata of DECISIONS, which a
// restore makes first and does not fill. Nobody else opens the store until it is gone.
const restoreKey = "nodgate.restore"

func (c *Conn) checkRestore(stream jetstream.StreamConfig) error {
	if id := stream.Metadata[restoreKey]; id != "" && id != c.restore {
		return errors.New("a restore of this store has not finished; wait for it, or run nodgate restore again")
	}
	return nil
}

// A Restore is a store that is being filled from a backup.
type Restore struct {
	conn *Conn
	js   jetstream.JetStream
}

// BeginRestore closes a store to gateways. It must be empty, or be what an
// unfinished restore has left, which nothing has served from and is deleted.
func BeginRestore(ctx context.Context, conn *Conn) (*Restore, error) {
	js, err := jetstream.New(conn.Conn)
	if err != nil {
		return nil, err
	}
	r := &Restore{conn: conn, js: js}
	var found []string
	var used, unfinished bool
	for _, want := range conn.streams() {
		stream, err := js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		info := stream.CachedInfo()
		if info.Config.Metadata[formatKey] == "" {
			return nil, fmt.Errorf("stream %s exists but is not nodgate's; give nodgate a NATS account of its own", want.Name)
		}
		found, used, unfinished = append(found, want.Name), used || info.State.LastSeq > 0, unfinished || info.Config.Metadata[restoreKey] != ""
	}
	if used && !unfinished {
		return nil, errors.New("the store is not empty, and a restore replaces nothing; use a new data_dir with only the keys in it, or a new NATS account")
	}
	if err := conn.marks.clear(); err != nil {
		return nil, err
	}
	conn.restore = rand.Text()
	marked := r.config(decisionsStream)
	marked.Metadata[restoreKey] = conn.restore
	if _, err := js.CreateOrUpdateStream(ctx, marked); err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(found, func(name string) bool { return name == decisionsStream }) {
		if err := js.DeleteStream(ctx, name); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Restore) config(name string) jetstream.StreamConfig {
	all := r.conn.streams()
	return all[slices.IndexFunc(all, func(c jetstream.StreamConfig) bool { return c.Name == name })]
}

// Check reports whether this nodgate can restore the snapshot.
func (s Snapshot) Check() error {
	if !slices.Contains(BackedUp, s.Stream) || s.Format != strconv.Itoa(format) {
		return fmt.Errorf("it holds %q in format %q, and this nodgate knows %d; restore it with the version that made it", s.Stream, s.Format, format)
	}
	return nil
}

// restoreBlock is how much NATS is given to store at a time. It gives up when
// one chunk takes five seconds, as its own blocks of 1 MiB can if it syncs each message.
const restoreBlock = 32 << 10

// Load makes a stream from a snapshot, with the settings that a new one would have.
func (r *Restore) Load(ctx context.Context, s Snapshot, data io.Reader) error {
	if err := s.Check(); err != nil {
		return err
	}
	config, err := jsonv1.Marshal(r.config(s.Stream))
	if err != nil {
		return err
	}
	answer, err := r.conn.transfer(ctx, "$JS.API.STREAM.RESTORE."+s.Stream, fmt.Appendf(nil, `{"config":%s,"state":%s}`, config, []byte(s.State)))
	if err != nil {
		return err
	}
	send := func(chunk []byte) error { _, err := r.conn.transfer(ctx, answer.DeliverSubject, chunk); return err }
	blocks := s2.NewWriter(chunkWriter(send), s2.WriterBlockSize(restoreBlock), s2.WriterConcurrency(1))
	if _, err = io.Copy(blocks, s2.NewReader(data)); err == nil {
		err = blocks.Close()
	}
	if err != nil {
		// Otherwise NATS waits for more, and keeps the stream from the next restore meanwhile.
		quit, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
		defer cancel()
		_, _ = r.conn.transfer(quit, answer.DeliverSubject, nil)
		return err
	}
	return send(nil)
}

type chunkWriter func([]byte) error

func (send chunkWriter) Write(chunk []byte) (int, error) {
	if len(chunk) == 0 {
		return 0, nil // An empty chunk would end the restore.
	}
	return len(chunk), send(chunk)
}

// Open returns the store once every stream has been loaded.
func (r *Restore) Open(ctx context.Context, log *slog.Logger) (*Store, error) {
	return Open(ctx, r.conn, log)
}

// Disarm halts every tenant and ends every open intent as unknown. It returns how many those were.
func (s *Store) Disarm(ctx context.Context, key ed25519.PrivateKey, from control.Restore) (unknown int, err error) {
	s.Trust(key.Public().(ed25519.PublicKey))
	// Retention may have taken an intent's ending while INTENTS was being copied,
	// so the bookmark does not know all that is open. The whole log is read.
	_, revision, err := s.readBookmark(ctx)
	if err == nil {
		_, err = s.write(ctx, newWrite(metaStream, bookmarkSubject, revision, []byte("{}")))
	}
	if err != nil {
		return 0, err
	}
	x, err := s.OpenIntents(ctx)
	if err != nil {
		return 0, err
	}
	defer x.Close()
	if err := x.Order(ctx, "", key, func(control.State) (*control.Event, error) {
		return &control.Event{At: time.Now().UTC(), Restore: &from}, nil
	}); err != nil {
		return 0, err
	}
	open := x.view.openRefs()
	for _, ref := range open {
		if _, err := x.Change(ctx, ref, func(in *intent.Intent) (*intent.Event, error) { return in.Restore(time.Now()) }); err != nil {
			return 0, fmt.Errorf("ending intent %s: %w", ref.ID, err)
		}
	}
	return len(open), x.SaveBookmark(ctx)
}

func (v *view) openRefs() (refs []intent.Ref) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.show(func(in *intent.Intent, _ control.State) { refs = append(refs, in.Ref()) }, func(s slot) bool { return s.common.Status.Open() })
	return refs
}

// Finish opens the store to gateways. It is the commit point: a crash before it leaves a store that only another restore accepts.
func (r *Restore) Finish(ctx context.Context) error {
	stream, err := r.js.Stream(ctx, decisionsStream)
	if err != nil {
		return err
	}
	if stream.CachedInfo().Config.Metadata[restoreKey] != r.conn.restore {
		return errors.New("another restore has taken over this store")
	}
	_, err = r.js.UpdateStream(ctx, r.config(decisionsStream))
	return err
}
