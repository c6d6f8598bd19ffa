package intents

import (
	"context"
	"maps"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// An ending is where and when an intent became final.
type ending struct {
	Seq uint64    `json:"seq"`
	At  time.Time `json:"at"`
}

func (v *View[T]) trackUnread(r Record) {
	ends := r.Event != nil && r.Event.Ends() && time.Since(r.Event.At) < intent.RepeatWindow
	read := notes.Read(&r.Record)
	if !ends && read == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if ends {
		v.unread[r.Event.About.Intent] = ending{Seq: r.Seq, At: r.Event.At}
		return
	}
	for _, id := range read {
		delete(v.unread, id)
	}
}

// forgetStale drops the outcomes that have waited out the repeat window.
func (v *View[T]) forgetStale(now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.unread, func(_ intent.ID, e ending) bool { return now.Sub(e.At) >= intent.RepeatWindow })
}

// Unread reports whether an intent's outcome is waiting for its caller, as of the record at seq or later.
func (v *View[T]) Unread(ctx context.Context, id intent.ID, seq uint64) (bool, error) {
	if err := v.Reach(ctx, seq); err != nil {
		return true, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	_, unread := v.unread[id]
	return unread, nil
}

// MarkRead takes it that a final intent's outcome has reached its caller, and reports whether other views have yet to be told.
func (v *View[T]) MarkRead(ctx context.Context, in *intent.Intent) (news bool) {
	behind := v.Reach(ctx, in.Became().Seq) != nil
	v.mu.Lock()
	defer v.mu.Unlock()
	_, unread := v.unread[in.ID]
	delete(v.unread, in.ID)
	return unread || behind
}
