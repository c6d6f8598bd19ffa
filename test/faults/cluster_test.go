//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestPromisesHoldInACluster(t *testing.T) {
	t.Parallel()
	w := prepareCluster(t, everything)
	nats, lanes := w.natsLane(), []lane{w.leaderLane(), w.backendLane(8 * time.Second), w.keysLane()}
	if *long > 0 && !*targets {
		nats.calm, nats.faults = 10*time.Second, slices.Concat(nats.faults, w.routeFaults(w.cluster.ProxyRoutes()), w.majorityFaults())
		lanes = append(lanes, w.clockLane())
	}
	w.start()
	lanes = append(lanes, nats, w.serviceLane(gateway.Executor, 6*time.Second),
		w.serviceLane(gateway.MCP, 12*time.Second), w.serviceLane(gateway.Approver, 12*time.Second), w.serviceLane(gateway.Audit, 12*time.Second))
	w.judge(lanes, 96)
}

// A clusterWorld runs the files in deploy/.
type clusterWorld struct {
	*world
	cluster *cluster.Cluster
	js      jetstream.JetStream
}

// prepareCluster starts nothing.
func prepareCluster(t *testing.T, yaml string) *clusterWorld {
	b := newBackend(t)
	c := cluster.Prepare(t, b.behind(yaml))
	w := &clusterWorld{world: newWorld(c.Rig, b), cluster: c}
	w.rotation, w.members = c.Rotation, slices.Clone(c.NATS)
	for _, service := range append(slices.Concat(gateway.Services, gateway.Services), gateway.Executor) {
		m, proxy := c.DefineProxied(service)
		w.members, w.replicas[service] = append(w.members, m), append(w.replicas[service], &replica{Member: m, proxy: proxy})
	}
	return w
}

func (w *clusterWorld) gateways() []*cluster.Member { return w.members[len(w.cluster.NATS):] }

func (w *clusterWorld) start() {
	w.cluster.Provision()
	w.js = w.cluster.JetStream()
	w.reviveAll(w.gateways())
}

func (w *clusterWorld) reviveAll(members []*cluster.Member) {
	var starts []func()
	for _, m := range members {
		starts = append(starts, func() { w.revive(m) })
	}
	together(starts...)
}

// serviceLane harms one replica at a time.
func (w *clusterWorld) serviceLane(service gateway.Service, calm time.Duration) lane {
	return lane{name: string(service), calm: calm, faults: append(w.processFaults(service, pastLease, 3*time.Second),
		w.toAReplica(service, "cut its connections", func(r *replica, _ *rand.Rand) { r.proxy.Cut() }),
		w.toAReplica(service, "stall its connections", func(r *replica, dice *rand.Rand) {
			r.proxy.Stall()
			time.Sleep(between(dice, time.Second, pastLease))
			r.proxy.Heal()
		}),
	)}
}

// victim returns the number of the leader of INTENTS, which is the worst node to lose, or of any node.
func (w *clusterWorld) victim(dice *rand.Rand) int {
	i, anyNode := dice.IntN(len(w.cluster.NATS)), dice.IntN(4) == 0
	ctx, cancel := context.WithTimeout(w.T.Context(), time.Second)
	defer cancel()
	if stream, err := w.js.Stream(ctx, "INTENTS"); err == nil && !anyNode {
		i = max(0, slices.IndexFunc(w.cluster.NATS, func(m *cluster.Member) bool { return m.Name == stream.CachedInfo().Cluster.Leader }))
	}
	return i
}

func (w *clusterWorld) awaitNATS() {
	for _, m := range w.cluster.NATS {
		if err := m.AwaitReady(); err != nil {
			w.T.Error(err)
		}
	}
}

func (w *clusterWorld) natsLane() lane {
	return lane{name: "nats", calm: 22 * time.Second, faults: []fault{
		{"kill", func(dice *rand.Rand) {
			m := w.cluster.NATS[w.victim(dice)]
			w.outage("service resumed after a NATS node was killed", m.Kill)
			w.revive(m)
		}},
		{"pause", func(dice *rand.Rand) {
			m := w.cluster.NATS[w.victim(dice)]
			w.outage("service resumed after a NATS node was paused", m.Pause)
			m.Resume()
			w.awaitNATS()
		}},
	}}
}

// pastDeposal outlasts an election, and the time for which a leader that is cut off goes on answering.
const pastDeposal = 22 * time.Second

// routeFaults part the nodes from each other. Services still reach every one.
func (w *clusterWorld) routeFaults(routes cluster.Routes) []fault {
	part := func(proxies []*cluster.Proxy, lasts time.Duration) {
		for _, proxy := range proxies {
			proxy.Stall()
		}
		time.Sleep(lasts)
		w.outage("service resumed after the routes came back", func() {
			for _, proxy := range proxies {
				proxy.Heal()
			}
		})
		w.awaitNATS()
	}
	return []fault{
		{"cut one node off", func(dice *rand.Rand) { part(routes.Of(w.victim(dice)), between(dice, 12*time.Second, pastDeposal)) }},
		{"part two nodes", func(dice *rand.Rand) {
			part(routes.Of(w.victim(dice))[dice.IntN(2):][:1], between(dice, 5*time.Second, pastDeposal))
		}},
		{"part all nodes", func(dice *rand.Rand) { part(routes, between(dice, 2*time.Second, 12*time.Second)) }},
		{"reset the routes", func(*rand.Rand) {
			for _, proxy := range routes {
				proxy.Cut()
			}
		}},
	}
}

// majorityFaults stop all work until they are mended.
func (w *clusterWorld) majorityFaults() []fault {
	lose := func(name string, nodes int, harm func(*cluster.Member), mend func([]*cluster.Member)) fault {
		return fault{name, func(dice *rand.Rand) {
			lost := slices.Concat(w.cluster.NATS, w.cluster.NATS)[w.victim(dice):][:nodes]
			for _, m := range lost {
				harm(m)
			}
			time.Sleep(between(dice, 2*time.Second, 17*time.Second))
			w.outage("service resumed after a majority came back", func() { mend(lost) })
			w.awaitNATS()
		}}
	}
	return []fault{
		lose("kill two", 2, (*cluster.Member).Kill, w.reviveAll),
		lose("kill all", 3, (*cluster.Member).Kill, w.reviveAll),
		lose("pause two", 2, (*cluster.Member).Pause, func(lost []*cluster.Member) {
			for _, m := range lost {
				m.Resume()
			}
		}),
	}
}

func (w *clusterWorld) leaderLane() lane {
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

func (w *clusterWorld) stepDown(stream string) bool {
	reply, err := w.js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN."+stream, nil, time.Second)
	return err == nil && bytes.Contains(reply.Data, []byte(`"success":true`))
}
