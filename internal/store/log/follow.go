package log

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A follower scans for itself once its consumer has brought nothing for quietFor,
	// and then every scanEvery while that finds records which the consumer has not.
	quietFor  = 500 * time.Millisecond
	scanEvery = 20 * time.Millisecond

	consumerRecords, consumerBytes = 1024, 16 << 20
)

// A follower merges a consumer with scans of its own. Each of the two reads in order
// from a record that has been handled, so whichever is ahead skips nothing.
type follower struct {
	handle func(Record)
	mu     sync.Mutex
	after  atomic.Uint64
	// consumed is set by each record that the consumer was first to bring.
	consumed atomic.Bool
}

// Follow implements Log.
func (s *Stream) Follow(ctx context.Context, after uint64, handle func(Record)) (stop func(), err error) {
	f := &follower{handle: handle}
	f.after.Store(after)
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	consuming, err := s.Consume(ctx, jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1},
		func(msg jetstream.Msg) {
			meta, err := msg.Metadata()
			if err == nil && following.Err() == nil &&
				f.deliver(Record{Subject: msg.Subject(), Seq: meta.Sequence.Stream, Header: msg.Headers(), Data: msg.Data(), At: meta.Timestamp}) {
				f.consumed.Store(true)
			}
		})
	if err != nil {
		stop()
		return nil, err
	}
	context.AfterFunc(following, consuming.Stop)
	if s.replicated {
		go f.scanWhileQuiet(following, s)
	}
	return stop, nil
}

// Consume starts an ordered consumer. It tries again, because a cluster may be electing, or may choose a server that has just been lost.
func (s *Stream) Consume(ctx context.Context, cfg jetstream.OrderedConsumerConfig, handle jetstream.MessageHandler) (jetstream.ConsumeContext, error) {
	var consumer jetstream.Consumer
	cfg.InactiveThreshold = 30 * time.Second
	if err := Persist(ctx, func(ctx context.Context) (err error) {
		consumer, err = s.js.OrderedConsumer(ctx, s.Name, cfg)
		return err
	}); err != nil {
		return nil, err
	}
	return consumer.Consume(handle, jetstream.PullMaxMessagesWithBytesLimit(consumerRecords, consumerBytes), jetstream.PullHeartbeat(time.Second))
}

func (f *follower) deliver(record Record) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first = record.Seq > f.after.Load(); first {
		f.handle(record)
		f.after.Store(record.Seq)
	}
	return first
}

// scanWhileQuiet reads the log while the consumer cannot. A consumer lives on one server. Replacing it
// takes an election, and ten seconds more for each time that the cluster places it on the lost server again.
func (f *follower) scanWhileQuiet(ctx context.Context, s *Stream) {
	var found time.Time
	for pause := quietFor; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if f.consumed.Swap(false) {
			found = time.Time{}
		} else {
			records, _ := s.Scan(ctx, Everything, f.after.Load()+1, scanRecords) // The next round tries again.
			for _, record := range records {
				if f.deliver(record) {
					found = time.Now()
				}
			}
		}
		if pause = quietFor; time.Since(found) < Patience {
			pause = scanEvery
		}
	}
}
