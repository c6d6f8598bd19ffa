package auditlog

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxSearchReads bounds the batches that one page decodes, unless it is to have more entries than that.
const maxSearchReads = 1000

// A Page is the entries that a search found, newest first.
type Page struct {
	Entries []entry.Entry
	// Places holds where each entry is.
	Places []Place
	// Next continues the search, and is empty at its end. A page can be short and still have one.
	Next string
	// Head is the newest batch that there was.
	Head uint64
}

// A Place is a line of a batch.
type Place struct {
	Batch uint64
	Line  int
}

// Cursor returns the one that goes on with the entries before the place.
func (p Place) Cursor() string { return fmt.Sprintf("%d-%d", p.Batch, p.Line) }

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
	page.Head = r.head.Seq
	seq, below := r.head.Seq, math.MaxInt
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d-%d", &seq, &below); err != nil || seq > r.head.Seq || below < 0 {
			return page, intent.Refuse(intent.CodeInvalid, "The cursor must be one that this search returned.")
		}
	}
	batches := &sieve{Reader: r, screen: filter.Screen()}
	for ; seq > 0; seq, below = seq-1, math.MaxInt {
		if batches.reads >= max(maxSearchReads, limit) {
			page.Next = Place{seq, below}.Cursor()
			break
		}
		batch, err := batches.read(ctx, seq)
		if err != nil {
			return page, err
		} else if batch == nil {
			continue
		}
		for i, line := range slices.Backward(batch.Lines[:min(below, len(batch.Lines))]) {
			if !filter.MaySelect(line) {
				continue
			}
			logged, err := batch.decode(line)
			switch {
			case err != nil:
				return page, err
			case !filter.Selects(&logged):
			case len(page.Entries) == limit:
				page.Next = Place{seq, i + 1}.Cursor()
				return page, nil
			default:
				page.Entries, page.Places = append(page.Entries, logged), append(page.Places, Place{seq, i})
			}
		}
	}
	return page, nil
}

// A sieve reads only the batches whose summaries pass a screen. It is quick for neighbours, in either direction.
type sieve struct {
	Reader
	screen func(entry.Summary) bool
	reads  int
	// summaries are those of one segment of the index.
	number    uint64
	summaries []entry.Summary
}

// read returns nil for a batch that does not pass.
func (s *sieve) read(ctx context.Context, seq uint64) (_ *Batch, err error) {
	if n := (seq - 1) / segmentBatches; n < s.head.Seq/segmentBatches {
		if s.summaries == nil || s.number != n {
			if s.summaries, err = s.segment(ctx, n); err != nil {
				return nil, err
			}
			s.number = n
		}
		if !s.screen(s.summaries[(seq-1)%segmentBatches]) {
			return nil, nil
		}
	} else if summary, known := s.log.summaries.Peek(seq); known && !s.screen(summary) {
		return nil, nil
	}
	s.reads++
	batch, err := s.Batch(ctx, seq)
	if err != nil || !s.screen(batch.Summary) {
		return nil, err
	}
	return batch, nil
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
