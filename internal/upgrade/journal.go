package upgrade

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

// UPGRADE holds the journal and the sealed copies while an upgrade lasts, so that any process can finish it.
const (
	workStream     = "UPGRADE"
	journalSubject = "nodgate.upgrade.journal"
	copySubjects   = "nodgate.upgrade.copy-"
	// The owner of the journal answers on a subject of its own, which no stream listens on.
	ownerSubjects = "nodgate.upgrader."
)

// progress is what the journal says.
type progress struct {
	Owner string `json:"owner"`
	// Copies is empty until all of them are whole. From then on there is no way back.
	Copies []sealedCopy `json:"copies,omitempty"`
	// Loaded counts the copies that have replaced their streams. Loading is set while the next one is being sent.
	Loaded  int   `json:"loaded"`
	Loading bool  `json:"loading"`
	Tally   tally `json:"tally"`
	// Bookmark is for META, and spares the first start a reading of all INTENTS.
	Bookmark log.Write `json:"bookmark"`
}

// A sealedCopy is a snapshot in today's format, in pieces on one subject.
type sealedCopy struct {
	Config  jetstream.StreamConfig `json:"config"`
	State   jsontext.Value         `json:"state"`
	LastSeq uint64                 `json:"last_seq"`
	Subject string                 `json:"subject"`
}

// A journal is the right to upgrade. It lasts as long as its owner's connection, which must be one that is never
// made again: NATS cannot delete a stream on a condition, so a former owner has to be unable to ask.
type journal struct {
	progress
	log      *log.Stream
	revision uint64
}

// takeJournal waits until no other process is upgrading.
func takeJournal(ctx context.Context, conn *store.Conn, logger *slog.Logger) (*journal, error) {
	self := ownerSubjects + rand.Text()
	if _, err := conn.Subscribe(self, func(msg *nats.Msg) { _ = msg.Respond(nil) }); err != nil { // Silence counts as an answer too.
		return nil, err
	}
	j := &journal{log: log.NewStream(conn.JetStream, workStream, conn.Replicas)}
	for told := false; ; told = true {
		err := create(ctx, conn, jetstream.StreamConfig{Name: workStream, Subjects: []string{"nodgate.upgrade.*"}, Replicas: conn.Replicas, Discard: jetstream.DiscardNew})
		if err != nil {
			return nil, err
		}
		// The stream is gone again if the owner has just finished.
		if err = j.take(ctx, conn, self); !errors.Is(err, log.ErrConflict) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return j, err
		}
		if !told {
			logger.Info("waiting for another process to upgrade the store")
		}
		// The owner ends by deleting the stream, and NATS may lose one that is made meanwhile. So only the owner is asked.
		for waiting := true; waiting; waiting = j.owned(ctx, conn) {
			if !pace.Sleep(ctx, 250*time.Millisecond) {
				return nil, context.Cause(ctx)
			}
		}
	}
}

func (j *journal) take(ctx context.Context, conn *store.Conn, self string) error {
	found, revision, err := log.Get[progress](ctx, j.log, journalSubject)
	if j.progress, j.revision = (progress{}), revision; err != nil {
		return err
	}
	if found != nil {
		j.progress = *found
	}
	if j.owned(ctx, conn) {
		return log.ErrConflict
	}
	j.Owner = self
	err = j.save(ctx)
	if err != nil {
		j.Owner = ""
	}
	return err
}

// owned reports whether the process that the journal names is still connected.
func (j *journal) owned(ctx context.Context, conn *store.Conn) bool {
	if j.Owner == "" {
		return false
	}
	ask, cancel := context.WithTimeout(ctx, log.AttemptTimeout)
	defer cancel()
	_, err := conn.RequestWithContext(ask, j.Owner, nil)
	return !errors.Is(err, nats.ErrNoResponders)
}

// save also shows that this process still owns the journal.
func (j *journal) save(ctx context.Context) error {
	revision, err := log.Put(ctx, j.log, journalSubject, j.revision, j.progress)
	if err == nil {
		j.revision = revision
	}
	return err
}

// pieceBytes is the most that one record holds of a copy.
const pieceBytes = 256 << 10

// keep stores what write writes, and returns its subject.
func (j *journal) keep(ctx context.Context, maxPayload int64, write func(io.Writer) error) (subject string, err error) {
	subject = copySubjects + rand.Text()
	return subject, pipe(write, func(in io.Reader) error {
		var last uint64
		for {
			piece, err := io.ReadAll(io.LimitReader(in, min(pieceBytes, maxPayload/2)))
			if err != nil || len(piece) == 0 {
				return err
			}
			if last, err = j.log.Append(ctx, log.NewWrite(subject, last, piece)); err != nil {
				return err
			}
		}
	})
}

// writeKept writes what keep has stored on a subject.
func (j *journal) writeKept(ctx context.Context, subject string, out io.Writer) error {
	for last := uint64(0); ; {
		piece, err := j.log.Next(ctx, subject, last+1)
		if piece == nil {
			return err
		}
		if piece.After() != last {
			return log.Damaged("%s lacks a record before %d", workStream, piece.Seq)
		}
		if _, err := out.Write(piece.Data); err != nil {
			return err
		}
		last = piece.Seq
	}
}
