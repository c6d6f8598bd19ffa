package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

func create(ctx context.Context, conn *store.Conn, config jetstream.StreamConfig) error {
	return log.Persist(ctx, func(ctx context.Context) error {
		_, err := conn.JetStream.CreateStream(ctx, config)
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) && config.Name == workStream {
			return nil // Another process has made it with other replicas.
		}
		return err
	})
}

func update(ctx context.Context, conn *store.Conn, config jetstream.StreamConfig) error {
	return log.Persist(ctx, func(ctx context.Context) error {
		_, err := conn.JetStream.UpdateStream(ctx, config)
		return err
	})
}

// remove deletes a stream, or what an interrupted deletion has left of it.
func remove(ctx context.Context, conn *store.Conn, name string) error {
	if conn.Embedded != nil {
		if err := errors.Join(context.Cause(ctx), conn.Embedded.SetAcknowledged(name, 0)); err != nil {
			return err
		}
	}
	err := log.Persist(ctx, func(ctx context.Context) error {
		if err := conn.JetStream.DeleteStream(ctx, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
	if err == nil && conn.Embedded != nil {
		err = conn.Embedded.RemoveRemains(name)
	}
	return err
}

// settingsAfter returns today's settings of a stream, with the size and the place that an operator has given it.
func settingsAfter(conn *store.Conn, old jetstream.StreamConfig) jetstream.StreamConfig {
	config := conn.Config(old.Name)
	config.Replicas, config.MaxBytes, config.Placement, config.Compression = old.Replicas, old.MaxBytes, old.Placement, old.Compression
	return config
}

// closed returns settings with which a stream takes no writes.
func closed(config jetstream.StreamConfig) jetstream.StreamConfig {
	config.Subjects = []string{"nodgate.closed." + config.Name + ".*"}
	return config
}

// sealingGrowth is about what sealing adds to a record, and to KEYS for it.
const sealingGrowth = 256

// checkRoom looks for room for the copies, and for the streams to grow. An external server does not tell how full its disk is.
func checkRoom(ctx context.Context, conn *store.Conn, found map[string]*jetstream.StreamInfo) error {
	var needed uint64
	for _, name := range rewritten {
		needed += found[name].State.Bytes + 2*sealingGrowth*found[name].State.Msgs
	}
	usage, err := conn.Usage(ctx)
	for _, limit := range usage.Limits {
		if free := uint64(max(limit.Free, 0)); free < needed && limit.Stream == "" {
			return fmt.Errorf("it takes %s for a while, and %s has %s left", humanize.IBytes(needed), limit.Name, humanize.IBytes(free))
		}
	}
	return err
}

// goneWithin is how soon NATS notices that a process which has ended is no longer reading.
const goneWithin = 2 * time.Second

// checkUnused looks for format 1 gateways, each of which always has a request for records of INTENTS waiting.
func checkUnused(ctx context.Context, conn *store.Conn) error {
	stream, err := conn.JetStream.Stream(ctx, store.Intents)
	if err != nil {
		return err
	}
	for giveUp := time.Now().Add(goneWithin); ; {
		readers, consumers := 0, stream.ListConsumers(ctx)
		for consumer := range consumers.Info() {
			if consumer.Config.Durable == "" && consumer.NumWaiting > 0 {
				readers++
			}
		}
		if err := consumers.Err(); err != nil || readers == 0 {
			return err
		}
		if time.Now().After(giveUp) {
			return errors.New("gateways of the older version are still running on it; stop them all, and if they have only just gone, try again in 30 seconds")
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// awaitReplicas returns once most of a stream's servers have it. NATS restores it on one, and the others catch up.
func awaitReplicas(ctx context.Context, conn *store.Conn, copied sealedCopy) error {
	// A server counts as current until it has said what it lacks, so one look is not enough.
	for looks := 0; ; {
		info, err := conn.Info(ctx, copied.Config.Name)
		if err != nil {
			return err
		}
		if info.State.LastSeq != copied.LastSeq {
			return fmt.Errorf("it ends at record %d, and should at %d", info.State.LastSeq, copied.LastSeq)
		}
		if info.Cluster == nil || info.Config.Replicas <= 1 {
			return nil
		}
		if looks++; 1+len(slices.DeleteFunc(info.Cluster.Replicas, behind)) <= info.Config.Replicas/2 {
			looks = 0
		} else if looks == 5 {
			return nil
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func behind(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline || peer.Lag > 0 }
