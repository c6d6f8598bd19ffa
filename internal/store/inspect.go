package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrNotProvisioned is what Open returns for a missing stream that it may not create.
var ErrNotProvisioned = errors.New("it does not exist yet")

// Weaknesses returns what is wrong with the streams, short of what Open refuses. Each says its fix.
func (s *Store) Weaknesses(ctx context.Context) (found []error, err error) {
	for _, name := range []string{intentsStream, decisionsStream, auditStream, ledgerStream} {
		stream, err := s.js.Stream(ctx, name)
		if err != nil {
			return found, err
		}
		info := stream.CachedInfo()
		weak := func(is bool, format string, args ...any) {
			if is {
				found = append(found, fmt.Errorf("%s %s", name, fmt.Sprintf(format, args...)))
			}
		}
		got := info.Config
		weak(got.Replicas < s.conn.Replicas, "has %d replicas and nats.replicas is %d; run: nats stream edit %s --replicas %[2]d", got.Replicas, s.conn.Replicas, name)
		weak(got.Retention != jetstream.LimitsPolicy, "drops records once they are read; restore it with the limits retention policy")
		weak(got.MaxMsgs > 0, "stops at %d messages, without warning; run: nats stream edit %s --max-msgs=-1", got.MaxMsgs, name)
		weak(name == intentsStream && got.MaxMsgsPerSubject > 0, "drops an intent's oldest events; run: nats stream edit %s --max-msgs-per-subject=-1", name)
		weak(name == intentsStream && (got.DenyDelete || got.DenyPurge), "denies deletes or purges, so retention cannot work; restore a backup into new streams")
		if info.Cluster != nil {
			for _, peer := range info.Cluster.Replicas {
				weak(peer.Offline || !peer.Current && peer.Active > 5*time.Second, "has a replica on %s that is offline or behind; bring that server back", peer.Name)
			}
		}
	}
	return found, nil
}
