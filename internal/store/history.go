package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// A scan keeps what it reads, to save reading it again: small records always, and large ones up to maxKept together.
const (
	smallRecord = 16 << 10
	maxKept     = 2 * maxPageSize
)

// listFinal reads INTENTS backwards. The audit log has an index of short IDs, so for one of those it reads only what is not audited yet.
func (x *Intents) listFinal(ctx context.Context, q Query, below uint64, page *Page) error {
	if len(q.Prefix) < intent.ShortLength {
		return x.scanFinal(ctx, q, 0, below, page)
	}
	head, err := x.AuditHead(ctx)
	if err == nil {
		err = x.scanFinal(ctx, q, head.Through, below, page)
	}
	if err != nil || page.Next != "" {
		return err
	}
	return x.lookUpFinal(ctx, q, below, page)
}

func (x *Intents) lookUpFinal(ctx context.Context, q Query, below uint64, page *Page) error {
	tried := map[intent.ID]bool{}
	for cursor := ""; ; {
		found, err := x.BrowseAudit(ctx, entry.Filter{Tenant: q.Viewer.Tenant, Intent: q.Prefix}, cursor, scanWindow)
		if err != nil {
			return err
		}
		for _, logged := range found.Entries {
			id, ok := intent.ParseID(string(logged.Intent))
			if !ok || tried[id] {
				continue
			}
			tried[id] = true
			in, err := x.Get(ctx, intent.Ref{Tenant: q.Viewer.Tenant, ID: id})
			if errors.Is(err, intent.ErrNotFound) {
				continue // It has been purged.
			} else if err != nil {
				return err
			}
			if ending, _ := in.Ending(); ending.Seq < below && !page.full(q) {
				page.addFinal(q, in)
			}
		}
		if cursor = found.Next; cursor == "" {
			return nil
		}
	}
}

func (p *Page) addFinal(q Query, in *intent.Intent) {
	if in.Status.Final() && q.selects(in.About(), in.Status) && q.admits(in) && q.finds(in) &&
		!slices.ContainsFunc(p.Intents, func(listed *intent.Intent) bool { return listed.ID == in.ID }) {
		p.add(in)
	}
}

// scanFinal adds the intents that ended between two sequences.
func (x *Intents) scanFinal(ctx context.Context, q Query, above, below uint64, page *Page) error {
	for windows := 0; below > above+1; windows++ {
		if windows == maxWindows || page.full(q) {
			page.Next = fmt.Sprint(cursorFinal, below)
			return nil
		}
		w := window{from: below - min(below-above-1, scanWindow), threads: map[string][]*message{}}
		if err := x.scan(ctx, q, &w, below); err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		for _, msg := range slices.Backward(w.endings) {
			if page.full(q) {
				page.Next = fmt.Sprint(cursorFinal, msg.seq+1)
				return nil
			}
			page.reads++
			in, err := x.ended(ctx, &w, msg)
			if in != nil && err == nil {
				in, err = x.current(ctx, in, msg)
			}
			if err != nil {
				return err
			}
			if in == nil {
				continue
			}
			if ending, _ := in.Ending(); ending.Seq == msg.seq {
				page.addFinal(q, in)
			}
		}
		below = w.from
	}
	return nil
}

// A window is a stretch of one tenant's records, from a sequence on.
type window struct {
	from uint64
	// threads holds them by subject. Large ones may have no data.
	threads map[string][]*message
	bytes   int
	// endings are those that claim to end an intent which the query selects.
	endings []*message
}

// ended returns the intent that a message claims to end, from the window if that has all of it.
func (s *Store) ended(ctx context.Context, w *window, ending *message) (*intent.Intent, error) {
	origin, messages := ending.number(originHeader), w.threads[ending.subject]
	if origin < w.from || slices.ContainsFunc(messages, func(msg *message) bool { return msg.data == nil }) {
		return s.loadAt(ctx, ending.subject, origin)
	}
	var t thread
	for _, msg := range messages {
		if origin <= msg.seq && msg.seq <= ending.seq {
			t = t.after(s.parse(msg))
		}
	}
	return t.intent, nil
}

func (s *Store) scan(ctx context.Context, q Query, w *window, below uint64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	own := intentSubject(q.Viewer.Tenant, "")
	for from := w.from; from < below; {
		// With a narrower subject, the server would count every match in the stream for each request.
		batch, err := jetstreamext.GetBatch(ctx, s.js, intentsStream, int(below-from),
			jetstreamext.GetBatchSeq(from), jetstreamext.GetBatchMaxBytes(maxPageSize), jetstreamext.GetBatchSubject(">"))
		if err != nil {
			return err
		}
		start := from
		for raw, err := range batch {
			if errors.Is(err, jetstreamext.ErrNoMessages) || err == nil && raw.Sequence >= below {
				return nil
			} else if err != nil {
				return err
			}
			if from = raw.Sequence + 1; !strings.HasPrefix(raw.Subject, own) {
				continue
			}
			msg := &message{subject: raw.Subject, seq: raw.Sequence, header: raw.Header, data: raw.Data}
			if status := intent.Status(raw.Header.Get(statusHeader)); status.Final() && (q.Status == "" || q.Status == status) {
				if event := s.parse(msg).Event; event != nil && q.selects(event.About, event.Status) {
					w.endings = append(w.endings, msg)
				}
			}
			if w.bytes += len(msg.data); len(msg.data) > smallRecord && w.bytes > maxKept {
				msg.data = nil
			}
			w.threads[msg.subject] = append(w.threads[msg.subject], msg)
		}
		if from == start {
			return errors.New("a batch read returned nothing")
		}
	}
	return nil
}
