package store

import (
	"context"

	"github.com/nodgate/nodgate/internal/auditlog"
)

const auditSubject = "nodgate.audit"

// An AuditBatch is one message of AUDIT. Each is appended after the one before,
// and says how much of INTENTS it covers, so the log cannot fork, skip or repeat.
type AuditBatch struct {
	// Seq numbers the batches from one. The zero AuditBatch stands before the first.
	Seq uint64 `json:"-"`
	// Through is the last record of INTENTS that this batch and those before it cover.
	Through uint64           `json:"through"`
	Entries []auditlog.Entry `json:"entries"`
}

// Size is the number of entries in the log up to the end of the batch.
func (b *AuditBatch) Size() uint64 {
	if len(b.Entries) == 0 {
		return 0
	}
	return b.Entries[len(b.Entries)-1].Index + 1
}

// AuditHead returns the newest batch.
func (s *Store) AuditHead(ctx context.Context) (*AuditBatch, error) {
	return parseAuditBatch(s.last(ctx, auditStream, auditSubject))
}

// AuditBatch returns the batch at seq, or the zero batch if there is none yet.
func (s *Store) AuditBatch(ctx context.Context, seq uint64) (*AuditBatch, error) {
	return parseAuditBatch(s.next(ctx, auditStream, auditSubject, seq))
}

func parseAuditBatch(msg *message, err error) (*AuditBatch, error) {
	if msg == nil {
		return &AuditBatch{}, err
	}
	batch, err := decode[AuditBatch](msg.data)
	batch.Seq = msg.seq
	return batch, err
}

// AppendAudit stores next and sets its Seq, or returns ErrConflict if head is no longer the newest batch.
func (s *Store) AppendAudit(ctx context.Context, head, next *AuditBatch) error {
	data, err := encode(next)
	if err != nil {
		return err
	}
	next.Seq, err = s.write(ctx, newWrite(auditStream, auditSubject, head.Seq, data))
	return err
}
