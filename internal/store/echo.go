package store

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// An echo keeps this many records, unless together they are larger than echoBytes.
const (
	echoRecords = 1024
	echoBytes   = 4 << 20
)

// An echo holds what this process last wrote to INTENTS. On the embedded server nobody else writes,
// so followers need no consumer, and seldom any decoding. Whatever it lacks, they read from the stream.
//
// That saves memory too: the server keeps a block for ten seconds if anybody read it, and otherwise reuses its buffer.
type echo struct {
	// prompt is a follower that never blocks. Writers feed it themselves, since they would wait for it in any case.
	prompt atomic.Pointer[follower]
	// written is set by the first write. Until then, the stream may go on past end.
	written atomic.Bool

	mu   sync.Mutex
	kept map[uint64]echoed
	// order lists what is kept, oldest first.
	order []uint64
	bytes int
	// end is the newest record that this process has written or fetched.
	end uint64
	// grown is closed when end moves. It is nil while nobody waits.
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
	if s.echo == nil || writes[0].stream != intentsStream {
		return
	}
	s.echo.keep(s.parse, last, writes)
	if f := s.echo.prompt.Load(); f != nil {
		f.hear()
	}
}

func (e *echo) keep(parse func(*message) Record, last uint64, writes []write) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for i, w := range writes {
		seq := last - uint64(len(writes)-1-i)
		if _, again := e.kept[seq]; !again {
			e.kept[seq] = echoed{record: w.record(seq, parse), at: now, bytes: len(w.msg.Data)}
			e.order, e.bytes = append(e.order, seq), e.bytes+len(w.msg.Data)
		}
	}
	for ; len(e.order) > echoRecords || e.bytes > echoBytes; e.order = e.order[1:] {
		e.bytes -= e.kept[e.order[0]].bytes
		delete(e.kept, e.order[0])
	}
	e.extend(last)
	e.written.Store(true)
}

// record returns a way to get the write as a reader would, which decodes at most once.
func (w write) record(seq uint64, parse func(*message) Record) func() Record {
	if w.event != nil {
		w.event.Seq = seq
		record := Record{Seq: seq, Event: w.event, subject: w.msg.Subject}
		return func() Record { return record }
	}
	return sync.OnceValue(func() Record {
		return parse(&message{subject: w.msg.Subject, seq: seq, header: w.msg.Header, data: w.msg.Data})
	})
}

// fetched notes a read, which can see a record before its writer is told. Whoever then catches up must get that far.
func (e *echo) fetched(seq uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.extend(seq)
}

func (e *echo) extend(seq uint64) {
	if seq > e.end && e.grown != nil {
		close(e.grown)
		e.grown = nil
	}
	e.end = max(e.end, seq)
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
func (f *follower) listen() {
	f.readUpTo(math.MaxUint64)
	for f.following.Err() == nil {
		end, grown := f.echo.newest()
		f.readUpTo(end)
		select {
		case <-grown:
		case <-f.following.Done():
		}
	}
}

// readUpTo stops early where the stream ends or cannot be read.
func (f *follower) readUpTo(end uint64) {
	for f.hear(); f.after.Load() < end && f.readAhead(f.following); f.hear() {
		f.consumed.Store(true)
	}
}

// hear delivers the next records for as long as the echo has them.
func (f *follower) hear() {
	for {
		next := f.after.Load() + 1
		found, ok := f.echo.get(next)
		if !ok || f.following.Err() != nil {
			return
		}
		f.consume(next, found.record)
	}
}
