package intents

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/log"
)

// commonBookmark serves each view that has none of its own yet.
const commonBookmark = BookmarkSubjects + "common"

// stragglerBytes is more than a bookmark takes for one intent.
const stragglerBytes = 128

// A Survey is shown all of INTENTS in order by somebody who reads it anyway, so that no view has to do so again.
type Survey struct {
	view *View[struct{}]
	// The list of people is filled from what a view reads, so the bookmark keeps the first intent of each.
	met           map[[5]string]bool
	introductions []introduction
}

// An introduction is an event by somebody who has had none before.
type introduction struct {
	subject     string
	origin, seq uint64
}

// NewSurvey returns one that has seen nothing.
func NewSurvey(chain *keys.Chain) *Survey {
	// A view that holds every intent that is not final has a bookmark that is good for any other.
	everything := Index[struct{}]{Keep: func(context.Context, *Item[struct{}], Record) bool { return true }, Unread: true}
	return &Survey{view: newView(New(Options{Chain: chain}), everything), met: map[[5]string]bool{}}
}

// See takes the next record, with its whole event if it has one.
func (s *Survey) See(ctx context.Context, stored log.Record, e *intent.Event) {
	if e != nil && !belongsOn(stored.Subject, e) {
		e = nil
	}
	r := Record{Record: stored, Event: e}
	s.view.apply(ctx, r)
	s.view.trackUnread(r)
	s.view.progress.Raise(r.Seq)
	if e == nil || e.Actor() == nil || e.Status.Final() || len(s.introductions) > maxStragglers {
		return
	}
	by := e.Actor()
	if who := [...]string{by.Tenant, by.Subject, by.Alias, by.Name, by.Client}; !s.met[who] {
		s.met[who], s.introductions = true, append(s.introductions, introduction{r.Subject, r.origin(), r.Seq})
	}
}

// Bookmark returns the write to META from which views can start. The smaller its size, the more they have to read.
func (s *Survey) Bookmark(size int64) (log.Write, error) {
	stragglers := min(int(size/2/stragglerBytes), maxStragglers)
	mark := s.view.bookmark(stragglers)
	for i, first := range s.introductions {
		if i == stragglers {
			mark.After = min(mark.After, first.seq-1)
			break
		}
		if from, has := mark.Origins[first.subject]; !has || first.origin < from {
			mark.Origins[first.subject] = first.origin
		}
	}
	return s.view.store.bookmarkWrite(commonBookmark, 0, mark)
}
