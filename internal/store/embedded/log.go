package embedded

import (
	"cmp"
	"context"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A streamLog is one of the server's streams, to which only this value writes.
type streamLog struct {
	*log.Stream
	server *Server
	// group is nil unless the stream is batched, and tail unless it is followed.
	group *group
	tail  *tail
}

// Log returns the stream with the same promises and more speed. Call it once for each stream, and write only through the result.
func (s *Server) Log(stream *log.Stream) log.Log {
	stream.Broken = s.Failure // A server that has failed answers no write, and a stop would wait for the retries.
	l := &streamLog{Stream: stream, server: s}
	if staging := s.stagings[stream.Name]; staging != nil {
		spareProcessor()
		l.group = &group{writers: &s.writers, log: l, staging: staging}
	}
	if stream.Name != s.streams.Followed {
		return l
	}
	l.tail = &tail{kept: map[uint64]log.Record{}}
	return followedLog{l}
}

func (l *streamLog) Append(ctx context.Context, w log.Write) (seq uint64, err error) {
	if err := cmp.Or(l.server.Failure(), context.Cause(ctx)); err != nil {
		return 0, err
	}
	if l.group != nil && len(w.Data) <= maxBatchedBytes {
		if seq := l.group.commit(w); seq > 0 {
			return seq, nil
		}
	}
	seq, err = l.Stream.Append(context.WithoutCancel(ctx), w)
	// A server that has failed can return a record that never reached the disk, so finding this one proves nothing.
	if err = cmp.Or(l.server.Failure(), err); err != nil {
		return 0, err
	}
	l.acknowledged(seq, w)
	return seq, nil
}

// sound withholds what a failed server has returned. It can show a halt or an outcome that
// never reached the disk, and whoever asked it for halts would miss one that could not be stored.
func sound[T any](l *streamLog, read T, err error) (none T, _ error) {
	if failure := l.server.Failure(); failure != nil {
		return none, failure
	}
	return read, err
}

func (l *streamLog) Last(ctx context.Context, filter string) (*log.Record, error) {
	if err := l.server.Failure(); err != nil {
		return nil, err
	}
	record, err := l.Stream.Last(ctx, filter)
	return sound(l, record, err)
}

func (l *streamLog) LastProven(ctx context.Context, filter string) (*log.Record, error) {
	return l.Last(ctx, filter)
}

func (l *streamLog) Next(ctx context.Context, filter string, from uint64) (*log.Record, error) {
	if err := l.server.Failure(); err != nil {
		return nil, err
	}
	record, err := l.Stream.Next(ctx, filter, from)
	return sound(l, record, err)
}

func (l *streamLog) End(ctx context.Context, filter string) (uint64, error) {
	last, err := l.Last(ctx, filter)
	if last == nil {
		return 0, err
	}
	return last.Seq, nil
}

func (l *streamLog) Scan(ctx context.Context, filter string, from uint64, most int) ([]log.Record, error) {
	records, err := l.Stream.Scan(ctx, filter, from, most)
	return sound(l, records, err)
}

// acknowledged follows writes that lie side by side up to last.
func (l *streamLog) acknowledged(last uint64, writes ...log.Write) {
	l.server.marks.raise(l.Name, last)
	if l.tail != nil {
		l.tail.keep(last, writes)
	}
}
