package store

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nodgate/nodgate/internal/auditlog"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// segmentBatches is how many batches' summaries one record of the index holds.
	segmentBatches = 128
	// maxSearchReads bounds the batches that one page decodes.
	maxSearchReads = 1000
)

// An AuditPage is the entries that a search found, newest first.
type AuditPage struct {
	Entries []auditlog.Entry
	// Batches holds the Seq of each entry's batch.
	Batches []uint64
	// Next continues the search, and is empty at its end. A page can be short and still have one.
	Next string
}

// SearchAudit returns up to limit entries from the cursor back, or from the
// newest. It checks no signature: exports and receipts are the proof.
func (s *Store) SearchAudit(ctx context.Context, filter auditlog.Filter, cursor string, limit int) (AuditPage, error) {
	return s.searchAudit(ctx, filter, cursor, limit, true)
}

// BrowseAudit is SearchAudit for the services that may not write the index.
func (s *Store) BrowseAudit(ctx context.Context, filter auditlog.Filter, cursor string, limit int) (AuditPage, error) {
	return s.searchAudit(ctx, filter, cursor, limit, false)
}

func (s *Store) searchAudit(ctx context.Context, filter auditlog.Filter, cursor string, limit int, mayIndex bool) (page AuditPage, err error) {
	head, err := s.AuditHead(ctx)
	if err != nil {
		return page, err
	}
	seq, below := head.Seq, math.MaxInt
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d-%d", &seq, &below); err != nil || seq > head.Seq || below < 0 {
			return page, intent.Refuse(intent.CodeInvalid, "The cursor must be one that this search returned.")
		}
	}
	screen, indexed := filter.Screen(), head.Seq/segmentBatches*segmentBatches
	var segment []auditlog.Summary
	for reads := 0; seq > 0; seq, below = seq-1, math.MaxInt {
		if seq <= indexed {
			if segment == nil || seq%segmentBatches == 0 {
				if segment, err = s.auditSegment(ctx, head.Origin, (seq-1)/segmentBatches, mayIndex); err != nil {
					return page, err
				}
			}
			if !screen(segment[(seq-1)%segmentBatches]) {
				continue
			}
		}
		if reads++; reads > maxSearchReads {
			page.Next = fmt.Sprintf("%d-%d", seq, below)
			break
		}
		entries, err := s.candidates(ctx, seq, screen)
		if err != nil {
			return page, err
		}
		for i := min(below, len(entries)) - 1; i >= 0; i-- {
			if !filter.Selects(&entries[i]) {
				continue
			}
			if len(page.Entries) == limit {
				page.Next = fmt.Sprintf("%d-%d", seq, i+1)
				return page, nil
			}
			page.Entries, page.Batches = append(page.Entries, entries[i]), append(page.Batches, seq)
		}
	}
	return page, nil
}

func (s *Store) candidates(ctx context.Context, seq uint64, screen func(auditlog.Summary) bool) ([]auditlog.Entry, error) {
	batch, err := s.AuditBatch(ctx, seq)
	if err != nil || batch.Seq != seq || !screen(batch.Summary) {
		return nil, err
	}
	return batch.Entries()
}

// IndexAudit adds to the search index if the batch completes a segment of it.
func (s *Store) IndexAudit(ctx context.Context, b *AuditBatch) (err error) {
	if b.Seq%segmentBatches == 0 {
		_, err = s.auditSegment(ctx, b.Origin, b.Seq/segmentBatches-1, true)
	}
	return err
}

// ReindexAudit makes the whole index, which a new origin starts without.
func (s *Store) ReindexAudit(ctx context.Context) error {
	head, err := s.AuditHead(ctx)
	for n := uint64(0); err == nil && n < head.Seq/segmentBatches; n++ {
		_, err = s.auditSegment(ctx, head.Origin, n, true)
	}
	return err
}

// auditSegment reads a segment, or makes it, so a crash before indexing costs one
// search some time. Its name has the head's origin, since a restore can reuse sequences.
func (s *Store) auditSegment(ctx context.Context, origin string, n uint64, keep bool) ([]auditlog.Summary, error) {
	subject := fmt.Sprintf("%saudit.%s.%d", metaSubjects, intent.Hash(origin)[:12], n)
	msg, err := s.last(ctx, metaStream, subject)
	if err != nil {
		return nil, err
	}
	if msg != nil {
		if stored, err := decode[[]auditlog.Summary](msg.data); err == nil && len(*stored) == segmentBatches {
			return *stored, nil
		}
	}
	segment := make([]auditlog.Summary, segmentBatches)
	for i := range uint64(segmentBatches) {
		batch, err := s.AuditBatch(ctx, n*segmentBatches+i+1)
		if err != nil {
			return nil, err
		}
		segment[i] = batch.Summary
	}
	if !keep {
		return segment, nil
	}
	data, err := encode(segment)
	if err == nil {
		_, err = s.write(ctx, newWrite(metaStream, subject, 0, data))
	}
	if err != nil && !errors.Is(err, ErrConflict) && ctx.Err() == nil {
		s.log.Warn("indexing the audit log", "error", err)
	}
	return segment, nil
}
