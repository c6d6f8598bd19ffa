package chat

import (
	"context"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Courier works out what a destination still has to be told.
type Courier interface {
	// Round reads the store, and sends nothing.
	Round(context.Context, Visit) (Round, error)
}

// A Visit is a look at one intent. A plan's first step gets one whenever any of its steps changes.
type Visit struct {
	*intent.Intent
	// Receipt returns what the destination has been told about another intent.
	Receipt func(intent.ID) (Receipt, error)

	owed *backlog
	// waited is the lane that the intent has been waiting in.
	waited Lane
}

// A Round is what there is to do for an intent as it was read.
type Round struct {
	// Errands returns those that a receipt leaves open, most pressing first. It does no I/O, and is nil if there can be none.
	Errands func(sent Receipt) []Errand
	// Wake is when the intent needs another look even if it does not change, or zero.
	Wake time.Time
	// then is another intent that these errands can leave out of date.
	then intent.ID
}

// An Errand is one request to a destination.
type Errand struct {
	Lane Lane
	// Run returns the receipt to keep. After an error it is tried again: see Throttled and ErrRejected.
	Run func(context.Context) (Receipt, error)

	notBefore time.Time
}

// A Lane is the errands that share a rate limit or an outage, and so wait together.
type Lane struct {
	Name string
	// express ones go before the others of that name.
	express bool
}

// A Receipt is what a destination has been told about one intent.
type Receipt struct {
	Posting
	// Copies are the same card in other channels.
	Copies   []Posting `json:"copies,omitempty"`
	Reminded bool      `json:"reminded,omitzero"`
	// Escalated has a key for each escalation that people have been told of.
	Escalated []string `json:"escalated,omitempty"`
	// Steps counts the steps of the intent's history that have gone out as events, and PlanEvents those about its plan.
	Steps      int `json:"steps,omitzero"`
	PlanEvents int `json:"plan_events,omitzero"`
}

// A Posting is a card in one channel.
type Posting struct {
	// For is the channel as the configuration names it.
	For     string  `json:"for,omitempty"`
	Message Message `json:"message,omitzero"`
	Look    string  `json:"look,omitempty"`
	// Folded is set if a digest stands in for the card.
	Folded bool `json:"folded,omitzero"`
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
