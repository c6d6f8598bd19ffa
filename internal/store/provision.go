package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// provision checks a stream, and creates it if it is missing. Processes may
// race to do so: JetStream accepts the same definition any number of times.
func (s *Store) provision(ctx context.Context, want jetstream.StreamConfig) error {
	var stream jetstream.Stream
	err := s.persist(ctx, func(ctx context.Context) (err error) {
		stream, err = s.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) && s.conn.apiPrefix == "" && !s.conn.LookOnly {
			stream, err = s.js.CreateStream(ctx, want)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = s.js.Stream(ctx, want.Name)
		}
		return err
	})
	switch missing := errors.Is(err, jetstream.ErrStreamNotFound); {
	case missing && s.conn.LookOnly:
		return ErrNotProvisioned
	case missing:
		return errors.New("it does not exist, and this NATS user may not create it; run nodgate provision with the provision user's keys")
	case err != nil:
		return err
	}
	got := stream.CachedInfo().Config
	version, err := strconv.Atoi(got.Metadata[formatKey])
	switch {
	case err != nil:
		return errors.New("it exists but is not nodgate's; give nodgate a NATS account of its own")
	case version > format:
		return fmt.Errorf("it has format %d and this nodgate knows %d; upgrade nodgate", version, format)
	case got.Storage != want.Storage || got.PersistMode == jetstream.AsyncPersistMode:
		return errors.New("it acknowledges writes that are not on disk; it needs file storage and the default persist mode")
	case got.MaxAge != want.MaxAge || got.Discard != want.Discard || got.AllowRollup:
		return fmt.Errorf("it could drop records; it needs max age %v, discard policy new and no rollups", want.MaxAge)
	case got.Replicas < want.Replicas:
		s.log.Warn("a stream has fewer replicas than nats.replicas; raise them with nats stream edit --replicas",
			"stream", want.Name, "replicas", got.Replicas, "configured", want.Replicas)
	}
	return s.conn.checkRestore(got)
}
