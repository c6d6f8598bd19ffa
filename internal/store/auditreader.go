package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
)

// segmentBatches is how many batches' summaries one record of the search index holds.
const segmentBatches = 128

// An AuditReader reads the log up to a head. It believes only the batches and
// index records that the log's keys signed, so nothing can be hidden from its searches.
type AuditReader struct {
	store *Store
	head  *AuditBatch
	keys  proof.Keys
	// signer is nil for BrowseAudit, which checks nothing and writes nothing.
	signer *proof.Signer
}

// ReadAudit takes a head that the caller has verified.
func (s *Store) ReadAudit(head *AuditBatch, keys proof.Keys, signer *proof.Signer) AuditReader {
	return AuditReader{store: s, head: head, keys: keys, signer: signer}
}

// Batch returns a batch, if it is as it was written.
func (r AuditReader) Batch(ctx context.Context, seq uint64) (*AuditBatch, error) {
	batch, err := r.store.AuditBatch(ctx, seq)
	if errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	if err != nil || batch.Seq != seq || r.signer != nil && !batch.SignedBy(r.keys) {
		return nil, intent.Refuse(intent.CodeUnavailable, "Batch %d of the audit log is missing or was changed in the store, so nothing that rests on it is given out.", seq)
	}
	return batch, nil
}

// Index adds to the search index if the head completes a segment of it.
func (r AuditReader) Index(ctx context.Context) (err error) {
	if r.head.Seq%segmentBatches == 0 {
		_, err = r.segment(ctx, r.head.Seq/segmentBatches-1)
	}
	return err
}

// Reindex makes the whole index, which a new origin starts without.
func (r AuditReader) Reindex(ctx context.Context) (err error) {
	for n := uint64(0); err == nil && n < r.head.Seq/segmentBatches; n++ {
		_, err = r.segment(ctx, n)
	}
	return err
}

// segment reads a segment, or makes it, so one that is missing or forged costs
// only time. Its name has the head's origin, since a restore can reuse sequences.
func (r AuditReader) segment(ctx context.Context, n uint64) ([]entry.Summary, error) {
	subject := fmt.Sprintf("%saudit.%s.%d", metaSubjects, intent.Hash(r.head.Origin)[:12], n)
	msg, err := r.store.last(ctx, metaStream, subject)
	if err != nil {
		return nil, err
	}
	var revision uint64
	if msg != nil {
		stored, err := decode[[]entry.Summary](msg.data)
		if err == nil && len(*stored) == segmentBatches && (r.signer == nil || r.keys.Signed(signedSegment(subject, msg.data), msg.auditSignature())) {
			return *stored, nil
		}
		revision = msg.seq
	}
	segment := make([]entry.Summary, segmentBatches)
	for i := range uint64(segmentBatches) {
		var known bool
		if segment[i], known = r.store.summaries.Peek(n*segmentBatches + i + 1); known {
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
	data, err := encode(segment)
	if err == nil {
		_, err = r.store.writeSigned(ctx, newWrite(metaStream, subject, revision, data), signedSegment(subject, data), r.signer)
	}
	if err != nil && !errors.Is(err, ErrConflict) && ctx.Err() == nil {
		r.store.log.Warn("indexing the audit log", "error", err)
	}
	return segment, nil
}

func signedSegment(subject string, data []byte) []byte {
	return fmt.Appendf(nil, "nodgate index v1\n%s\nsha256:%x\n", subject, sha256.Sum256(data))
}

func (s *Store) writeSigned(ctx context.Context, w write, statement []byte, signer *proof.Signer) (seq uint64, err error) {
	signature, err := signer.Sign(statement)
	if err != nil {
		return 0, err
	}
	w.msg.Header.Set(signatureHeader, base64.StdEncoding.EncodeToString(signature))
	return s.write(ctx, w)
}

func (m *message) auditSignature() []byte {
	signature, _ := base64.StdEncoding.DecodeString(m.header.Get(signatureHeader)) // A malformed one does not verify.
	return signature
}
