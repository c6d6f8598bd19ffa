package auditlog

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// segmentBatches is how many batches' summaries one record of the search index holds.
const segmentBatches = 128

// A Reader reads the log up to a head. It believes only the batches and
// index records that the log's keys signed, so nothing can be hidden from its searches.
type Reader struct {
	log  *Log
	head *Batch
	keys proof.Keys
	// signer is nil for Browse, which checks nothing and writes nothing.
	signer *proof.Signer
}

// Reader takes a head that the caller has verified.
func (l *Log) Reader(head *Batch, keys proof.Keys, signer *proof.Signer) Reader {
	return Reader{log: l, head: head, keys: keys, signer: signer}
}

// Batch returns a batch, if it is as it was written.
func (r Reader) Batch(ctx context.Context, seq uint64) (*Batch, error) {
	batch, err := r.log.Batch(ctx, seq)
	if errors.Is(err, log.ErrUnavailable) || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	if err != nil || batch.Seq != seq || r.signer != nil && !batch.SignedBy(r.keysAt(seq)) {
		return nil, intent.Refuse(intent.CodeUnavailable, "Batch %d of the audit log is missing or was changed in the store, so nothing that rests on it is given out.", seq)
	}
	return batch, nil
}

// keysAt returns the keys that count for a batch. A compromised one keeps those from before it was replaced.
func (r Reader) keysAt(seq uint64) proof.Keys {
	if len(r.head.Compromised) == 0 {
		return r.keys
	}
	keys, _ := proof.ParseKeys(r.head.KeyList(seq)) // The head has been verified.
	return keys
}

// Index adds to the search index if the head completes a segment of it.
func (r Reader) Index(ctx context.Context) (err error) {
	if r.head.Seq%segmentBatches == 0 {
		_, err = r.segment(ctx, r.head.Seq/segmentBatches-1)
	}
	return err
}

// Reindex makes the whole index, which a new origin starts without.
func (r Reader) Reindex(ctx context.Context) (err error) {
	for n := uint64(0); err == nil && n < r.head.Seq/segmentBatches; n++ {
		_, err = r.segment(ctx, n)
	}
	return err
}

// segment reads a segment, or makes it, so one that is missing or forged costs
// only time. Its name has the head's origin, since a restore can reuse sequences.
func (r Reader) segment(ctx context.Context, n uint64) ([]entry.Summary, error) {
	subject := fmt.Sprintf("%s%s.%d", indexSubjects, intent.Hash(r.head.Origin)[:12], n)
	msg, err := r.log.meta.Last(ctx, subject)
	if err != nil {
		return nil, err
	}
	var revision uint64
	if msg != nil {
		stored, err := log.Decode[[]entry.Summary](msg.Data)
		if err == nil && len(*stored) == segmentBatches && (r.signer == nil || r.keys.Signed(signedSegment(subject, msg.Data), signatureOf(msg))) {
			return *stored, nil
		}
		revision = msg.Seq
	}
	segment := make([]entry.Summary, segmentBatches)
	for i := range uint64(segmentBatches) {
		var known bool
		if segment[i], known = r.log.summaries.Peek(n*segmentBatches + i + 1); known {
			continue
		}
		batch, err := r.Batch(ctx, n*segmentBatches+i+1)
		if err != nil {
			return nil, err
		}
		segment[i] = batch.Summary
	}
	if r.signer == nil {
		return segment, nil
	}
	data, err := log.Encode(segment)
	if err == nil {
		_, err = r.log.meta.Append(ctx, withSignature(log.NewWrite(subject, revision, data), signedSegment(subject, data), r.signer))
	}
	if err != nil && !errors.Is(err, log.ErrConflict) && ctx.Err() == nil {
		r.log.logger.Warn("indexing the audit log", "error", err)
	}
	return segment, nil
}

func signedSegment(subject string, data []byte) []byte {
	return fmt.Appendf(nil, "nodgate index v1\n%s\nsha256:%x\n", subject, sha256.Sum256(data))
}

func withSignature(w log.Write, statement []byte, signer *proof.Signer) log.Write {
	signature, _ := signer.Sign(statement) // It never fails.
	w.Header.Set(signatureHeader, base64.StdEncoding.EncodeToString(signature))
	return w
}

func signatureOf(record *log.Record) []byte {
	signature, _ := base64.StdEncoding.DecodeString(record.Header.Get(signatureHeader)) // A malformed one does not verify.
	return signature
}
