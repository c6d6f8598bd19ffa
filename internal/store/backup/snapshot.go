package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Streams lists the streams of a backup in the order in which they are copied.
// Those that hold places in INTENTS come before it, so that none points past its
// end. LEDGER and KEYS come after, so that no intent lacks its reservation or key. DECISIONS
// is left out, since nothing in a backup may run, and RATES is not on disk.
var Streams = []string{store.Meta, store.Channels, store.Audit, store.Intents, store.Ledger, store.Keys}

// A Snapshot describes a copy of a stream, in which every message keeps its sequence.
type Snapshot struct {
	Stream string `json:"stream"`
	// Format is the version of what the stream holds.
	Format string `json:"format"`
	// State is NATS's description, which it wants back.
	State jsontext.Value `json:"state"`
}

// snapshotWindow is how much NATS sends ahead of the acknowledgements.
const snapshotWindow = 2 << 20

// Copy copies a stream, as far as it reaches now, to the writer that open returns.
func Copy(ctx context.Context, c *nats.Conn, stream string, open func(Snapshot) (io.Writer, error)) error {
	chunks, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = chunks.Unsubscribe() }() // This also ends a snapshot that was given up.
	request := fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true,"window_size":%d}`, chunks.Subject, snapshotWindow)
	answer, err := transfer(ctx, c, "$JS.API.STREAM.SNAPSHOT."+stream, request)
	if err != nil {
		return err
	}
	out, err := open(Snapshot{Stream: stream, Format: answer.Config.Metadata[store.FormatKey], State: answer.State})
	for err == nil {
		var chunk *nats.Msg
		wait, cancel := context.WithTimeout(ctx, transferTimeout)
		chunk, err = chunks.NextMsgWithContext(wait)
		if cancel(); err != nil {
			break
		}
		if len(chunk.Data) == 0 {
			if status := chunk.Header.Get("Status"); status != "" && status != "204" {
				return fmt.Errorf("NATS gave up: %s %s", status, chunk.Header.Get("Description"))
			}
			break
		}
		if _, err = out.Write(chunk.Data); err == nil && chunk.Reply != "" {
			err = chunk.Respond(nil)
		}
	}
	return err
}

// transferTimeout bounds one step of a snapshot or a restore.
const transferTimeout = 4 * log.Patience

type transferAnswer struct {
	Error  *jetstream.APIError `json:"error"`
	Config struct {
		Metadata map[string]string `json:"metadata"`
	} `json:"config"`
	State          jsontext.Value `json:"state"`
	DeliverSubject string         `json:"deliver_subject"`
}

// transfer makes one request of the snapshot API. None of them can be repeated, unless it reached nobody:
// in a cluster, a server can name a subject before the others have heard that it listens there.
func transfer(ctx context.Context, c *nats.Conn, subject string, request []byte) (*transferAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	reply, err := c.RequestWithContext(ctx, subject, request)
	for giveUp := time.Now().Add(log.AttemptTimeout); errors.Is(err, nats.ErrNoResponders) && time.Now().Before(giveUp); {
		time.Sleep(10 * time.Millisecond)
		reply, err = c.RequestWithContext(ctx, subject, request)
	}
	if err != nil || len(reply.Data) == 0 {
		return &transferAnswer{}, err
	}
	answer, err := log.Decode[transferAnswer](reply.Data)
	if err == nil && answer.Error != nil {
		err = answer.Error
	}
	return answer, err
}
