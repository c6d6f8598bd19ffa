package store

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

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
	return about.Tenant == q.Viewer.Tenant && (!q.Own || q.Viewer.Named(about.Caller)) &&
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
	broad := q
	broad.Prefix = ""
	window := make([]slot, 0, scanWindow)
	for below > 0 {
		window, below = x.view.window(q.Viewer.Tenant, below, window[:0])
		for _, e := range window {
			if !q.admits(e.common) || !broad.selects(e.common.About(), e.common.Status) {
				continue
			}
			in := e.entry().intent
			if !strings.HasPrefix(string(in.ID), q.Prefix) || !e.outline && !q.finds(in) {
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
