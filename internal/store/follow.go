package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// A follower looks for itself once its consumer has brought nothing for this long,
	quietFor = 500 * time.Millisecond
	// and goes on looking at this interval while that finds records which the consumer has not.
	standInEvery = 20 * time.Millisecond

	followBytes = 16 << 20
	// readBytes is smaller, since nothing holds the server back from sending what was asked for.
	readBytes = 2 << 20
)

// A follower merges several readers of INTENTS. Each reads in order from a record
// that has been handled, so whichever is ahead skips nothing.
type follower struct {
	*Store
	handle func(Record)
	// following ends when the follower is stopped.
	following context.Context

	// reading keeps two readers from asking for the same records.
	reading sync.Mutex

	mu    sync.Mutex
	after atomic.Uint64
	// consumed is set by each record that the consumer was first to bring.
	consumed atomic.Bool
}

// Follow passes each record of INTENTS after the given sequence to handle, in
// order and once, until stop is called. It rides out reconnections and lost servers.
// Records are shared between followers, and must not be changed.
func (s *Store) Follow(ctx context.Context, after uint64, handle func(Record)) (stop func(), err error) {
	_, stop, err = s.follow(ctx, after, handle)
	return stop, err
}

func (s *Store) follow(ctx context.Context, after uint64, handle func(Record)) (f *follower, stop func(), err error) {
	f = &follower{Store: s, handle: handle}
	f.after.Store(after)
	f.following, stop = context.WithCancel(context.WithoutCancel(ctx))
	if s.echo != nil {
		go f.listen()
	} else if err := f.subscribe(ctx); err != nil {
		stop()
		return nil, nil, err
	}
	if s.echo != nil || s.conn.Replicas > 1 {
		go f.standIn(f.following)
	}
	return f, stop, nil
}

func (f *follower) subscribe(ctx context.Context) error {
	consumer, err := f.orderedConsumer(ctx, intentsStream, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.after.Load() + 1,
		InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if meta, err := msg.Metadata(); err == nil && f.following.Err() == nil {
			seq := meta.Sequence.Stream
			f.consume(seq, func() Record {
				return f.parse(&message{subject: msg.Subject(), seq: seq, header: msg.Headers(), data: msg.Data()})
			})
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(1024, followBytes), jetstream.PullHeartbeat(time.Second))
	if err == nil {
		context.AfterFunc(f.following, consuming.Stop)
	}
	return err
}

// orderedConsumer tries again, because a cluster may be electing, or may choose a server that has just been lost.
func (s *Store) orderedConsumer(ctx context.Context, stream string, cfg jetstream.OrderedConsumerConfig) (consumer jetstream.Consumer, err error) {
	err = s.persist(ctx, func(ctx context.Context) (err error) {
		consumer, err = s.js.OrderedConsumer(ctx, stream, cfg)
		return err
	})
	return consumer, err
}

func (f *follower) consume(seq uint64, record func() Record) {
	if f.deliver(seq, record) {
		f.consumed.Store(true)
	}
}

func (f *follower) deliver(seq uint64, record func() Record) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first = seq > f.after.Load(); first {
		f.handle(record())
		f.after.Store(seq)
	}
	return first
}

// standIn reads the log while the consumer cannot. A consumer lives on one server. Replacing it takes
// an election, and ten seconds more for each time that the cluster places it on the lost server again.
// On the embedded server, it finds a write that was stored though its writer was never told.
func (f *follower) standIn(ctx context.Context) {
	var found time.Time
	for pause := quietFor; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if f.consumed.Swap(false) {
			found = time.Time{}
		} else if f.readAhead(ctx) {
			found = time.Now()
		}
		if pause = quietFor; time.Since(found) < patience {
			pause = standInEvery
		}
	}
}

// readAhead asks any replica. One that is behind has fewer records, and never other ones.
func (f *follower) readAhead(ctx context.Context) (found bool) {
	f.reading.Lock()
	defer f.reading.Unlock()
	within := time.Second
	if f.echo != nil {
		within = transferTimeout // No answer is lost here, and asking again would only add to a slow one.
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	next := f.after.Load() + 1
	batch, err := jetstreamext.GetBatch(ctx, f.js, intentsStream, 512,
		jetstreamext.GetBatchSeq(next), jetstreamext.GetBatchMaxBytes(readBytes), jetstreamext.GetBatchSubject(">"))
	if err != nil {
		return false
	}
	for raw, err := range batch {
		// A gap may be retention's, or a message that a broken route has lost.
		if err != nil || raw.Sequence != next && f.echo == nil && !f.isNext(ctx, next, raw.Sequence) {
			break
		}
		found = f.deliver(raw.Sequence, func() Record {
			return f.parse(&message{subject: raw.Subject, seq: raw.Sequence, header: raw.Header, data: raw.Data})
		}) || found
		next = raw.Sequence + 1
	}
	return found
}

// isNext reports whether the leader has nothing from one sequence up to another.
func (f *follower) isNext(ctx context.Context, from, seq uint64) bool {
	msg, err := f.fetch(ctx, intentsStream, query{From: from, Next: ">"})
	return err == nil && msg != nil && msg.seq >= seq
}
