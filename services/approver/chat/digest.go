package chat

import (
	"context"
	"time"

	"github.com/dustin/go-humanize/english"
)

const (
	// maxQueue is how many posts may wait for a channel, which takes about one a second.
	maxQueue = 25
	// tooLate is how long a call may go without a card because nodgate is busy with others.
	tooLate = 30 * time.Second
	// A digest waits for more calls for gather, and comes no sooner than digestEvery after the last.
	gather      = 2 * time.Second
	digestEvery = 10 * time.Second
)

// A Digest stands in for the cards that a channel has no time for. Its words are nodgate's.
type Digest struct {
	Text string
	// URL is the inbox's, or empty if that is off.
	URL string
}

func digestLane(channel string) Lane { return Lane{Name: postLane(channel).Name, express: true} }

// crowded reports whether the card would come too late if it waited for its turn.
func (s showing) crowded(channel string) bool {
	queue := s.visit.owed.waiting(postLane(channel))
	switch s.visit.waited {
	case digestLane(channel):
		return true
	case postLane(channel):
		return false
	}
	return queue >= maxQueue || queue > 0 && time.Duration(2*queue)*time.Second > time.Until(s.card.Deadline) ||
		time.Since(s.since()) > tooLate && s.visit.owed.waiting(Lane{}) > maxQueue
}

// since returns when the card last had news.
func (s showing) since() (at time.Time) {
	if s.remind {
		at = s.card.Deadline.Add(-s.remindBefore)
	}
	for _, call := range s.card.Calls {
		if last := call.in.History[len(call.in.History)-1].At; last.After(at) {
			at = last
		}
	}
	return at
}

// fold has a digest announce the call. Those that wait for one share it, and none is done with before it is out.
func (s showing) fold(channel string, next Receipt) Errand {
	last := s.digested[channel]
	if last.After(s.since()) {
		return Errand{Run: func(context.Context) (Receipt, error) { return next, nil }}
	}
	var due time.Time
	if s.visit.waited != digestLane(channel) {
		due = time.Now().Add(gather)
	}
	if spaced := last.Add(digestEvery); spaced.After(due) && spaced.Add(digestEvery).Before(s.card.Deadline) {
		due = spaced
	}
	return Errand{Lane: digestLane(channel), notBefore: due, Run: func(ctx context.Context) (Receipt, error) {
		digest, now := Digest{URL: s.desk.inbox("")}, time.Now()
		digest.Text = "Calls are arriving faster than their cards can be posted. Waiting without one: at least " + english.Plural(max(s.visit.owed.waiting(digestLane(channel)), 1), "more call", "") + "."
		if digest.URL == "" {
			digest.Text += " Review them with: nodgate watch"
		}
		err := s.board.Digest(ctx, channel, digest)
		if err == nil {
			s.digested[channel] = now
		}
		return next, err
	}}
}
