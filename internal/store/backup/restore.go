package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A Restore is a store that is being filled from a backup.
type Restore struct {
	conn *store.Conn
}

// BeginRestore closes a store to gateways. It must be empty, or be what an
// unfinished restore has left, which nothing has served from and is deleted.
func BeginRestore(ctx context.Context, conn *store.Conn) (*Restore, error) {
	found, err := conn.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if marked := found[store.Decisions]; store.Used(found) && (marked == nil || marked.Config.Metadata[store.TaskKey] == "") {
		return nil, errors.New("the store is not empty, and a restore replaces nothing; use a new data_dir with only the keys in it, or a new NATS account")
	}
	if conn.Embedded != nil {
		if err := conn.Embedded.ForgetAcknowledged(); err != nil {
			return nil, err
		}
	}
	r, js := &Restore{conn: conn}, conn.JetStream
	conn.Task = rand.Text()
	marked := r.conn.Config(store.Decisions)
	marked.Metadata[store.TaskKey] = conn.Task
	if _, err := js.CreateOrUpdateStream(ctx, marked); err != nil {
		return nil, err
	}
	delete(found, store.Decisions)
	for name := range found {
		if err := js.DeleteStream(ctx, name); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// restoreBlock is how much NATS is given to store at a time. It gives up when
// one chunk takes five seconds, as its own blocks of 1 MiB can if it syncs each message.
const restoreBlock = 32 << 10

// Load makes a stream from a snapshot, with the settings that a new one would have.
func (r *Restore) Load(ctx context.Context, s Snapshot, data io.Reader) error {
	if !slices.Contains(Streams, s.Stream) || s.Format != strconv.Itoa(store.Format) {
		return fmt.Errorf("it holds %q in format %q, and this nodgate knows %d; restore it with the version that made it", s.Stream, s.Format, store.Format)
	}
	return Load(ctx, r.conn, r.conn.Config(s.Stream), s.State, data)
}

// Load makes a stream that does not exist from what Copy gave.
func Load(ctx context.Context, conn *store.Conn, settings jetstream.StreamConfig, state jsontext.Value, data io.Reader) error {
	config, err := jsonv1.Marshal(settings)
	if err != nil {
		return err
	}
	fill := func(c *nats.Conn) error { return restore(ctx, c, settings.Name, config, state, data) }
	if conn.Embedded == nil {
		return fill(conn.Conn)
	}
	if err = conn.Embedded.Load(settings.Name, fill); err == nil {
		_, err = transfer(ctx, conn.Conn, "$JS.API.STREAM.CREATE."+settings.Name, config)
	}
	return err
}

func restore(ctx context.Context, c *nats.Conn, stream string, config, state []byte, data io.Reader) error {
	answer, err := transfer(ctx, c, "$JS.API.STREAM.RESTORE."+stream, fmt.Appendf(nil, `{"config":%s,"state":%s}`, config, state))
	if err != nil {
		return err
	}
	send := func(chunk []byte) error {
		_, err := transfer(ctx, c, answer.DeliverSubject, chunk)
		return err
	}
	blocks := s2.NewWriter(chunkWriter(send), s2.WriterBlockSize(restoreBlock), s2.WriterConcurrency(1))
	if _, err = io.Copy(blocks, s2.NewReader(data)); err == nil {
		err = blocks.Close()
	}
	if err != nil {
		// Otherwise NATS waits for more, and keeps the stream from the next restore meanwhile.
		quit, cancel := context.WithTimeout(context.WithoutCancel(ctx), log.AttemptTimeout)
		defer cancel()
		_, _ = transfer(quit, c, answer.DeliverSubject, nil)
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

// Finish opens the store to gateways. It is the commit point: a crash before it leaves a store that only another restore accepts.
func (r *Restore) Finish(ctx context.Context) error {
	stream, err := r.conn.JetStream.Stream(ctx, store.Decisions)
	if err != nil {
		return err
	}
	if stream.CachedInfo().Config.Metadata[store.TaskKey] != r.conn.Task {
		return errors.New("another restore has taken over this store")
	}
	_, err = r.conn.JetStream.UpdateStream(ctx, r.conn.Config(store.Decisions))
	return err
}
