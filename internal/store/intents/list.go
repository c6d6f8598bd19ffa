package intents

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
)

// window is how many records one read of history takes.
const window = 512

// What one page may cost. Past any bound, it is returned short, with a cursor.
const (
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
	// Words, in lower case, must each occur in the intent's ID, tool, summary or arguments, or name somebody who was involved.
	// Match is whether they do so whole, or in part.
	Words []string
	Match search.Match

	Limit  int
	Cursor string

	// Directory, if set, finds old intents by the start of their ID, which spares reading all of history.
	Directory Directory
}

// A Directory knows the IDs of the intents up to some record of INTENTS.
type Directory interface {
	// Through returns that record.
	Through(ctx context.Context) (uint64, error)
	// IDs returns those of a tenant that begin with a prefix of at least intent.ShortLength.
	IDs(ctx context.Context, tenant, prefix string) ([]intent.ID, error)
}

func (q *Query) selects(id intent.ID, call Call, status intent.Status) bool {
	return call.Tenant == q.Viewer.Tenant && (!q.Own || q.Viewer.Named(call.Caller)) &&
		(q.Status == "" || q.Status == status) && (q.Tool == "" || q.Tool == call.Tool) && strings.HasPrefix(string(id), q.Prefix)
}

func (q *Query) matches(in *intent.Intent) bool {
	return q.selects(in.ID, Call{in.Caller.Tenant, in.Caller.Subject, in.Tool}, in.Status) && in.VisibleTo(q.Viewer) &&
		(len(q.Words) == 0 || Find(in, q.Words) == q.Match)
}

// A Page is part of a list. Next is empty after the last.
type Page struct {
	Intents []*intent.Intent
	Next    string
	weight  int
	reads   int
}

func (p *Page) add(q *Query, in *intent.Intent) {
	if in != nil && q.matches(in) && !slices.ContainsFunc(p.Intents, func(listed *intent.Intent) bool { return listed.ID == in.ID }) {
		p.Intents, p.weight = append(p.Intents, in), p.weight+in.Weight()
	}
}

func (p *Page) full(q *Query) bool {
	return len(p.Intents) >= q.Limit || p.weight >= maxPageSize || p.reads >= maxReads
}

// A cursor is one of these letters and the sequence below which the list goes on.
const (
	cursorLive  = "l"
	cursorFinal = "f"
)

// List returns the view's intents, newest first, and then the final ones, last to end first.
// screen spares reading the intents that the service knows not to match, and may be nil.
func (v *View[T]) List(ctx context.Context, q Query, screen func(*Item[T]) bool) (*Page, error) {
	part, below := cursorLive, uint64(math.MaxUint64)
	if q.Cursor != "" {
		var err error
		part = q.Cursor[:1]
		if below, err = strconv.ParseUint(q.Cursor[1:], 10, 64); err != nil || part != cursorLive && part != cursorFinal {
			return nil, intent.Refuse(intent.CodeInvalid, "The cursor is not one that a list returned.")
		}
	}
	if err := v.CatchUp(ctx); err != nil {
		return nil, err
	}
	page := &Page{}
	if part == cursorLive {
		if err := v.listLive(ctx, &q, below, screen, page); err != nil || page.Next != "" {
			return page, err
		}
		below = math.MaxUint64
	}
	if q.Status != "" && !q.Status.Final() {
		return page, nil
	}
	return page, v.store.listFinal(ctx, &q, min(below, v.Seq()+1), page)
}

func (v *View[T]) listLive(ctx context.Context, q *Query, below uint64, screen func(*Item[T]) bool, page *Page) error {
	for item := range v.before(below) {
		if !q.selects(item.ID, item.Call(), item.Status()) || screen != nil && !screen(item) {
			continue
		}
		if page.full(q) {
			page.Next = fmt.Sprint(cursorLive, item.Origin+1)
			return nil
		}
		page.reads++
		in, err := v.store.GetAsOf(ctx, item.Ref(), item.Revision)
		if err != nil && !errors.Is(err, intent.ErrNotFound) {
			return err
		}
		page.add(q, in)
	}
	return nil
}
