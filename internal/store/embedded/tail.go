package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	// A tail keeps this many records, unless together they are larger than tailBytes.
	tailRecords = 1024
	tailBytes   = 4 << 20
	// lookEvery is how soon a follower finds a write that was stored although its writer was never told.
	lookEvery = 500 * time.Millisecond
)

// A tail holds what this process last wrote to a stream. Since nobody else writes, followers
// need no consumer. Whatever the tail lacks, they read from the stream.
//
// That saves memory too: the server keeps a block for ten seconds if anybody read it, and otherwise reuses its buffer.
type tail struct {
	mu   sync.Mutex
	kept map[uint64]log.Record
	// order lists what is kept, oldest first.
	order []uint64
	bytes int
	// end is the newest record that this process has written or read, and is the stream's end once known is set.
	end   uint64
	known bool
	// grown is closed when end moves. It is nil while nobody waits.
	grown chan struct{}
}

func (t *tail) keep(last uint64, writes []log.Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for i, w := range writes {
		w.Seq, w.At = last-uint64(len(writes)-1-i), now
		if _, again := t.kept[w.Seq]; !again {
			t.kept[w.Seq], t.order, t.bytes = w.Record, append(t.order, w.Seq), t.bytes+len(w.Data)
		}
	}
	for len(t.order) > tailRecords || t.bytes > tailBytes {
		t.dropOldest()
	}
	t.extend(last, true)
}

func (t *tail) dropOldest() {
	t.bytes -= len(t.kept[t.order[0]].Data)
	delete(t.kept, t.order[0])
	t.order = t.order[1:]
}

func (t *tail) extend(seq uint64, isEnd bool) {
	if seq > t.end && t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
	t.end, t.known = max(t.end, seq), t.known || isEnd
}

// read notes a read, which can see a record before its writer is told. Whoever then catches up must get that far.
func (t *tail) read(seq uint64, isEnd bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.extend(seq, isEnd)
}

// after appends the records that follow a sequence, as far as they are kept. If that is the
// end, it returns a channel that is closed when there are more.
func (t *tail) after(seq uint64, records []log.Record) (_ []log.Record, grown <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for record, ok := t.kept[seq+1]; ok; record, ok = t.kept[seq+1] {
		records, seq = append(records, record), seq+1
	}
	if !t.known || seq < t.end {
		return records, nil
	}
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	return records, t.grown
}

// A followedLog serves its end and its followers from its tail.
type followedLog struct{ *streamLog }

func (l followedLog) Last(ctx context.Context, filter string) (*log.Record, error) {
	return l.noted(l.streamLog.Last(ctx, filter))
}

func (l followedLog) LastProven(ctx context.Context, filter string) (*log.Record, error) {
	return l.Last(ctx, filter)
}

func (l followedLog) Next(ctx context.Context, filter string, from uint64) (*log.Record, error) {
	l.tail.mu.Lock()
	record, kept := l.tail.kept[from]
	l.tail.mu.Unlock()
	if kept && filter == log.Everything {
		return &record, nil
	}
	return l.noted(l.streamLog.Next(ctx, filter, from))
}

func (l followedLog) noted(record *log.Record, err error) (*log.Record, error) {
	if record != nil {
		l.tail.read(record.Seq, false)
	}
	return record, err
}

func (l followedLog) Purge(ctx context.Context, filter string, below uint64) error {
	l.tail.mu.Lock()
	for len(l.tail.order) > 0 && l.tail.order[0] < below {
		l.tail.dropOldest()
	}
	l.tail.mu.Unlock()
	return l.Stream.Purge(ctx, filter, below)
}

// End returns the end of the whole stream, which costs nothing.
func (l followedLog) End(ctx context.Context, _ string) (end uint64, err error) {
	l.tail.mu.Lock()
	end, known := l.tail.end, l.tail.known
	l.tail.mu.Unlock()
	if !known {
		if end, err = l.streamLog.End(ctx, log.Everything); err == nil {
			l.tail.read(end, true)
		}
	}
	return sound(l.streamLog, end, err)
}

func (l followedLog) Follow(ctx context.Context, after uint64, handle func(log.Record)) (stop func(), err error) {
	if _, err := l.End(ctx, log.Everything); err != nil {
		return nil, err
	}
	ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.follow(ctx, after, handle)
	return stop, nil
}

func (l followedLog) follow(ctx context.Context, after uint64, handle func(log.Record)) {
	deliver := func(records []log.Record) {
		for i := 0; i < len(records) && ctx.Err() == nil; i++ {
			handle(records[i])
			after = records[i].Seq
		}
		clear(records)
	}
	scan := func() (found bool) {
		records, _ := l.Scan(ctx, log.Everything, after+1, tailRecords/2) // The next look tries again.
		deliver(records)
		return len(records) > 0
	}
	var records []log.Record
	for looks, lookedAfter := time.Tick(lookEvery), after; ctx.Err() == nil; {
		var grown <-chan struct{}
		records, grown = l.tail.after(after, records[:0])
		if deliver(records); grown == nil && (len(records) > 0 || scan()) {
			continue
		}
		select {
		case <-grown:
		case <-looks:
			if after == lookedAfter {
				scan()
			}
			lookedAfter = after
		case <-ctx.Done():
		}
	}
}
