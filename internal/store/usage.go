package store

import (
	"context"
	"fmt"
	"math"
)

// Usage is how much is stored, and how much could be.
type Usage struct {
	Used int64
	// Limits holds each bound that can be seen from here.
	Limits []Limit
}

// A Limit is one bound on what can be stored.
type Limit struct {
	Name string
	// Stream is set if the limit is on that one alone.
	Stream string
	// Size is zero for a disk, which is shared with others.
	Size, Free int64
}

// Usage asks NATS and, if that is embedded, the disk. An external server does
// not tell an account its max_file_store, nor how full its disk is.
func (c *Conn) Usage(ctx context.Context) (usage Usage, err error) {
	account, err := c.JetStream.AccountInfo(ctx)
	if err != nil {
		return usage, err
	}
	stream, err := c.JetStream.Stream(ctx, Intents)
	if err != nil {
		return usage, err
	}
	info := stream.CachedInfo()
	replicas := int64(max(info.Config.Replicas, 1))
	add := func(name, stream string, size, used int64) {
		if size > 0 {
			usage.Limits = append(usage.Limits, Limit{Name: name, Stream: stream, Size: size, Free: size - used})
		}
	}
	// An account is charged for every replica. A tier's limit is for one, and an account's for all.
	tier, tiered := account.Tiers[fmt.Sprintf("R%d", replicas)]
	if !tiered {
		tier = account.Tier
		tier.Limits.MaxStore /= replicas
	}
	usage.Used = signed(tier.Store) / replicas
	add("the NATS account's storage limit", "", tier.Limits.MaxStore, usage.Used)
	add("the max_bytes of "+Intents, Intents, info.Config.MaxBytes, signed(info.State.Bytes))
	if c.Embedded == nil {
		return usage, nil
	}
	share, free, err := c.Embedded.Room()
	add("the embedded store's share of the disk", "", share, usage.Used)
	usage.Limits = append(usage.Limits, Limit{Name: "the disk", Free: free})
	return usage, err
}

func signed(n uint64) int64 { return int64(min(n, math.MaxInt64)) }

// MetaKeys counts the subjects of META.
func (s *Store) MetaKeys(ctx context.Context) (uint64, error) {
	info, err := s.Info(ctx, Meta)
	if err != nil {
		return 0, err
	}
	return info.State.NumSubjects, nil
}
