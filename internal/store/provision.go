package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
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
	if errors.Is(err, jetstream.ErrStreamNotFound) && s.conn.LookOnly {
		return ErrNotProvisioned
	} else if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.New("it does not exist, and this NATS user may not create it; run nodgate provision with the provision user's keys")
	} else if err != nil {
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

// serverFacts is the one request that shows a client how servers sync. Only the
// system account answers it, so the client's account has to import it.
const serverFacts = "$SYS.REQ.SERVER.PING.VARZ"

// checkSync refuses a NATS that says it acknowledges writes before they are on disk.
func (c *Conn) checkSync(allowUnsynced bool, log *slog.Logger) error {
	unsynced, allAnswered, err := c.unsyncedServers()
	switch {
	case err != nil:
		return fmt.Errorf("asking NATS how it syncs: %w", err)
	case len(unsynced) > 0 && !allowUnsynced:
		return fmt.Errorf("NATS (%s) acknowledges writes before they are on disk, so a power cut could let a call run twice; "+
			"set sync_interval: always in its jetstream block, or accept that with nats.allow_unsynced", strings.Join(unsynced, ", "))
	case len(unsynced) > 0:
		log.Warn("NATS acknowledges writes before they are on disk, as nats.allow_unsynced permits", "servers", unsynced)
	case !allAnswered && !allowUnsynced:
		log.Warn("cannot tell whether every NATS server syncs before it acknowledges; each needs sync_interval: always", "unanswered", serverFacts)
	}
	return nil
}

func (c *Conn) unsyncedServers() (unsynced []string, allAnswered bool, err error) {
	answers, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = answers.Unsubscribe() }() // Fails only if the connection is gone.
	if err := c.PublishRequest(serverFacts, answers.Subject, nil); err != nil {
		return nil, false, err
	}
	giveUp := time.Now().Add(attemptTimeout)
	for answered, servers := 0, 1; answered < servers; {
		msg, err := answers.NextMsg(time.Until(giveUp))
		if err != nil {
			return unsynced, false, nil //nolint:nilerr // Silence is an answer: it cannot be told.
		}
		facts, err := decode[struct {
			Data struct {
				Name      string               `json:"server_name"`
				JetStream server.JetStreamVarz `json:"jetstream"`
			} `json:"data"`
		}](msg.Data)
		if err != nil {
			return nil, false, err
		}
		js := facts.Data.JetStream
		if js.Config == nil {
			continue
		}
		if answered++; !js.Config.SyncAlways {
			unsynced = append(unsynced, facts.Data.Name)
		}
		if js.Meta != nil {
			servers = max(servers, js.Meta.Size)
		}
	}
	return unsynced, true, nil
}
