package store

import (
	"context"
	"sync"
	"time"
)

// An echo keeps this many records, unless together they are larger than echoBytes.
const (
	echoRecords = 2048
	echoBytes   = 4 << 20
)

// An echo holds what this process last wrote to INTENTS. On the embedded server nobody else writes,
// so followers need no consumer, and share one decoding. Whatever it lacks, they read from the stream.
//
// That saves memory too: the server keeps a block for ten seconds if anybody read it, and otherwise reuses its buffer.
type echo struct {
	mu   sync.Mutex
	kept map[uint64]echoed
	// order lists what is kept, oldest first.
	order []uint64
	bytes int
	// end is the newest record that this process has written, or zero.
	end uint64
	// grown is closed by the next write. It is nil while nobody waits.
	grown chan struct{}
}

type echoed struct {
	record func() Record
	at     time.Time
	bytes  int
}

// stored follows the acknowledgement of writes to one stream, which lie side by side up to last.
func (s *Store) stored(last uint64, writes ...write) {
	s.conn.marks.raise(writes[0].stream, last)
	e := s.echo
	if e == nil || writes[0].stream != intentsStream {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for i, w := range writes {
		msg := &message{subject: w.msg.Subject, seq: last - uint64(len(writes)-1-i), header: w.msg.Header, data: w.msg.Data}
		if _, again := e.kept[msg.seq]; !again {
			e.kept[msg.seq] = echoed{record: sync.OnceValue(func() Record { return s.parse(msg) }), at: now, bytes: len(msg.data)}
			e.order, e.bytes = append(e.order, msg.seq), e.bytes+len(msg.data)
		}
	}
	for ; len(e.order) > echoRecords || e.bytes > echoBytes; e.order = e.order[1:] {
		e.bytes -= e.kept[e.order[0]].bytes
		delete(e.kept, e.order[0])
	}
	if e.end = max(e.end, last); e.grown != nil {
		close(e.grown)
		e.grown = nil
	}
}

// get returns the record at seq if it is kept.
func (e *echo) get(seq uint64) (found echoed, ok bool) {
	if e == nil {
		return found, false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	found, ok = e.kept[seq]
	return found, ok
}

// newest returns the end, and a channel that is closed when that moves.
func (e *echo) newest() (end uint64, grown <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.grown == nil {
		e.grown = make(chan struct{})
	}
	return e.end, e.grown
}

// listen does for a follower what a consumer would.
func (f *follower) listen(ctx context.Context) {
	for f.readAhead(ctx) {
	}
	for ctx.Err() == nil {
		end, grown := f.echo.newest()
		for next := f.after.Load() + 1; next <= end && ctx.Err() == nil; next = f.after.Load() + 1 {
			if found, ok := f.echo.get(next); ok {
				f.consume(next, found.record)
			} else if !f.readAhead(ctx) {
				break
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
}

// acknowledged returns a record of INTENTS that no acknowledged write comes after.
func (s *Store) acknowledged(ctx context.Context) (uint64, error) {
	if s.echo != nil {
		if end, _ := s.echo.newest(); end > 0 {
			return end, nil
		}
	}
	return s.End(ctx)
}
