package inbox

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

const (
	pageSize  = 50
	maxSearch = 200
)

// A listing is one page of intents.
type listing struct {
	Intents []*intent.Intent
	// Older is the address of the next page, if there is one.
	Older string
	Paged bool
}

func (b *inbox) list(v *visit, q intents.Query) (listing, error) {
	q.Viewer, q.Limit, q.Cursor = v.Person, pageSize, v.field("cursor")
	found, err := b.Approver.List(v.Context(), q)
	if err != nil {
		return listing{}, err
	}
	l := listing{Intents: found.Intents, Paged: q.Cursor != ""}
	if found.Next != "" {
		query := v.URL.Query()
		query.Set("cursor", found.Next)
		l.Older = "?" + query.Encode()
	}
	return l, nil
}

// version changes with every event of the intents, and with which they are.
func version(intents ...*intent.Intent) string {
	var parts []string
	for _, in := range intents {
		parts = append(parts, string(in.ID), strconv.Itoa(len(in.History)))
	}
	return intent.Hash(parts...)[:16]
}

func (b *inbox) waitingPage(v *visit) error {
	l, err := b.list(v, intents.Query{Status: intent.Pending, Awaiting: true})
	if err != nil {
		return err
	}
	f := frame{Title: "Waiting for you", Tab: home, Version: version(l.Intents...), Source: v.URL.RequestURI()}
	if v.unchanged(f.Version) {
		return nil
	}
	return show(v, "waiting", f, l)
}

func (b *inbox) historyPage(v *visit) error {
	search, status := v.field("q"), intent.Status(strings.ToLower(v.field("status")))
	if len(search) > maxSearch || status != "" && !slices.Contains(intent.Statuses, status) {
		return intent.Refuse(intent.CodeInvalid, "A search has at most %d bytes, and its status is one of %v.", maxSearch, intent.Statuses)
	}
	l, err := b.list(v, intents.Query{Status: status, Words: strings.Fields(strings.ToLower(search))})
	if err != nil {
		return err
	}
	return show(v, "history", frame{Title: "History", Tab: "/inbox/history"}, struct {
		listing
		Search   string
		Status   intent.Status
		Statuses []intent.Status
	}{l, search, status, intent.Statuses})
}
