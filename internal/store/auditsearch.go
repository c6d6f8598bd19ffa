package store

import (
	"context"
	"fmt"
	"math"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxSearchReads bounds the batches that one page decodes.
const maxSearchReads = 1000

// An AuditPage is the entries that a search found, newest first.
type AuditPage struct {
	Entries []entry.Entry
	// Batches holds the Seq of each entry's batch.
	Batches []uint64
	// Next continues the search, and is empty at its end. A page can be short and still have one.
	Next string
}

// BrowseAudit is a Search that checks no signature: exports and receipts are the proof.
func (s *Store) BrowseAudit(ctx context.Context, filter entry.Filter, cursor string, limit int) (AuditPage, error) {
	head, err := s.AuditHead(ctx)
	if err != nil {
		return AuditPage{}, err
	}
	return AuditReader{store: s, head: head}.Search(ctx, filter, cursor, limit)
}

// Search returns up to limit entries from the cursor back, or from the head.
func (r AuditReader) Search(ctx context.Context, filter entry.Filter, cursor string, limit int) (page AuditPage, err error) {
	seq, below := r.head.Seq, math.MaxInt
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d-%d", &seq, &below); err != nil || seq > r.head.Seq || below < 0 {
			return page, intent.Refuse(intent.CodeInvalid, "The cursor must be one that this search returned.")
		}
	}
	screen, indexed := filter.Screen(), r.head.Seq/segmentBatches*segmentBatches
	var segment []entry.Summary
	for reads := 0; seq > 0; seq, below = seq-1, math.MaxInt {
		if seq <= indexed {
			if segment == nil || seq%segmentBatches == 0 {
				if segment, err = r.segment(ctx, (seq-1)/segmentBatches); err != nil {
					return page, err
				}
			}
			if !screen(segment[(seq-1)%segmentBatches]) {
				continue
			}
		} else if summary, known := r.store.summaries.Peek(seq); known && !screen(summary) {
			continue
		}
		if reads++; reads > maxSearchReads {
			page.Next = fmt.Sprintf("%d-%d", seq, below)
			break
		}
		entries, err := r.candidates(ctx, seq, screen)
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

func (r AuditReader) candidates(ctx context.Context, seq uint64, screen func(entry.Summary) bool) ([]entry.Entry, error) {
	batch, err := r.Batch(ctx, seq)
	if err != nil || !screen(batch.Summary) {
		return nil, err
	}
	return batch.Entries()
}
