package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// The stream listens on a wildcard, because a push consumer can be aimed at any subject that is listened to literally.
	auditSubjects = "nodgate.audit."
	auditSubject  = auditSubjects + "log"
)

// An AuditBatch is one message of AUDIT: a line of JSON, and then a line for each
// entry. Each is appended after the one before, and says how much of INTENTS it
// covers, so the log cannot fork, skip or repeat.
type AuditBatch struct {
	// Seq numbers the batches from one. The zero AuditBatch stands before the first.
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
	Keys    []string      `json:"keys"`
	Summary entry.Summary `json:"summary"`
	// Openings are for the receipts of the intents that begin here. No entry holds them.
	Openings map[intent.ID]intent.Opening `json:"openings,omitempty"`
	// Lines are the entries, as the bytes that were hashed.
	Lines [][]byte `json:"-"`

	data, signature []byte
}

// Size is the number of entries in the origin up to the end of the batch.
func (b *AuditBatch) Size() int64 { return b.Before.Size + int64(len(b.Lines)) }

// Entries decodes the batch's lines, without their nonces.
func (b *AuditBatch) Entries() ([]entry.Entry, error) {
	entries := make([]entry.Entry, len(b.Lines))
	for i, line := range b.Lines {
		logged, err := decode[entry.Entry](line)
		if err != nil {
			return nil, fmt.Errorf("batch %d of %s cannot be read: %w", b.Seq, auditStream, err)
		}
		logged.Nonce = ""
		entries[i] = *logged
	}
	return entries, nil
}

// signed includes the batch's place, so that an old batch cannot be replayed as the head.
func (b *AuditBatch) signed() []byte {
	return fmt.Appendf(nil, "nodgate batch v1\nseq %d\nsha256:%x\n", b.Seq, sha256.Sum256(b.data))
}

// SignedBy reports whether one of the keys wrote exactly this batch, at this place.
func (b *AuditBatch) SignedBy(keys proof.Keys) bool { return keys.Signed(b.signed(), b.signature) }

// AuditHead returns the newest batch, unchecked.
func (s *Store) AuditHead(ctx context.Context) (*AuditBatch, error) {
	return parseAuditBatch(s.last(ctx, auditStream, auditSubject))
}

// AuditBatch returns the batch at seq, unchecked, or the zero batch if there is none yet.
func (s *Store) AuditBatch(ctx context.Context, seq uint64) (*AuditBatch, error) {
	return parseAuditBatch(s.next(ctx, auditStream, auditSubject, seq))
}

func parseAuditBatch(msg *message, err error) (*AuditBatch, error) {
	if msg == nil {
		return &AuditBatch{}, err
	}
	lines := bytes.Split(msg.data, []byte("\n"))
	batch, err := decode[AuditBatch](lines[0])
	if err != nil {
		return batch, fmt.Errorf("batch %d of %s cannot be read: %w", msg.seq, auditStream, err)
	}
	batch.Seq, batch.Lines, batch.data, batch.signature = msg.seq, lines[1:], msg.data, msg.auditSignature()
	return batch, nil
}

// AppendAudit signs and stores a batch, or returns ErrConflict if its Seq is taken.
func (s *Store) AppendAudit(ctx context.Context, b *AuditBatch, signer *proof.Signer) error {
	header, err := encode(b)
	if err != nil {
		return err
	}
	b.data = bytes.Join(slices.Concat([][]byte{header}, b.Lines), []byte("\n"))
	seq, err := s.writeSigned(ctx, newWrite(auditStream, auditSubject, b.Seq-1, b.data), b.signed(), signer)
	if err == nil && seq != b.Seq {
		return fmt.Errorf("batch %d of %s was stored at %d, so batches have been removed", b.Seq, auditStream, seq)
	} else if err == nil {
		s.silence(b.Through)
		s.summaries.Add(seq, b.Summary)
	}
	return err
}

const policySubjects = metaSubjects + "policy."

// keepPolicy stores a policy's text under its version, unless it is there.
func (s *Store) keepPolicy(ctx context.Context, text string) error {
	_, err := s.write(ctx, newWrite(metaStream, policySubjects+intent.PolicyVersion(text), 0, []byte(text)))
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

// PolicyText returns the text of a version of a tool's policy, or "".
func (s *Store) PolicyText(ctx context.Context, version string) (string, error) {
	msg, err := s.last(ctx, metaStream, policySubjects+version)
	if msg == nil || intent.PolicyVersion(string(msg.data)) != version {
		return "", err
	}
	return string(msg.data), nil
}
