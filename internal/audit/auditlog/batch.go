// Package auditlog keeps the audit log in AUDIT, as signed batches of entries, and searches it.
package auditlog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subject         = "nodgate.audit.log"
	indexSubjects   = "$KV.META.audit."
	signatureHeader = "Nodgate-Signature"
)

// A Log is the audit log in its store. Anybody can read it, and only a signer can extend it.
type Log struct {
	batches, meta log.Log
	logger        *slog.Logger
	// summaries are those of the last batches that this process wrote, for searching and indexing without a read.
	summaries *lru.Cache[uint64, entry.Summary]
	// covered is a record of INTENTS up to which nothing waits for the log, and appended when this process last extended it.
	covered  log.Progress
	appended atomic.Pointer[time.Time]
}

// New returns the log in AUDIT, whose search index is in META.
func New(audit, meta log.Log, logger *slog.Logger) *Log {
	return &Log{batches: audit, meta: meta, logger: logger, summaries: log.NewCache[uint64, entry.Summary](segmentBatches)}
}

// A Batch is one message of AUDIT: a line of JSON, and then a line for each
// entry. Each is appended after the one before, and says how much of INTENTS it
// covers, so the log cannot fork, skip or repeat.
type Batch struct {
	// Seq numbers the batches from one. The zero Batch stands before the first.
	Seq uint64 `json:"-"`
	// Through is the last record of INTENTS that this batch and those before it cover.
	Through uint64 `json:"through"`
	// Origin names the tree that the batch extends, and Start is that tree's first batch.
	Origin string `json:"origin"`
	Start  uint64 `json:"start"`
	// Before is the tree without this batch's entries; Checkpoint signs it with them.
	Before     proof.Tree `json:"before"`
	Checkpoint string     `json:"checkpoint"`
	// Keys are all the checkpoint keys that the log has had, newest first.
	Keys []string `json:"keys"`
	// Compromised holds, for each of them that was replaced as compromised, the first batch that it has no say in.
	Compromised map[string]uint64 `json:"compromised,omitempty"`
	Summary     entry.Summary     `json:"summary"`
	// Openings are for the receipts of the intents that begin here. They are sealed, and no entry holds them.
	Openings map[intent.ID][]byte `json:"openings,omitempty"`
	// Lines are the entries, as the bytes that were hashed.
	Lines [][]byte `json:"-"`

	data, signature []byte
}

// Size is the number of entries in the origin up to the end of the batch.
func (b *Batch) Size() int64 { return b.Before.Size + int64(len(b.Lines)) }

// KeyList returns the log's keys as a verifier takes them, with a mark on those that count for nothing from a batch on.
func (b *Batch) KeyList(seq uint64) string {
	var list strings.Builder
	for _, key := range b.Keys {
		if from, ok := b.Compromised[key]; ok && from <= seq {
			list.WriteString(proof.CompromisedMark)
		}
		list.WriteString(key + "\n")
	}
	return list.String()
}

// Entries decodes the batch's lines, without their nonces.
func (b *Batch) Entries() (entries []entry.Entry, err error) {
	entries = make([]entry.Entry, len(b.Lines))
	for i, line := range b.Lines {
		if entries[i], err = b.decode(line); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (b *Batch) decode(line []byte) (entry.Entry, error) {
	logged, err := log.Decode[entry.Entry](line)
	if err != nil {
		return entry.Entry{}, fmt.Errorf("batch %d of AUDIT cannot be read: %w", b.Seq, err)
	}
	logged.Nonce = ""
	return *logged, nil
}

// signed includes the batch's place, so that an old batch cannot be replayed as the head.
func (b *Batch) signed() []byte {
	return fmt.Appendf(nil, "nodgate batch v1\nseq %d\nsha256:%x\n", b.Seq, sha256.Sum256(b.data))
}

// SignedBy reports whether one of the keys wrote exactly this batch, at this place.
func (b *Batch) SignedBy(keys proof.Keys) bool { return keys.Signed(b.signed(), b.signature) }

// Head returns the newest batch, unchecked.
func (l *Log) Head(ctx context.Context) (*Batch, error) {
	return parseBatch(l.batches.Last(ctx, subject))
}

// Batch returns the batch at seq, unchecked, or the zero batch if there is none yet.
func (l *Log) Batch(ctx context.Context, seq uint64) (*Batch, error) {
	return parseBatch(l.batches.Next(ctx, subject, seq))
}

func parseBatch(msg *log.Record, err error) (*Batch, error) {
	if msg == nil {
		return &Batch{}, err
	}
	lines := bytes.Split(msg.Data, []byte("\n"))
	batch, err := log.Decode[Batch](lines[0])
	if err != nil {
		return batch, fmt.Errorf("batch %d of AUDIT cannot be read: %w", msg.Seq, err)
	}
	batch.Seq, batch.Lines, batch.data, batch.signature = msg.Seq, lines[1:], msg.Data, signatureOf(msg)
	return batch, nil
}

// Data returns the batch as its record holds it.
func (b *Batch) Data() ([]byte, error) {
	header, err := log.Encode(b)
	return bytes.Join(slices.Concat([][]byte{header}, b.Lines), []byte("\n")), err
}

// Sign returns the write that stores the batch at its Seq.
func (b *Batch) Sign(signer *proof.Signer) (_ log.Write, err error) {
	if b.data, err = b.Data(); err != nil {
		return log.Write{}, err
	}
	return withSignature(log.NewWrite(subject, b.Seq-1, b.data), b.signed(), signer), nil
}

// Append signs and stores a batch, or returns ErrConflict if its Seq is taken.
func (l *Log) Append(ctx context.Context, b *Batch, signer *proof.Signer) error {
	w, err := b.Sign(signer)
	if err != nil {
		return err
	}
	seq, err := l.batches.Append(ctx, w)
	if err == nil && seq != b.Seq {
		return fmt.Errorf("batch %d of AUDIT was stored at %d, so batches have been removed", b.Seq, seq)
	} else if err == nil {
		l.covered.Raise(b.Through)
		l.appended.Store(new(time.Now()))
		l.summaries.Add(seq, b.Summary)
	}
	return err
}
