package auditlog

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxSearchReads bounds the batches that one page decodes.
const maxSearchReads = 1000

// A Page is the entries that a search found, newest first.
type Page struct {
	Entries []entry.Entry
	// Batches holds the Seq of each entry's batch.
	Batches []uint64
	// Next continues the search, and is empty at its end. A page can be short and still have one.
	Next string
}

// Browse is a Search that checks no signature: exports and receipts are the proof.
func (l *Log) Browse(ctx context.Context, filter entry.Filter, cursor string, limit int) (Page, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return Page{}, err
	}
	return Reader{log: l, head: head}.Search(ctx, filter, cursor, limit)
}

// Search returns up to limit entries from the cursor back, or from the head.
func (r Reader) Search(ctx context.Context, filter entry.Filter, cursor string, limit int) (page Page, err error) {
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
		} else if summary, known := r.log.summaries.Peek(seq); known && !screen(summary) {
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

func (r Reader) candidates(ctx context.Context, seq uint64, screen func(entry.Summary) bool) ([]entry.Entry, error) {
	batch, err := r.Batch(ctx, seq)
	if err != nil || !screen(batch.Summary) {
		return nil, err
	}
	return batch.Entries()
}

// Through returns the last record of INTENTS that the log says it covers.
func (l *Log) Through(ctx context.Context) (uint64, error) {
	head, err := l.Head(ctx)
	return head.Through, err
}

// IDs returns those of a tenant's intents that begin with a prefix, of at least intent.ShortLength.
func (l *Log) IDs(ctx context.Context, tenant, prefix string) (ids []intent.ID, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := l.Browse(ctx, entry.Filter{Tenant: tenant, Intent: prefix}, cursor, maxSearchReads)
		if err != nil {
			return nil, err
		}
		for _, logged := range page.Entries {
			if logged.Intent.Valid() && !slices.Contains(ids, logged.Intent) {
				ids = append(ids, logged.Intent)
			}
		}
		cursor = page.Next
	}
	return ids, nil
}
