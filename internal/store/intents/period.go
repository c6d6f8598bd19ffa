package intents

import (
	"context"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// What one page of a period may cost, besides maxPageSize.
const maxPeriodRecords = 32 << 10

// A Period is one tenant's records between two times. A zero Until has no end.
type Period struct {
	Tenant      string
	From, Until time.Time
}

// A PeriodPage is what happened in a part of a period.
type PeriodPage struct {
	// Events begin intents or end them. A request whose text is erased has none.
	Events     []*intent.Event
	Activities []entry.Activity
	// Next is where the period goes on, or zero after its end.
	Next uint64
}

// ReadPeriod reads a page from a sequence on, or with zero the first.
func (s *Store) ReadPeriod(ctx context.Context, p Period, from uint64) (page PeriodPage, err error) {
	if from == 0 {
		if from, err = s.seek(ctx, p.From); err != nil {
			return page, err
		}
	}
	own, records, size := Subject(p.Tenant, ""), 0, 0
	for stored, err := range log.All(ctx, s.Log, log.Everything, from) {
		if err != nil || !p.Until.IsZero() && !stored.At.Before(p.Until) {
			return page, err
		}
		if records++; records > maxPeriodRecords || size > maxPageSize {
			page.Next = stored.Seq
			break
		}
		if strings.HasPrefix(stored.Subject, subjects) && (!strings.HasPrefix(stored.Subject, own) || stored.Header.Get(statusHeader) == string(intent.Running)) {
			continue
		}
		switch r := s.Parse(stored); {
		case r.Event == nil:
			activities, _ := notes.Activities(&stored)
			for _, activity := range activities {
				if activity.Tenant == p.Tenant {
					page.Activities, size = append(page.Activities, activity), size+256
				}
			}
		case r.Event.Request != nil:
			request, err := s.retained(ctx, r)
			if err != nil {
				return page, err
			}
			page.Events, size = append(page.Events, request), size+len(stored.Data)
		case !r.Event.Status.Open():
			bare, _ := r.Event.Split()
			page.Events = append(page.Events, bare)
		}
	}
	return page, nil
}

// retained returns a request with its text, unless retention has destroyed that. It may still be in memory then.
func (s *Store) retained(ctx context.Context, r Record) (*intent.Event, error) {
	gone, err := s.destroyed(ctx, r.slot, r.At)
	if gone || err != nil {
		bare, _ := r.Event.Split()
		return bare, err
	}
	r, err = s.Open(ctx, r)
	return r.Event, err
}

// seek returns a sequence from which on the records were stored at a time or later.
func (s *Store) seek(ctx context.Context, at time.Time) (uint64, error) {
	end, err := s.End(ctx)
	low, high := uint64(1), end+1
	for err == nil && low < high {
		var record *log.Record
		middle := low + (high-low)/2
		if record, err = s.Log.Next(ctx, log.Everything, middle); record != nil && record.At.Before(at) {
			low = record.Seq + 1
		} else {
			high = middle
		}
	}
	return low, err
}
