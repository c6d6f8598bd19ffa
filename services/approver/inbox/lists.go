package inbox

import (
	"errors"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
	"github.com/nodgate/nodgate/internal/store/intents"
)

const pageSize = 50

// A listing is one page of intents.
type listing struct {
	Intents []viewed
	// Older is the address of the next page, if there is one.
	Older string
	Paged bool
}

func (b *inbox) list(v *visit, q intents.Query) (listing, error) {
	q.Viewer, q.Limit, q.Cursor = v.Person, pageSize, v.field("cursor")
	find := b.Approver.List
	if len(q.Words) > 0 {
		find = b.Approver.Search
	}
	found, err := find(v.Context(), q)
	if err != nil {
		return listing{}, err
	}
	l := listing{Paged: q.Cursor != ""}
	for _, in := range found.Intents {
		l.Intents = append(l.Intents, b.view(v, in))
	}
	if found.Next != "" {
		l.Older = withQuery("", v.URL.Query(), "cursor", found.Next)
	}
	return l, nil
}

// getAll leaves out the calls that are gone, or not the viewer's to see.
func (b *inbox) getAll(v *visit, ids []string) (calls []*intent.Intent, err error) {
	for _, id := range ids {
		in, err := b.get(v, id)
		if errors.Is(err, intent.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(calls, func(other *intent.Intent) bool { return other.ID == in.ID }) {
			calls = append(calls, in)
		}
	}
	return calls, nil
}

func (b *inbox) historyPage(v *visit) error {
	typed, status := v.field("q"), intent.Status(strings.ToLower(v.field("status")))
	if status != "" && !slices.Contains(intent.Statuses, status) {
		return intent.Refuse(intent.CodeInvalid, "The status must be one of %v.", intent.Statuses)
	}
	words, err := search.Words(typed)
	if err != nil {
		return err
	}
	l, err := b.list(v, intents.Query{Status: status, Words: words})
	if err != nil {
		return err
	}
	return show(v, "history", frame{Title: "History", Tab: "/inbox/history"}, struct {
		listing
		Search   string
		Status   intent.Status
		Statuses []intent.Status
	}{l, typed, status, intent.Statuses})
}
