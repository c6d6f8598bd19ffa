package approver

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Search is List for a query with words. Each page begins with the exact matches that are left, and is filled up with the others.
// Both kinds have a cursor of their own, so a word that matches only in part finds its calls without all of history being read first.
func (a *Approver) Search(ctx context.Context, q intents.Query) (*intents.Page, error) {
	// stretches is how many lists, each of a bounded cost, one page goes through for a kind.
	const stretches, ended = 5, "end"
	exact, partial, _ := strings.Cut(q.Cursor, "-")
	page, limit := &intents.Page{}, q.Limit
	for _, kind := range []struct {
		match  search.Match
		cursor *string
	}{{search.Exact, &exact}, {search.Partial, &partial}} {
		for n := 0; n < stretches && *kind.cursor != ended && len(page.Intents) < limit; n++ {
			q.Match, q.Cursor, q.Limit = kind.match, *kind.cursor, limit-len(page.Intents)
			found, err := a.List(ctx, q)
			if err != nil {
				return nil, err
			}
			page.Intents, *kind.cursor = append(page.Intents, found.Intents...), cmp.Or(found.Next, ended)
		}
	}
	if exact != ended || partial != ended {
		page.Next = exact + "-" + partial
	}
	return page, nil
}

// matches says how well waiting intents fit a search, by their revisions.
type matches map[uint64]search.Match

// A counter remembers the matches of searches with more candidates than a page can read. The view has no text to count them by.
type counter struct {
	// busy lets one count run at a time. A page that is refused its turn asks again with its next poll.
	busy    sync.Mutex
	counted *lru.Cache[string, matches]
}

func newCounter() *counter { return &counter{counted: log.NewCache[string, matches](16)} }

// sift takes out of the line what lacks the words. If that takes too many reads, it leaves the unread in, and has them counted for next time.
func (a *Approver) sift(ctx context.Context, s *survey) error {
	key := intent.Hash(append([]string{s.Viewer.Tenant, s.Viewer.Subject, s.Tool, s.Caller, string(s.Status)}, s.Words...)...)
	counted, _ := a.counter.counted.Get(key)
	unread := s.narrow(counted, nil)
	if s.Rough = len(unread) > maxSearched; s.Rough {
		a.count(key, s.candidates, s.Words, counted)
	} else if len(unread) > 0 {
		read, err := a.match(ctx, unread, s.Words, nil)
		if err != nil {
			return err
		}
		s.narrow(counted, read)
	}
	return nil
}

// narrow takes out of the line what is known to lack the words, and returns the intents of which nothing is known.
func (s *survey) narrow(counted, read matches) (unread []*item) {
	kept := s.line[:0]
	for _, p := range s.line {
		best := search.NoMatch
		for _, seen := range s.behind(p) {
			match, known := counted[seen.Revision]
			if !known {
				match, known = read[seen.Revision]
			}
			if !known {
				match, unread = search.Exact, append(unread, seen)
			}
			best = max(best, match)
		}
		if p.partial = best == search.Partial; best != search.NoMatch {
			kept = append(kept, p)
		}
	}
	s.line = kept
	return unread
}

func (a *Approver) count(key string, candidates []*item, words []string, earlier matches) {
	if !a.counter.busy.TryLock() {
		return
	}
	go func() {
		defer a.counter.busy.Unlock()
		// If the store fails, so does the page, which says so.
		if all, err := a.match(a.alive, candidates, words, earlier); err == nil {
			a.counter.counted.Add(key, all)
		}
	}()
}

// match reads those of the candidates that are not known.
func (a *Approver) match(ctx context.Context, candidates []*item, words []string, known matches) (matches, error) {
	all := make(matches, len(candidates))
	for _, seen := range candidates {
		match, found := known[seen.Revision]
		if !found {
			in, err := a.opts.Intents.GetAsOf(ctx, seen.Ref(), seen.Revision)
			if err == nil {
				match = intents.Find(in, words)
			} else if !errors.Is(err, intent.ErrNotFound) {
				return nil, err
			}
		}
		all[seen.Revision] = match
	}
	return all, nil
}
