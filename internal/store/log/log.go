// Package log is the one thing that nodgate asks of its storage: a sequence of
// records that can be appended to, read and followed.
package log

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Log is safe for concurrent use, by any number of processes. Its records have
// ascending sequences and never change, though retention removes some.
//
// Every method outlasts an election or a lost connection, and then returns [ErrUnavailable].
// A filter is a subject that may have NATS's wildcards.
type Log interface {
	// Append stores a record if its subject still ends at w.After, and returns its
	// sequence once it is on disk. Of writes that race, exactly one succeeds and the others
	// get [ErrConflict]. After any error the same Write can be repeated: it is stored at most once.
	Append(ctx context.Context, w Write) (seq uint64, err error)

	// Last returns the newest record that matches, and Next the first at or after a
	// sequence, or nil. Both ask the leader. One that has just been deposed can be
	// behind, so only a successful Append proves that what was read is current.
	Last(ctx context.Context, filter string) (*Record, error)
	Next(ctx context.Context, filter string, from uint64) (*Record, error)

	// LastProven is Last, and is never behind. On a cluster that takes a write, so
	// it is for those who would otherwise answer or act on a record's being missing.
	LastProven(ctx context.Context, filter string) (*Record, error)

	// Scan returns the first few records that match from a sequence on, without skipping any.
	// It asks any replica, once, so it can stop short of the end.
	Scan(ctx context.Context, filter string, from uint64, most int) ([]Record, error)

	// Lasts returns the newest record on each of up to MaxLasts subjects. It asks any replica, once, so it can miss some and be behind on others.
	Lasts(ctx context.Context, subjects []string) []Record

	// End returns a sequence that a follower has to reach to have seen every
	// matching record that has been acknowledged or read.
	End(ctx context.Context, filter string) (uint64, error)

	// Follow passes each record after a sequence to handle, in order and once, until stop
	// is called. handle has a goroutine of its own, so it delays no writer and no other follower.
	Follow(ctx context.Context, after uint64, handle func(Record)) (stop func(), err error)
}

// MaxLasts is within the 1,024 subjects that NATS answers for at once.
const MaxLasts = 512

// Everything is the filter that matches every record.
const Everything = ">"

var (
	// ErrConflict means that somebody else wrote first, and that this write did not happen.
	ErrConflict = errors.New("another writer came first")
	// ErrRejected means that this write did not happen and never can, for instance because it is too large.
	ErrRejected error = intent.Refuse(intent.CodeTooLarge, "This is too large or too deeply nested for the gateway's store, so nothing was changed.")
	// ErrUnavailable means that NATS gave no usable answer. A write may or may not have happened.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrDamaged means that records which had been acknowledged are gone. What is left
	// could show a withdrawn intent as approved, or a spent decision as unspent.
	ErrDamaged = errors.New("the store has lost data")
)

// Damaged returns an [ErrDamaged] that says what to do about it.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s. Running on it could repeat a call. Move it aside for inspection, and then make a new store: "+
		"from a backup with nodgate restore, or an empty one with nodgate provision --fresh", ErrDamaged, fmt.Sprintf(format, args...))
}

// A Record is shared between its readers, and must not be changed.
type Record struct {
	Subject string
	Seq     uint64
	Header  nats.Header
	Data    []byte
	// At is when it was stored.
	At time.Time
}

// Number returns a header that holds one, or zero.
func (r *Record) Number(header string) uint64 {
	n, _ := strconv.ParseUint(r.Header.Get(header), 10, 64)
	return n
}

// After returns where the record's subject ended when it was appended.
func (r *Record) After() uint64 { return r.Number(jetstream.ExpectedLastSubjSeqHeader) }

// Token identifies the Write that stored the record.
func (r *Record) Token() string { return r.Header.Get(tokenHeader) }

const tokenHeader = "Nodgate-Write"

// A Write is a record that is yet to be appended.
type Write struct{ Record }

// NewWrite returns the write that follows the record at sequence after on a subject, or with zero begins the subject.
func NewWrite(subject string, after uint64, data []byte) Write {
	return Write{Record{Subject: subject, Data: data, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)},
		tokenHeader:                         {rand.Text()},
	}}}
}

// Expiring makes the record go by itself, somewhat later than ttl, unless that is zero.
func (w Write) Expiring(ttl time.Duration) Write {
	if ttl != 0 {
		w.Header.Set(jetstream.MsgTTLHeader, (ttl + ttl/10 + time.Minute).Round(time.Second).String())
	}
	return w
}

// Msg returns the write as NATS takes it.
func (w Write) Msg() *nats.Msg { return &nats.Msg{Subject: w.Subject, Header: w.Header, Data: w.Data} }

// scanRecords is how many records are asked for at a time. It is large since NATS counts all that match, for each request.
const scanRecords = 8192

// All yields every record that matches from a sequence on, up to the leader's last. An error ends it.
func All(ctx context.Context, l Log, filter string, from uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for {
			// The leader says whether there is more, and any replica supplies the bulk of it.
			first, err := l.Next(ctx, filter, from)
			if err != nil {
				yield(Record{}, err)
			}
			if first == nil || !yield(*first, nil) {
				return
			}
			from = first.Seq + 1
			more, _ := l.Scan(ctx, filter, from, scanRecords) // What it misses, the leader has.
			for _, record := range more {
				if from = record.Seq + 1; !yield(record, nil) {
					return
				}
			}
		}
	}
}
