//go:build unix

package faults_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// pastLease outlasts a claim's send-by time, and the wait for its executor's word.
const pastLease = 9 * time.Second

// A fault breaks something, and returns when it has mended it.
type fault struct {
	name   string
	inject func(dice *rand.Rand)
}

// A lane injects its faults one at a time, while other lanes do the same. So
// each service keeps one replica, and NATS a majority.
type lane struct {
	name   string
	faults []fault
	// calm is the mean rest between faults, in a run that goes on past the first round.
	calm time.Duration
}

// run injects every fault once, in the seed's order, and goes on for as long as more says.
func (l lane) run(w *world, more func() bool) {
	dice := dice(l.name)
	for round := 0; round == 0 || more(); round++ {
		for _, i := range dice.Perm(len(l.faults)) {
			if round > 0 {
				for until := time.Now().Add(between(dice, l.calm/2, l.calm*3/2)); more() && time.Now().Before(until); {
					time.Sleep(100 * time.Millisecond)
				}
				if !more() {
					return
				}
			}
			w.note(l.name + ": " + l.faults[i].name)
			l.faults[i].inject(dice)
		}
	}
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

func (w *world) lanes() []lane {
	return []lane{
		w.natsLane(), w.leaderLane(), w.backendLane(), w.keysLane(), w.serviceLane(gateway.Executor, 6*time.Second),
		w.serviceLane(gateway.MCP, 20*time.Second), w.serviceLane(gateway.Approver, 20*time.Second), w.serviceLane(gateway.Audit, 12*time.Second),
	}
}

func (w *world) backendLane() lane {
	l := lane{name: "backend", calm: 10 * time.Second}
	for _, m := range moods {
		l.faults = append(l.faults, fault{m.name, func(dice *rand.Rand) {
			w.backend.set(m, 0.3)
			time.Sleep(between(dice, time.Second, 3*time.Second))
			w.backend.set(well, 0)
		}})
	}
	return l
}

// keysLane runs the command again when another fault has interrupted it, as an operator is told to.
func (w *world) keysLane() lane {
	return lane{name: "keys", calm: 20 * time.Second, faults: []fault{{"rotate all", func(*rand.Rand) {
		var err error
		for range 5 {
			if err = w.RotateKeys(); err == nil {
				w.T.Logf("the keys were replaced by intent %d", w.intents.Load())
				return
			}
			w.T.Log(err)
		}
		w.T.Error(err)
	}}}}
}

func (w *world) serviceLane(service gateway.Service, calm time.Duration) lane {
	on := func(name string, harm func(*replica, *rand.Rand)) fault {
		return fault{name, func(dice *rand.Rand) {
			r := w.replicas[service][dice.IntN(len(w.replicas[service]))]
			r.down.Store(true)
			defer r.down.Store(false)
			harm(r, dice)
		}}
	}
	return lane{name: string(service), calm: calm, faults: []fault{
		on("kill", func(r *replica, dice *rand.Rand) {
			r.Kill()
			time.Sleep(between(dice, 0, 3*time.Second))
			w.revive(r.Member)
		}),
		on("pause", func(r *replica, _ *rand.Rand) {
			r.Pause()
			time.Sleep(pastLease)
			r.Resume()
		}),
		on("restart", func(r *replica, _ *rand.Rand) {
			if err := r.Terminate(); err != nil {
				w.T.Error(err)
			}
			w.revive(r.Member)
		}),
		on("cut its connections", func(r *replica, _ *rand.Rand) { r.proxy.Cut() }),
		on("stall its connections", func(r *replica, dice *rand.Rand) {
			r.proxy.Stall()
			time.Sleep(between(dice, time.Second, pastLease))
			r.proxy.Heal()
		}),
	}}
}

// revive starts a process as a supervisor would: again, if it gives up while NATS is electing.
func (w *world) revive(m *cluster.Member) {
	var err error
	for range 5 {
		m.Kill()
		m.Launch()
		if err = m.AwaitReady(); err == nil {
			return
		}
		logs := m.Logs()
		if strings.Contains(logs, "has lost data") {
			w.T.Errorf("%s took a whole store for a damaged one", m.Name)
		}
		w.T.Logf("%v: %s", err, logs[max(len(logs)-300, 0):])
	}
	w.T.Error(err)
}

// natsLane takes away the leader of INTENTS, which is the worst node to lose, or any node.
func (w *world) natsLane() lane {
	victim := func(dice *rand.Rand) *cluster.Member {
		i, anyNode := dice.IntN(len(w.NATS)), dice.IntN(4) == 0
		ctx, cancel := context.WithTimeout(w.T.Context(), time.Second)
		defer cancel()
		if stream, err := w.js.Stream(ctx, "INTENTS"); err == nil && !anyNode {
			i = max(0, slices.IndexFunc(w.NATS, func(m *cluster.Member) bool { return m.Name == stream.CachedInfo().Cluster.Leader }))
		}
		return w.NATS[i]
	}
	return lane{name: "nats", calm: 22 * time.Second, faults: []fault{
		{"kill", func(dice *rand.Rand) {
			m := victim(dice)
			w.outage("service resumed after a NATS node was killed", m.Kill)
			w.revive(m)
		}},
		{"pause", func(dice *rand.Rand) {
			m := victim(dice)
			w.outage("service resumed after a NATS node was paused", m.Pause)
			m.Resume()
			if err := m.AwaitReady(); err != nil {
				w.T.Error(err)
			}
		}},
	}}
}

// outage times how long it is until a call made after the harm has been approved, run and answered.
func (w *world) outage(name string, harm func()) {
	ctx, cancel := context.WithTimeout(w.T.Context(), 2*rig.Patience)
	defer cancel()
	out, resumed := context.WithCancel(ctx)
	defer resumed()
	began := time.Now()
	harm()
	var probes sync.WaitGroup
	var first sync.Once
	for ; out.Err() == nil; rest(out, 500*time.Millisecond) {
		probes.Go(func() {
			if _, ok := w.succeeds(ctx); ok {
				first.Do(func() { w.measure(name, time.Since(began)); resumed() })
			}
		})
	}
	probes.Wait()
	first.Do(func() { w.T.Errorf("no %s", name) })
}

func (w *world) leaderLane() lane {
	l := lane{name: "leader", calm: 20 * time.Second}
	for _, stream := range []string{"INTENTS", "KV_DECISIONS", "AUDIT", "LEDGER"} {
		l.faults = append(l.faults, fault{"step down from " + stream, func(dice *rand.Rand) {
			time.Sleep(between(dice, 0, 3*time.Second))
			for giveUp := time.Now().Add(rig.Patience); !w.stepDown(stream) && time.Now().Before(giveUp); {
				time.Sleep(time.Second)
			}
		}})
	}
	return l
}
