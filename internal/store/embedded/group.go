package embedded

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	maxBatch = 256
	// A batch writes each message twice, which does not pay for a large one.
	maxBatchedBytes = 32 << 10
	// maxGather is the longest that a batch waits for more writes.
	maxGather = 5 * time.Millisecond
)

// spareProcessor lets one more goroutine run at a time, unless GOMAXPROCS is set. Under load one is
// nearly always waiting for a sync, and Go is slow to give its place to another.
var spareProcessor = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
})

// A group commits the writes that wait on one stream together, as an atomic
// batch. A cluster does as much by itself, but a single server syncs each message alone.
type group struct {
	*writers
	log     *streamLog
	staging *staging

	waiting []*member
	// busy is set while somebody is committing. Those who come meanwhile make up the next batch.
	busy bool
	// gathered is closed once enough writes wait. It is nil unless a batch is waiting for that.
	gathered chan struct{}
}

// writers counts those of all groups. Its lock guards the groups too.
type writers struct {
	mu sync.Mutex
	// peak is about the most that have lately been writing at once.
	writing, peak int
}

// enough is the size of batch to wait for. A batch costs as much as twenty of its writes, so under load fewer
// of them leave more for everything else. Below half of the writers, two groups cannot both be kept waiting.
func (w *writers) enough() int { return min(w.peak*3/7, 32) }

type member struct {
	log.Write
	done chan struct{}
}

// commit returns where the write was stored. Zero means that it may or may not have been, and that the writer has to find out alone.
func (g *group) commit(w log.Write) uint64 {
	m := &member{Write: w, done: make(chan struct{})}
	if g.join(m) {
		g.send([]*member{m})
		if members := g.next(1, false); members != nil {
			go g.run(members)
		}
	}
	<-m.done
	return m.Seq
}

// join reports whether the group was idle, so that the writer has to commit for itself.
func (g *group) join(m *member) (lead bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing++
	g.peak = max(g.peak, g.writing)
	if lead, g.busy = !g.busy, true; !lead {
		g.waiting = append(g.waiting, m)
	}
	if g.gathered != nil && len(g.waiting) >= g.enough() {
		close(g.gathered)
		g.gathered = nil
	}
	return lead
}

func (g *group) run(members []*member) {
	for ; members != nil; members = g.next(len(members), true) {
		g.send(members)
	}
}

// next follows the commit of some writes. It takes the next batch, or one write
// if too few wait. A batch can have each subject only once.
func (g *group) next(committed int, mayGather bool) (members []*member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing -= committed
	least := g.staging.leastBatch()
	if mayGather && g.enough() >= least && len(g.waiting) < g.enough() {
		g.gather()
	}
	g.peak = max(g.peak-1, g.writing)
	most, subjects := maxBatch, make(map[string]bool, min(len(g.waiting), maxBatch))
	if len(g.waiting) < least {
		most = 1
	}
	g.waiting = slices.DeleteFunc(g.waiting, func(m *member) bool {
		if len(members) == most || subjects[m.Subject] {
			return false
		}
		subjects[m.Subject], members = true, append(members, m)
		return true
	})
	g.busy = members != nil
	return members
}

// gather gives up the lock while it waits.
func (g *group) gather() {
	gathered := make(chan struct{})
	g.gathered = gathered
	g.mu.Unlock()
	select {
	case <-gathered:
	case <-time.After(maxGather):
	}
	g.mu.Lock()
	if g.gathered != nil {
		g.gathered, g.peak = nil, g.writing // The load has gone.
	}
}

func (g *group) send(members []*member) {
	err := g.publish(members)
	if log.IsConflict(err) && len(members) > 1 {
		// One conflict fails a whole batch, and NATS does not say whose it was.
		if current := slices.DeleteFunc(slices.Clone(members), g.outdated); len(current) > 0 {
			_ = g.publish(current) // After a second failure, each finds out alone.
		}
	}
	for _, m := range members {
		close(m.done)
	}
}

func (g *group) outdated(m *member) bool {
	end, err := g.log.End(context.Background(), m.Subject)
	return err != nil || end != m.After()
}

// publish gives each member its sequence, if all were stored.
func (g *group) publish(members []*member) error {
	writes, messages := make([]log.Write, len(members)), make([]*nats.Msg, len(members))
	for i, m := range members {
		writes[i], messages[i] = m.Write, m.Msg()
	}
	last, err := g.request(messages)
	if err != nil {
		return err
	}
	g.log.acknowledged(last, writes...)
	for i, m := range members {
		m.Seq = last - uint64(len(members)-1-i)
	}
	return nil
}

func (g *group) request(messages []*nats.Msg) (last uint64, err error) {
	if err := g.log.server.Failure(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), log.AttemptTimeout)
	defer cancel()
	if len(messages) == 1 {
		ack, err := g.log.JetStream().PublishMsg(ctx, messages[0], jetstream.WithRetryAttempts(0))
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	g.staging.prepare()
	ack, err := jetstreamext.PublishMsgBatch(ctx, g.log.JetStream(), messages, jetstreamext.BatchFlowControl{AckTimeout: log.AttemptTimeout})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
