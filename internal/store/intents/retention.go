package intents

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// Retention finds ended intents and removes them. It needs no key.
type Retention struct {
	Store *Store
	// Intents removes from INTENTS, and Sheets from KeysLog.
	Intents, Sheets log.Remover
	KeysLog         log.Log
}

// A Candidate is a record that retention has to look at: notes, or an event of a final intent.
type Candidate struct {
	Seq     uint64
	Subject string
	// Tool is empty for notes.
	Tool string

	// records are those of the subject that the scan has seen, up to this one.
	records []log.Record
}

// Candidates reads some of INTENTS after a sequence, and stops at a record that is
// later than through or was stored after until. It returns how far it came.
func (r Retention) Candidates(ctx context.Context, recent *Recent, after, through uint64, until time.Time) (found []Candidate, reached uint64, err error) {
	// Most looks find nothing, which one record shows.
	first, err := r.Store.Log.Next(ctx, log.Everything, after+1)
	if first == nil || first.Seq > through || first.At.After(until) {
		return nil, after, err
	}
	records, err := r.Store.Log.Scan(ctx, log.Everything, after+1, window)
	for _, record := range records {
		if record.Seq > through || record.At.After(until) {
			break
		}
		after = record.Seq
		if notes.IsBatch(&record) {
			found = append(found, Candidate{Seq: after, Subject: record.Subject})
		}
		if !strings.HasPrefix(record.Subject, subjects) {
			continue
		}
		recent.add(record)
		if status := intent.Status(record.Header.Get(statusHeader)); status != "" && status.Final() {
			if e := r.Store.Parse(record).Event; e != nil && e.About.Tool != "" {
				found = append(found, Candidate{Seq: after, Subject: record.Subject, Tool: e.About.Tool, records: recent.take(record.Subject)})
			}
		}
	}
	return found, after, err
}

// DestroyKeys makes the text of the intents unreadable for good, wherever copies of their records lie.
// It comes before Purge: a crash in between leaves records that lead back here. permit is as for [keysheets.Destroyer].
func (r Retention) DestroyKeys(ctx context.Context, remains []*Remains, permit func(context.Context) error) error {
	slots := keysheets.Set{}
	for _, each := range remains {
		for _, slot := range each.slots {
			slots.Add(slot)
		}
	}
	return r.destroy(ctx, slices.Collect(maps.Keys(slots)), slots.Has, permit)
}

// DestroySpareKeys destroys the salts that no intent has, in the sheets that were closed by a time: those that
// a process left unused, and those of writes that failed. It reads every record that is older than that.
func (r Retention) DestroySpareKeys(ctx context.Context, before time.Time, permit func(context.Context) error) error {
	closed, err := keysheets.Closed(ctx, r.KeysLog, before)
	if len(closed) == 0 || err != nil {
		return err
	}
	used := keysheets.Set{}
	for record, err := range log.All(ctx, r.Store.Log, log.Everything, 1) {
		if err != nil {
			return err
		} else if record.At.After(before) {
			break
		}
		used.Add(r.Store.Parse(record).slot)
	}
	return r.destroy(ctx, closed, func(slot keysheets.Slot) bool { return !used.Has(slot) }, permit)
}

func (r Retention) destroy(ctx context.Context, sheets []string, chosen func(keysheets.Slot) bool, permit func(context.Context) error) error {
	if len(sheets) == 0 {
		return nil
	}
	destroyer := keysheets.Destroyer{Log: r.KeysLog, Remover: r.Sheets, Permit: permit}
	defer r.Store.Sheets.Forget()
	for _, sheet := range sheets {
		if err := destroyer.Destroy(ctx, sheet, chosen); err != nil {
			return err
		}
	}
	return nil
}

// purgers is how many purges are asked for at once. A cluster syncs those together, and a write can wait behind them all.
const purgers = 8

// Purge removes the records of each subject up to a sequence.
//
// It names every subject. For a wildcard, NATS reads all of the stream's files while writes wait, and no range can pass a record that has to stay.
func (r Retention) Purge(ctx context.Context, through map[string]uint64) error {
	if len(through) == 0 {
		return nil
	}
	// NATS keeps few files in memory, so neighbours go together.
	ordered := slices.SortedFunc(maps.Keys(through), func(a, b string) int { return cmp.Compare(through[a], through[b]) })
	// Readers wait for the newest record, so the end of the log must never go back.
	end, err := r.Store.End(ctx)
	if err == nil && end <= through[ordered[len(ordered)-1]] {
		_, err = r.Store.Log.Append(ctx, notes.Empty())
	}
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(purgers)
	for _, subject := range ordered {
		group.Go(func() error { return r.Intents.Purge(ctx, subject, through[subject]+1) })
	}
	return group.Wait()
}

// Sweeps is how far retention has read INTENTS, for each age at which intents come due.
type Sweeps struct {
	subject  string
	revision uint64
	After    map[string]uint64 `json:"after"`
	// Tidied is when spare keys were last looked for.
	Tidied time.Time `json:"tidied,omitzero"`
}

// Sweeps returns the progress under one version of the retention settings. Losing it costs only time.
func (r Retention) Sweeps(ctx context.Context, version string) (*Sweeps, error) {
	subject := "$KV.META.retention." + version
	sweeps, revision, err := log.Hint[Sweeps](ctx, r.Store.Meta, subject)
	if sweeps.subject, sweeps.revision = subject, revision; sweeps.After == nil {
		sweeps.After = map[string]uint64{}
	}
	return &sweeps, err
}

// SaveSweeps returns [log.ErrConflict] if another janitor has saved its progress since.
func (r Retention) SaveSweeps(ctx context.Context, sweeps *Sweeps) (err error) {
	sweeps.revision, err = log.Put(ctx, r.Store.Meta, sweeps.subject, sweeps.revision, sweeps)
	return err
}
