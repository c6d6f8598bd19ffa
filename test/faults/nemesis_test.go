//go:build unix

package faults_test

import (
	"context"
	"math/rand/v2"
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

// A lane injects its faults one at a time, while other lanes do the same.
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
				for until := time.Now().Add(between(dice, l.calm/2, l.calm*3/2) * time.Duration(*calm)); more() && time.Now().Before(until); {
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
	return least + time.Duration(dice.Int64N(int64(max(most-least, 1))))
}

func (w *world) backendLane(calm time.Duration) lane {
	l := lane{name: "backend", calm: calm}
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
	return lane{name: "keys", calm: 80 * time.Second, faults: []fault{{"rotate all", func(*rand.Rand) {
		for giveUp := time.Now().Add(3 * rig.Patience); ; time.Sleep(time.Second) {
			output, err := w.rotation().CombinedOutput()
			if err == nil {
				w.seen.Rotations++
				return
			}
			if w.T.Logf("nodgate keys rotate: %v: %s", err, tail(string(output))); time.Now().After(giveUp) {
				w.T.Error("the keys could not be replaced")
				return
			}
		}
	}}}}
}

func tail(text string) string { return text[max(len(text)-300, 0):] }

// processFaults are those that any process of nodgate can have.
func (w *world) processFaults(service gateway.Service, pause, away time.Duration) []fault {
	return []fault{
		w.toAReplica(service, "kill", func(r *replica, dice *rand.Rand) {
			r.Kill()
			time.Sleep(between(dice, 0, away))
			w.revive(r.Member)
		}),
		w.toAReplica(service, "pause", func(r *replica, _ *rand.Rand) {
			r.Pause()
			time.Sleep(pause)
			r.Resume()
		}),
		w.toAReplica(service, "restart", func(r *replica, _ *rand.Rand) {
			if err := r.Terminate(); err != nil {
				w.T.Error(err)
			}
			w.revive(r.Member)
		}),
	}
}

func (w *world) toAReplica(service gateway.Service, name string, harm func(*replica, *rand.Rand)) fault {
	return fault{name, func(dice *rand.Rand) {
		r := w.replicas[service][dice.IntN(len(w.replicas[service]))]
		r.down.Store(true)
		defer r.down.Store(false)
		harm(r, dice)
	}}
}

// revive starts a process as a supervisor would: again, if it gives up while NATS is away.
func (w *world) revive(m *cluster.Member) {
	for giveUp := time.Now().Add(4 * rig.Patience); ; time.Sleep(200 * time.Millisecond) {
		m.Kill()
		before := len(m.Logs())
		m.Launch()
		err := m.AwaitReady()
		if err == nil {
			return
		}
		logs := m.Logs()[before:]
		if w.T.Logf("%v: %s", err, tail(logs)); strings.Contains(logs, "has lost data") {
			w.T.Errorf("%s took a whole store for a damaged one", m.Name)
		}
		if time.Now().After(giveUp) {
			w.T.Error(err)
			return
		}
	}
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
