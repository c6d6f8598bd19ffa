package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/nodgate/nodgate/internal/intent"
)

// What one page may cost. Past any bound, it is returned short, with a cursor.
const (
	scanWindow  = 512
	maxWindows  = 128
	maxPageSize = 4 << 20
	maxReads    = 2000
)

// A Query selects among the intents that Viewer may see.
type Query struct {
	Viewer intent.Principal
	// Own leaves out the intents of other callers.
	Own bool
	// Status, Tool and Prefix (of the ID) narrow the list unless they are empty.
	Status intent.Status
	Tool   string
	Prefix string
	// Awaiting keeps only the intents that Viewer can still vote on.
	Awaiting bool
	// Words, in lower case, must each occur in the ID, tool, summary, arguments or the name of somebody involved.
	Words []string

	Limit  int
	Cursor string
}

func (q Query) selects(about intent.About, status intent.Status) bool {
	return about.Tenant == q.Viewer.Tenant && (!q.Own || about.Caller == q.Viewer.Subject) &&
		(q.Status == "" || q.Status == status) && (q.Tool == "" || q.Tool == about.Tool) &&
		strings.HasPrefix(string(about.Intent), q.Prefix)
}

func (q *Query) admits(in *intent.Intent) bool {
	return in.VisibleTo(q.Viewer) && (!q.Awaiting || in.Awaits(q.Viewer))
}

func (q *Query) finds(in *intent.Intent) bool {
	if len(q.Words) == 0 {
		return true
	}
	parts := []string{string(in.ID), in.Tool, in.Summary, string(in.Arguments), in.Caller.Subject}
	for _, step := range in.History {
		parts = append(parts, step.By)
	}
	text := strings.ToLower(strings.Join(parts, " "))
	return !slices.ContainsFunc(q.Words, func(word string) bool { return !strings.Contains(text, word) })
}

// A Page is part of a list. Next is empty after the last.
type Page struct {
	Intents []*intent.Intent
	Next    string
	weight  int
	reads   int
}

func (p *Page) add(in *intent.Intent) {
	p.Intents = append(p.Intents, in)
	p.weight += in.Weight()
}

func (p *Page) full(q Query) bool {
	return len(p.Intents) >= q.Limit || p.weight >= maxPageSize || p.reads >= maxReads
}

// A cursor is one of these letters and the sequence below which the list goes on.
const (
	cursorLive  = "l"
	cursorFinal = "f"
)

// List returns the intents that are not final, newest first, and then the
// final ones, last to end first.
func (x *Intents) List(ctx context.Context, q Query) (*Page, error) {
	part, below := cursorLive, uint64(math.MaxUint64)
	if q.Cursor != "" {
		var err error
		part = q.Cursor[:1]
		if below, err = strconv.ParseUint(q.Cursor[1:], 10, 64); err != nil || part != cursorLive && part != cursorFinal {
			return nil, intent.Refuse(intent.CodeInvalid, "The cursor is not one that a list returned.")
		}
	}
	end, err := x.End(ctx)
	if err != nil {
		return nil, err
	}
	if err := x.reach(ctx, end); err != nil {
		return nil, err
	}
	page := &Page{}
	if part == cursorLive {
		if err := x.listLive(ctx, q, below, page); err != nil || page.Next != "" {
			return page, err
		}
		below = math.MaxUint64
	}
	if q.Status != "" && !q.Status.Final() {
		return page, nil
	}
	return page, x.listFinal(ctx, q, min(below, end+1), page)
}

func (x *Intents) listLive(ctx context.Context, q Query, below uint64, page *Page) (err error) {
	window := make([]entry, 0, scanWindow)
	for below > 0 {
		window, below = x.view.window(q.Viewer.Tenant, below, window[:0])
		for _, e := range window {
			in := e.intent
			if !q.admits(in) || !q.selects(in.About(), in.Status) || !e.outline && !q.finds(in) {
				continue
			}
			if page.full(q) {
				page.Next = fmt.Sprint(cursorLive, e.origin+1)
				return nil
			}
			if e.outline {
				page.reads++
				if in, err = x.Get(ctx, in.Ref()); err != nil {
					return err
				}
			}
			if q.finds(in) {
				page.add(in)
			}
		}
	}
	return nil
}

func (x *Intents) listFinal(ctx context.Context, q Query, below uint64, page *Page) error {
	for windows := 0; below > 1; windows++ {
		if windows == maxWindows || page.full(q) {
			page.Next = fmt.Sprint(cursorFinal, below)
			return nil
		}
		from := below - min(below-1, scanWindow)
		endings, err := x.scanEndings(ctx, q, from, below)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		for _, msg := range slices.Backward(endings) {
			if page.full(q) {
				page.Next = fmt.Sprint(cursorFinal, msg.seq+1)
				return nil
			}
			page.reads++
			in, err := x.loadAt(ctx, msg.subject, msg.number(originHeader))
			if err != nil {
				return err
			}
			if in == nil || !q.admits(in) || !q.finds(in) || slices.ContainsFunc(page.Intents, func(listed *intent.Intent) bool { return listed.ID == in.ID }) {
				continue
			}
			if ending, _ := in.Ending(); ending.Seq == msg.seq {
				page.add(in)
			}
		}
		below = from
	}
	return nil
}

// scanEndings returns the messages in [from, below) that claim to end an intent which q selects.
func (s *Store) scanEndings(ctx context.Context, q Query, from, below uint64) ([]*message, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var endings []*message
	for from < below {
		batch, err := jetstreamext.GetBatch(ctx, s.js, intentsStream, int(min(below-from, 128)),
			jetstreamext.GetBatchSeq(from), jetstreamext.GetBatchMaxBytes(maxPageSize),
			jetstreamext.GetBatchSubject(intentSubject(q.Viewer.Tenant, "*")))
		if err != nil {
			return nil, err
		}
		start := from
		for raw, err := range batch {
			if errors.Is(err, jetstreamext.ErrNoMessages) || err == nil && raw.Sequence >= below {
				return endings, nil
			} else if err != nil {
				return nil, err
			}
			from = raw.Sequence + 1
			status := intent.Status(raw.Header.Get(statusHeader))
			if !status.Final() || q.Status != "" && q.Status != status {
				continue
			}
			msg := &message{subject: raw.Subject, seq: raw.Sequence, header: raw.Header, data: raw.Data}
			if event := s.parse(msg).Event; event != nil && q.selects(event.About, event.Status) {
				msg.data = nil
				endings = append(endings, msg)
			}
		}
		if from == start {
			return nil, errors.New("a batch read returned nothing")
		}
	}
	return endings, nil
}
