package log

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// A Stream is a Log in a JetStream stream.
type Stream struct {
	Name string
	// LeaderOnly is set for a stream that allows no direct gets. Scan then finds nothing, and leaves every read to the leader.
	LeaderOnly bool
	// ProofSubject takes the writes of LastProven, in a stream where that is used.
	ProofSubject string
	// Broken returns ErrUnavailable once no write can succeed any more. One that is being repeated then ends.
	Broken func() error
	js     jetstream.JetStream
	// replicated is set if servers can be lost without the stream being so.
	replicated bool
	failed     atomic.Pointer[failure]
}

type failure struct {
	err error
	at  time.Time
	// reconnects is how often the connection had been replaced by then.
	reconnects uint64
}

// NewStream returns the log in a stream that exists.
func NewStream(js jetstream.JetStream, name string, replicas int) *Stream {
	return &Stream{Name: name, Broken: func() error { return nil }, js: js, replicated: replicas > 1}
}

// JetStream is for those who know more about the server than a Stream does.
func (s *Stream) JetStream() jetstream.JetStream { return s.js }

// Append implements Log.
func (s *Stream) Append(ctx context.Context, w Write) (seq uint64, err error) {
	// A caller that has gone starts no write, and one that goes does not leave the outcome open.
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	err = Persist(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		if err = s.Broken(); err == nil {
			seq, err = s.tryAppend(ctx, w)
		}
		return err
	})
	if err == nil {
		s.failed.Store(nil)
	} else if errors.Is(err, ErrUnavailable) {
		s.failed.Store(&failure{err: fmt.Errorf("writing to %s: %w", s.Name, err), at: time.Now(), reconnects: s.js.Conn().Stats().Reconnects})
	}
	return seq, err
}

func (s *Stream) tryAppend(ctx context.Context, w Write) (uint64, error) {
	ack, err := s.js.PublishMsg(ctx, w.Msg(), jetstream.WithRetryAttempts(0))
	if err == nil {
		return ack.Sequence, nil
	}
	if !IsConflict(err) {
		return 0, err
	}
	// The winner may be an earlier attempt of this write, whose acknowledgement was lost.
	winner, err := s.fetch(ctx, query{From: w.After() + 1, Next: w.Subject})
	switch {
	case err != nil:
		return 0, err
	case winner == nil:
		return 0, s.conflictWithoutWinner(ctx, w)
	case winner.Token() != w.Token():
		return 0, ErrConflict
	}
	return winner.Seq, nil
}

// conflictWithoutWinner is a conflict if retention has emptied the subject. Otherwise the read
// came from a deposed leader, which passes, or the record is damaged, which does not.
func (s *Stream) conflictWithoutWinner(ctx context.Context, w Write) error {
	last, err := s.fetch(ctx, query{Last: w.Subject})
	switch {
	case err != nil:
		return err
	case last == nil && w.After() > 0, last != nil && last.Seq < w.After():
		return ErrConflict
	}
	return fmt.Errorf("%s has a record that it does not return, and may be damaged", s.Name)
}

// Failure returns why the last write failed, unless one has succeeded since. It is forgotten with the
// connection, and once nobody tries any more, because those who refuse work on its account cause no writes.
func (s *Stream) Failure() error {
	if f := s.failed.Load(); f != nil && time.Since(f.at) < 2*Patience && f.reconnects == s.js.Conn().Stats().Reconnects {
		return f.err
	}
	return nil
}

// A query selects the last message on a subject, or the first from a sequence on.
type query struct {
	Last string `json:"last_by_subj,omitempty"`
	From uint64 `json:"seq,omitzero"`
	Next string `json:"next_by_subj,omitempty"`
}

// Last implements Log.
func (s *Stream) Last(ctx context.Context, filter string) (*Record, error) {
	return s.get(ctx, query{Last: filter})
}

// Next implements Log.
func (s *Stream) Next(ctx context.Context, filter string, from uint64) (*Record, error) {
	return s.get(ctx, query{From: max(from, 1), Next: filter})
}

// End implements Log.
func (s *Stream) End(ctx context.Context, filter string) (uint64, error) {
	last, err := s.Last(ctx, filter)
	if last == nil {
		return 0, err
	}
	return last.Seq, nil
}

func (s *Stream) get(ctx context.Context, q query) (record *Record, err error) {
	err = Persist(ctx, func(ctx context.Context) (err error) {
		record, err = s.fetch(ctx, q)
		return err
	})
	return record, err
}

// fetch asks the stream's leader. The client library would ask any replica, stale ones included.
func (s *Stream) fetch(ctx context.Context, q query) (*Record, error) {
	answer, err := request(ctx, s, "MSG.GET", q)
	if errorCode(err) == jetstream.JSErrCodeMessageNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	stored := answer.Message
	record := &Record{Subject: stored.Subject, Seq: stored.Seq, Data: stored.Data, At: stored.Time}
	if len(stored.Header) > 0 {
		record.Header, err = nats.DecodeHeadersMsg(stored.Header)
	}
	return record, err
}

type answer struct {
	Error   *jetstream.APIError `json:"error"`
	Message struct {
		Subject string    `json:"subject"`
		Seq     uint64    `json:"seq"`
		Header  []byte    `json:"hdrs"`
		Data    []byte    `json:"data"`
		Time    time.Time `json:"time"`
	} `json:"message"`
}

// request makes one request of JetStream's API for the stream.
func request[Body any](ctx context.Context, s *Stream, verb string, body Body) (*answer, error) {
	data, err := Encode(body)
	if err != nil {
		return nil, err
	}
	reply, err := s.js.Conn().RequestWithContext(ctx, s.js.Options().APIPrefix+"STREAM."+verb+"."+s.Name, data)
	if err != nil {
		return nil, err
	}
	a, err := Decode[answer](reply.Data)
	if err == nil && a.Error != nil {
		return nil, a.Error
	}
	return a, err
}

// scanBytes is small, since nothing holds the server back from sending what was asked for.
const scanBytes = 2 << 20

// Scan implements Log.
func (s *Stream) Scan(ctx context.Context, filter string, from uint64, most int) (records []Record, err error) {
	if s.LeaderOnly {
		return nil, nil
	}
	within := 4 * Patience // A single server loses no answer, and asking again would only add to a slow one.
	if s.replicated {
		within = time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	batch, err := jetstreamext.GetBatch(ctx, s.js, s.Name, most,
		jetstreamext.GetBatchSeq(max(from, 1)), jetstreamext.GetBatchMaxBytes(scanBytes), jetstreamext.GetBatchSubject(filter))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var previous uint64
	for raw, err := range batch {
		if err != nil && len(records) == 0 && !errors.Is(err, jetstreamext.ErrNoMessages) {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		} else if err != nil {
			break
		}
		record := fromRaw(raw)
		// Each answer names the one before it, which a broken route may have lost.
		if record.Number(nats.JSLastSequence) != previous {
			break
		}
		records, previous = append(records, record), record.Seq
	}
	return records, nil
}

// Lasts implements Log. The stream has to allow direct gets.
func (s *Stream) Lasts(ctx context.Context, subjects []string) (records []Record) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	batch, err := jetstreamext.GetLastMsgsFor(ctx, s.js, s.Name, subjects)
	if err != nil {
		return nil
	}
	for raw, err := range batch {
		if err != nil {
			break
		}
		records = append(records, fromRaw(raw))
	}
	return records
}

func fromRaw(raw *jetstream.RawStreamMsg) Record {
	return Record{Subject: raw.Subject, Seq: raw.Sequence, Header: raw.Header, Data: raw.Data, At: raw.Time}
}
