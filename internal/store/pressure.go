package store

import (
	"context"
	"fmt"
	"math"
	"time"
)

// A Backlog is what the audit log has yet to cover.
type Backlog struct {
	// End is the newest record of INTENTS.
	End     uint64
	Records uint64
	// Age is that of the oldest record which waits.
	Age time.Duration
}

// AuditBacklog finds out how far behind the audit log is.
func (s *Store) AuditBacklog(ctx context.Context) (backlog Backlog, err error) {
	after := s.silent.Load()
	if after == 0 || s.echo == nil {
		head, err := s.AuditHead(ctx)
		if err != nil {
			return backlog, err
		}
		after = max(after, head.Through)
	}
	if backlog.End, err = s.End(ctx); err != nil {
		return backlog, err
	}
	for after < backlog.End {
		record, at, err := s.recordAfter(ctx, after)
		if record.Seq == 0 {
			return backlog, err
		}
		// Notes that make no entry do not move the audit log on, and do not wait for it.
		if record.Notes == nil || len(record.Notes.Activities) > 0 {
			backlog.Records, backlog.Age = max(backlog.End, record.Seq)-record.Seq+1, max(time.Since(at), 0)
			break
		}
		after = record.Seq
		s.silence(after)
	}
	return backlog, nil
}

func (s *Store) silence(through uint64) {
	for old := s.silent.Load(); old < through && !s.silent.CompareAndSwap(old, through); {
		old = s.silent.Load()
	}
}

// recordAfter returns the next record of INTENTS, if there is one, and when it was stored.
func (s *Store) recordAfter(ctx context.Context, seq uint64) (record Record, at time.Time, err error) {
	if found, ok := s.echo.get(seq + 1); ok {
		return found.record(), found.at, nil
	}
	msg, err := s.next(ctx, intentsStream, ">", seq+1)
	if msg == nil {
		return record, at, err
	}
	return s.parse(msg), msg.at, nil
}

// Usage is how much is stored, and how much could be.
type Usage struct {
	Used int64
	// Limits holds each bound that can be seen from here.
	Limits []Limit
}

// A Limit is one bound on what can be stored.
type Limit struct {
	Name string
	// Size is zero for a disk, which is shared with others.
	Size, Free int64
}

// Usage asks NATS and, if that is embedded, the disk. An external server does
// not tell an account its max_file_store, nor how full its disk is.
func (s *Store) Usage(ctx context.Context) (usage Usage, err error) {
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return usage, err
	}
	stream, err := s.js.Stream(ctx, intentsStream)
	if err != nil {
		return usage, err
	}
	info := stream.CachedInfo()
	replicas := int64(max(info.Config.Replicas, 1))
	add := func(name string, size, used int64) {
		if size > 0 {
			usage.Limits = append(usage.Limits, Limit{Name: name, Size: size, Free: size - used})
		}
	}
	// An account is charged for every replica. A tier's limit is for one, and an account's for all.
	tier, tiered := account.Tiers[fmt.Sprintf("R%d", replicas)]
	if !tiered {
		tier = account.Tier
		tier.Limits.MaxStore /= replicas
	}
	usage.Used = signed(tier.Store) / replicas
	add("the NATS account's storage limit", tier.Limits.MaxStore, usage.Used)
	add("the max_bytes of "+intentsStream, info.Config.MaxBytes, signed(info.State.Bytes))
	if s.conn.server == nil {
		return usage, nil
	}
	embedded := s.conn.server.JetStreamConfig()
	if embedded == nil {
		return usage, ErrUnavailable
	}
	add("the embedded store's share of the disk", embedded.MaxStore, usage.Used)
	free, err := DiskFree(embedded.StoreDir)
	usage.Limits = append(usage.Limits, Limit{Name: "the disk", Free: free})
	return usage, err
}

func signed(n uint64) int64 { return int64(min(n, math.MaxInt64)) }
