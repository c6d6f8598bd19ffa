package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A Mode says what Open may make. None makes a stream beside others that hold records, since it would hide a loss.
type Mode int

const (
	// LookOnly makes nothing, and does not judge the servers.
	LookOnly Mode = iota
	// Existing makes only the streams that are kept in memory.
	Existing
	// Create also makes a store where there is none.
	Create
)

var (
	// ErrNoStore means that there is no store, and that none was to be made.
	ErrNoStore = errors.New("there is no store here")
	// ErrOlderFormat means that the store has to be upgraded first.
	ErrOlderFormat = errors.New("the store has format 1")
)

// Either of these in the metadata of DECISIONS keeps others from opening the store.
const (
	// TaskKey names the restore under way.
	TaskKey = "nodgate.restore"
	// UpgradeKey holds the format that an unfinished upgrade began with.
	UpgradeKey = "nodgate.upgrade"
)

// Survey returns the streams that exist.
func (c *Conn) Survey(ctx context.Context) (map[string]*jetstream.StreamInfo, error) {
	found := map[string]*jetstream.StreamInfo{}
	for _, want := range c.Streams() {
		info, err := c.Info(ctx, want.Name)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
		case err != nil:
			return nil, fmt.Errorf("stream %s: %w", want.Name, err)
		case info.Config.Metadata[FormatKey] == "":
			return nil, fmt.Errorf("stream %s exists but is not nodgate's; give nodgate a NATS account of its own", want.Name)
		default:
			found[want.Name] = info
		}
	}
	return found, nil
}

// Info describes a stream.
func (c *Conn) Info(ctx context.Context, name string) (info *jetstream.StreamInfo, err error) {
	err = log.Persist(ctx, func(ctx context.Context) error {
		stream, err := c.JetStream.Stream(ctx, name)
		if err == nil {
			info = stream.CachedInfo()
		}
		return err
	})
	return info, err
}

// Used reports whether any of the streams has ever held a record.
func Used(found map[string]*jetstream.StreamInfo) bool {
	for _, info := range found {
		if info.State.LastSeq > 0 && info.Config.Storage == jetstream.FileStorage {
			return true
		}
	}
	return false
}

func (c *Conn) provision(ctx context.Context, mode Mode) error {
	found, missing, err := c.inspect(ctx)
	if err == nil && len(missing) > 0 && Used(found) {
		// Another process may have made the rest, and begun to write, while this one looked.
		found, missing, err = c.inspect(ctx)
	}
	var lost []string
	for _, want := range missing {
		if want.Storage == jetstream.FileStorage {
			lost = append(lost, want.Name)
		}
	}
	switch {
	case err != nil:
		return err
	case len(lost) > 0 && Used(found) && c.Task == "":
		return log.Damaged("it has no stream %s", strings.Join(lost, " or "))
	case len(lost) > 0 && mode != Create:
		return ErrNoStore
	case mode == LookOnly:
		return nil
	}
	for _, want := range missing {
		if c.APIPrefix != "" {
			return fmt.Errorf("stream %s does not exist, and this NATS user may not create it; run nodgate provision with the provision user's keys", want.Name)
		}
		// Processes may race to do this: JetStream accepts the same definition any number of times.
		if err := log.Persist(ctx, func(ctx context.Context) error {
			_, err := c.JetStream.CreateStream(ctx, want)
			return err
		}); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return fmt.Errorf("making stream %s: %w", want.Name, err)
		}
	}
	return nil
}

// inspect checks the streams that exist, and returns those that do not.
func (c *Conn) inspect(ctx context.Context) (found map[string]*jetstream.StreamInfo, missing []jetstream.StreamConfig, err error) {
	if found, err = c.Survey(ctx); err != nil {
		return nil, nil, err
	}
	for _, want := range c.Streams() {
		if found[want.Name] == nil {
			missing = append(missing, want)
		} else if err := c.check(found[want.Name].Config, want); err != nil {
			return nil, nil, fmt.Errorf("stream %s: %w", want.Name, err)
		}
	}
	return found, missing, nil
}

func (c *Conn) check(got, want jetstream.StreamConfig) error {
	version, err := strconv.Atoi(got.Metadata[FormatKey])
	switch task := got.Metadata[TaskKey]; {
	case task != "" && task != c.Task:
		return errors.New("a restore of this store has not finished; wait for it, or run nodgate restore again")
	case err != nil || version > Format:
		return fmt.Errorf("it has format %.20s and this nodgate knows %d; upgrade nodgate", got.Metadata[FormatKey], Format)
	case version < Format || got.Metadata[UpgradeKey] != "":
		return ErrOlderFormat
	case got.Storage != want.Storage || got.PersistMode == jetstream.AsyncPersistMode:
		return errors.New("it acknowledges writes that are not on disk; it needs file storage and the default persist mode")
	case got.MaxAge != want.MaxAge || got.Discard != want.Discard || got.AllowRollup || got.Retention != jetstream.LimitsPolicy ||
		got.MaxMsgsPerSubject > 0 && (want.MaxMsgsPerSubject == 0 || got.MaxMsgsPerSubject < want.MaxMsgsPerSubject):
		return fmt.Errorf("it could drop records; it needs the limits retention policy, max age %v, discard policy new, no rollups, and %d messages per subject (0 is no limit)",
			want.MaxAge, want.MaxMsgsPerSubject)
	case !slices.Equal(slices.Sorted(slices.Values(got.Subjects)), slices.Sorted(slices.Values(want.Subjects))) || got.Sealed || got.NoAck:
		return fmt.Errorf("it would not take nodgate's writes; it needs the subjects %v, with acknowledgements and unsealed", want.Subjects)
	case got.SubjectTransform != nil || len(got.Sources) > 0:
		return errors.New("it would hold records that nodgate did not write there; remove its subject transform and its sources")
	case got.MaxMsgSize > 0 && int64(got.MaxMsgSize) < c.MaxPayload():
		return fmt.Errorf("it takes smaller messages than its server; run: nats stream edit %s --max-msg-size=-1", want.Name)
	case want.AllowMsgTTL && !got.AllowMsgTTL:
		return fmt.Errorf("it does not allow per-message TTLs; run: nats stream edit %s --allow-msg-ttl", want.Name)
	case want.AllowDirect && !got.AllowDirect:
		return fmt.Errorf("it does not allow direct gets; run: nats stream edit %s --allow-direct", want.Name)
	case got.Replicas < want.Replicas:
		c.logger.Warn("a stream has fewer replicas than nats.replicas; raise them with nats stream edit --replicas",
			"stream", want.Name, "replicas", got.Replicas, "configured", want.Replicas)
	}
	return nil
}

// Weaknesses returns what is wrong with the streams, short of what Open refuses. Each says its fix.
func (s *Store) Weaknesses(ctx context.Context) (weaknesses []error, err error) {
	found, err := s.Survey(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range guarded {
		weak := func(is bool, format string, args ...any) {
			if is {
				weaknesses = append(weaknesses, fmt.Errorf("%s %s", name, fmt.Sprintf(format, args...)))
			}
		}
		info := found[name]
		if weak(info == nil, "is gone; restore a backup"); info == nil {
			continue
		}
		got := info.Config
		weak(got.Replicas < s.Replicas, "has %d replicas and nats.replicas is %d; run: nats stream edit %s --replicas %[2]d", got.Replicas, s.Replicas, name)
		weak(got.MaxMsgs > 0, "stops at %d messages, without warning; run: nats stream edit %s --max-msgs=-1", got.MaxMsgs, name)
		weak(name == Intents && got.DenyPurge || name == Keys && got.DenyDelete, "denies deletes or purges, so retention cannot work; restore a backup into new streams")
		if info.Cluster != nil {
			for _, peer := range info.Cluster.Replicas {
				weak(peer.Offline || !peer.Current && peer.Active > 5*time.Second, "has a replica on %s that is offline or behind; bring that server back", peer.Name)
			}
		}
	}
	return weaknesses, nil
}
