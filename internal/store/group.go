package store

import (
	"context"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// Fewer writes than this are quicker one by one.
	minGroup = 7
	maxGroup = 256
	// A batch writes each message twice, which does not pay for a large one.
	maxGroupedBytes = 32 << 10
)

// A group commits the writes that wait on one stream together, as an atomic
// batch. A cluster does as much by itself, but a single server syncs each message alone.
type group struct {
	store   *Store
	staging *staging

	mu      sync.Mutex
	waiting []*member
	// busy is set while somebody is committing. Those who come meanwhile make up the next batch.
	busy bool
}

type member struct {
	write
	seq  uint64
	done chan struct{}
}

// commit returns where the message was stored. Zero means that it may or may
// not have been, for one conflict fails a whole batch, and that the writer has to find out alone.
func (g *group) commit(w write) uint64 {
	m := &member{write: w, done: make(chan struct{})}
	g.mu.Lock()
	lead := !g.busy
	if g.busy = true; !lead {
		g.waiting = append(g.waiting, m)
	}
	g.mu.Unlock()
	if lead {
		g.send([]*member{m})
		if members := g.next(); members != nil {
			go g.run(members)
		}
	}
	<-m.done
	return m.seq
}

func (g *group) run(members []*member) {
	for ; members != nil; members = g.next() {
		g.send(members)
	}
}

// next takes the next batch, or one write if too few wait. A batch can have each subject only once.
func (g *group) next() (members []*member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	most, subjects := maxGroup, map[string]bool{}
	if len(g.waiting) < minGroup {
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
