package log

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// StaleFor is longer than a deposed leader goes on answering, with room for clocks that differ.
const StaleFor = time.Minute

// ErrBehind is the cause of an [ErrUnavailable] where a read is known to have missed a record.
var ErrBehind = errors.New("a deposed leader has answered")

// LastProven implements Log. Its proof is an empty record on ProofSubject, which is stored only if the filter still ends where it was read.
func (s *Stream) LastProven(ctx context.Context, filter string) (last *Record, err error) {
	if !s.replicated {
		return s.Last(ctx, filter)
	}
	if err := Persist(ctx, func(ctx context.Context) error {
		if last, err = s.fetch(ctx, query{Last: filter}); err != nil {
			return err
		}
		var end uint64
		if last != nil {
			end = last.Seq
		}
		_, err = s.js.Publish(ctx, s.ProofSubject, []byte("{}"), jetstream.WithExpectLastSequenceForSubject(end, filter), jetstream.WithRetryAttempts(0))
		if IsConflict(err) {
			return ErrBehind
		}
		return err
	}); err != nil {
		return nil, err
	}
	return last, nil
}

// Proven returns a log with LastProven in place of Last.
func Proven(l Log) Log { return proven{l} }

type proven struct{ Log }

func (l proven) Last(ctx context.Context, filter string) (*Record, error) {
	return l.LastProven(ctx, filter)
}
