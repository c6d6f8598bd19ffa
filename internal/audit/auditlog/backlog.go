package auditlog

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// A Backlog is what the audit log has yet to cover.
type Backlog struct {
	// End is the newest record of INTENTS.
	End     uint64
	Records uint64
	// Age is that of the oldest record which waits.
	Age time.Duration
}

// Backlog finds out how far behind INTENTS the log is.
func (l *Log) Backlog(ctx context.Context, source *intents.Store) (backlog Backlog, err error) {
	if backlog.End, err = source.End(ctx); err != nil {
		return backlog, err
	}
	// A process that is extending the log knows its head, and reading that would keep a whole block of AUDIT in memory.
	if last := l.appended.Load(); l.covered.Seq() < backlog.End && (last == nil || time.Since(*last) > time.Second) {
		through, err := l.Through(ctx)
		if err != nil {
			return backlog, err
		}
		l.covered.Raise(through)
	}
	for after := l.covered.Seq(); after < backlog.End; after = l.covered.Seq() {
		record, err := source.Log.Next(ctx, log.Everything, after+1)
		if record == nil {
			return backlog, err
		}
		// Notes that make no entry do not move the audit log on, and do not wait for it.
		if activities, ok := notes.Activities(record); !ok || len(activities) > 0 {
			backlog.Records, backlog.Age = max(backlog.End, record.Seq)-record.Seq+1, max(time.Since(record.At), 0)
			break
		}
		l.covered.Raise(record.Seq)
	}
	return backlog, nil
}
