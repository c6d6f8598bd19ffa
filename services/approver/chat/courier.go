package chat

import (
	"context"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Courier works out what a destination still has to be told.
type Courier interface {
	// Next returns the next errand for an intent, or nil if the receipt is up to date. It does no I/O.
	Next(in *intent.Intent, sent Receipt) *Errand
	// Wake returns when an intent needs another look even if it does not change, or zero.
	Wake(in *intent.Intent) time.Time
}

// An Errand is one request to a destination.
type Errand struct {
	// Lane names the errands that share a rate limit or an outage, and so wait together.
	Lane string
	// Run returns the receipt to keep. After an error it is tried again: see Throttled and ErrRejected.
	Run func(context.Context) (Receipt, error)
}

// A Receipt is what a destination has been told about one intent.
type Receipt struct {
	Message  Message `json:"message,omitzero"`
	Look     string  `json:"look,omitempty"`
	Reminded bool    `json:"reminded,omitzero"`
	// Steps counts the steps of the intent's history that have gone out as events.
	Steps int `json:"steps,omitzero"`
}

// A Message is where a card is.
type Message struct {
	Channel string `json:"channel"`
	ID      string `json:"id"`
}

// Throttled is a destination's request to leave it alone for a while.
type Throttled time.Duration

func (t Throttled) Error() string { return "asked to wait " + time.Duration(t).String() }

var (
	// ErrRejected marks a failure of one message, which need not hold up others. Any other error rests the lane.
	ErrRejected = errors.New("the message was rejected")
	// ErrGone means that a card has been deleted, or can no longer be edited.
	ErrGone = errors.New("the card is gone")
)

// A Board is a chat system that shows cards.
type Board interface {
	// Channel returns where a new card belongs.
	Channel(Card) string
	Post(ctx context.Context, channel string, card Card) (Message, error)
	Update(context.Context, Message, Card) error
	Remind(context.Context, Message, Card) error
}

// Cards keeps one card on a board for each intent that waits for people.
type Cards struct {
	Desk  *Desk
	Board Board
	// RemindBefore is zero for no reminders.
	RemindBefore time.Duration
}

// Wake returns the time of the reminder, unless the tool is missing: a reload or an upstream may yet bring it.
func (c Cards) Wake(in *intent.Intent) time.Time {
	if in.Status == intent.Pending && c.missing(in) {
		return time.Now().Add(5 * time.Second)
	}
	return c.remindAt(in)
}

func (c Cards) missing(in *intent.Intent) bool { return c.Desk.Policy.Current().Tool(in.Tool) == nil }

// remindAt is zero for a short wait.
func (c Cards) remindAt(in *intent.Intent) time.Time {
	if in.Status != intent.Pending || c.RemindBefore == 0 || in.Terms.DecideWithin < 2*c.RemindBefore {
		return time.Time{}
	}
	return in.Deadline.Add(-c.RemindBefore)
}

// Next works from the intent as it is now, so updates merge, and an intent that no longer waits gets no card.
func (c Cards) Next(in *intent.Intent, sent Receipt) *Errand {
	now, wake := time.Now(), c.remindAt(in)
	waits := in.Status == intent.Pending && !in.Overdue(now)
	// Only the tool says which channel may see its calls, and a card cannot move.
	if sent.Message == (Message{}) && (!waits || c.missing(in)) {
		return nil
	}
	card, remind := c.Desk.Card(in), waits && !wake.IsZero() && !now.Before(wake)
	switch {
	case sent.Message == Message{}:
		channel := c.Board.Channel(card)
		return &Errand{Lane: "post " + channel, Run: func(ctx context.Context) (Receipt, error) {
			message, err := c.Board.Post(ctx, channel, card)
			return Receipt{Message: message, Look: card.look(in.Salt), Reminded: remind}, err
		}}
	case sent.Look != card.look(in.Salt):
		return &Errand{Lane: "update", Run: func(ctx context.Context) (Receipt, error) {
			sent.Look = card.look(in.Salt)
			return forgetIfGone(sent, c.Board.Update(ctx, sent.Message, card))
		}}
	case remind && !sent.Reminded:
		return &Errand{Lane: "post " + sent.Message.Channel, Run: func(ctx context.Context) (Receipt, error) {
			sent.Reminded = true
			return forgetIfGone(sent, c.Board.Remind(ctx, sent.Message, card))
		}}
	}
	return nil
}

// forgetIfGone has a card that is gone posted again, if its intent still waits.
func forgetIfGone(sent Receipt, err error) (Receipt, error) {
	if errors.Is(err, ErrGone) {
		return Receipt{}, nil
	}
	return sent, err
}
