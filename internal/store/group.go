package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	maxGroup = 256
	// A batch writes each message twice, which does not pay for a large one.
	maxGroupedBytes = 32 << 10
	// maxGather is the longest that a batch waits for more writes.
	maxGather = 5 * time.Millisecond
)

// A group commits the writes that wait on one stream together, as an atomic
// batch. A cluster does as much by itself, but a single server syncs each message alone.
type group struct {
	*crowd
	store   *Store
	staging *staging

	waiting []*member
	// busy is set while somebody is committing. Those who come meanwhile make up the next batch.
	busy bool
	// gathered is closed once enough writes wait. It is nil unless a batch is waiting for that.
	gathered chan struct{}
}

// A crowd is the writers of all groups. Its lock guards the groups too.
type crowd struct {
	mu sync.Mutex
	// peak is about the most that have lately been writing at once.
	writing, peak int
}

// enough is the size of batch to wait for. A batch costs as much as twenty of its writes, so under load fewer
// of them leave more for everything else. Below half of the crowd, the two groups cannot both be kept waiting.
func (c *crowd) enough() int { return min(c.peak*3/7, 32) }

type member struct {
	write
	seq  uint64
	done chan struct{}
}

// commit returns where the message was stored. Zero means that it may or may
// not have been, for one conflict fails a whole batch, and that the writer has to find out alone.
func (g *group) commit(w write) uint64 {
	m := &member{write: w, done: make(chan struct{})}
	if g.join(m) {
		g.send([]*member{m})
		if members := g.next(1, 0); members != nil {
			go g.run(members)
		}
	}
	<-m.done
	return m.seq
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
	for ; members != nil; members = g.next(len(members), maxGather) {
		g.send(members)
	}
}

// next follows the commit of some writes. It takes the next batch, or one write
// if too few wait. A batch can have each subject only once.
func (g *group) next(committed int, gather time.Duration) (members []*member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing -= committed
	least := g.staging.leastBatch()
	if gather > 0 && g.enough() >= least && len(g.waiting) < g.enough() {
		g.gather(gather)
	}
	g.peak = max(g.peak-1, g.writing)
	most, subjects := maxGroup, make(map[string]bool, min(len(g.waiting), maxGroup))
	if len(g.waiting) < least {
		most = 1
	}
	g.waiting = slices.DeleteFunc(g.waiting, func(m *member) bool {
		if len(members) == most || subjects[m.msg.Subject] {
			return false
		}
		subjects[m.msg.Subject], members = true, append(members, m)
		return true
	})
	g.busy = members != nil
	return members
}

// gather gives up the lock while it waits.
func (g *group) gather(patience time.Duration) {
	gathered := make(chan struct{})
	g.gathered = gathered
	g.mu.Unlock()
	select {
	case <-gathered:
	case <-time.After(patience):
	}
	g.mu.Lock()
	if g.gathered != nil {
		g.gathered, g.peak = nil, g.writing // The crowd has gone.
	}
}

func (g *group) send(members []*member) {
	writes := make([]write, len(members))
	for i, m := range members {
		writes[i] = m.write
	}
	last, err := g.publish(writes)
	if err == nil {
		g.store.stored(last, writes...)
	}
	for i, m := range members {
		if err == nil {
			m.seq = last - uint64(len(members)-1-i)
		}
		close(m.done)
	}
}

func (g *group) publish(writes []write) (last uint64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	if len(writes) == 1 {
		ack, err := g.store.js.PublishMsg(ctx, writes[0].msg, jetstream.WithRetryAttempts(0))
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	g.staging.prepare()
	messages := make([]*nats.Msg, len(writes))
	for i, w := range writes {
		messages[i] = w.msg
	}
	ack, err := jetstreamext.PublishMsgBatch(ctx, g.store.js, messages, jetstreamext.BatchFlowControl{AckTimeout: attemptTimeout})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
