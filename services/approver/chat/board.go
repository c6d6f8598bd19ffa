package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Board is a chat system that shows cards.
type Board interface {
	Post(ctx context.Context, channel string, card Card) (Message, error)
	Update(context.Context, Message, Card) error
	// Nudge draws a channel's eyes to a card that still waits. why is a few words of nodgate's.
	Nudge(ctx context.Context, at Message, card Card, why string) error
	Digest(ctx context.Context, channel string, digest Digest) error
}

// A Linker is a board whose cards have addresses.
type Linker interface {
	// Link returns "" if it cannot tell.
	Link(context.Context, Message) string
}

// cards keeps a card on a board for each intent or plan that waits for people. One worker uses it.
type cards struct {
	desk  *Desk
	board Board
	// remindBefore is zero for no reminders.
	remindBefore time.Duration
	// digested holds when each channel last got a digest.
	digested map[string]time.Time
}

// NewBoardNotifier returns a notifier that keeps cards on a board.
func NewBoardNotifier(ctx context.Context, desk *Desk, board Board, remindBefore time.Duration) (*Notifier, error) {
	return NewNotifier(ctx, desk, &cards{desk: desk, board: board, remindBefore: remindBefore, digested: map[string]time.Time{}}, 1)
}

// A showing is a card as it is now, so that updates merge, and what no longer waits gets none.
type showing struct {
	*cards
	visit Visit
	card  Card
	look  string
	// waits is set while people can decide, and remind once they should be reminded.
	waits, remind bool
	// follows is set if the call amends one that has a card. That leads to this one's, so it gets one even if it never waits.
	follows bool
	// successor is the card that this one leads to.
	successor Message
}

func (c *cards) Round(ctx context.Context, v Visit) (round Round, err error) {
	s := showing{cards: c, visit: v}
	if v.Place == nil {
		s.card = c.desk.Card(v.Intent)
	} else if s.card, err = c.desk.WholePlan(ctx, v.Intent); s.card.Plan == nil {
		return Round{}, err
	}
	if v.Amends != nil {
		first, err := v.Receipt(v.Amends.Of)
		if err != nil {
			return Round{}, err
		}
		s.follows, round.then = first.Message != Message{}, v.Amends.Of
	}
	if _, links := c.board.(Linker); links && s.card.Successor.ID != "" {
		next, err := v.Receipt(s.card.Successor.ID)
		if err != nil {
			return Round{}, err
		}
		s.successor = next.Message
	}
	now := time.Now()
	s.look, s.waits = s.card.Look()+s.successor.ID, s.card.Status == intent.Pending && now.Before(s.card.Deadline)
	if s.waits && c.remindBefore > 0 && v.Terms.DecideWithin >= 2*c.remindBefore {
		round.Wake = s.card.Deadline.Add(-c.remindBefore)
		s.remind = !now.Before(round.Wake)
	}
	if s.waits && s.card.homeless() {
		round.Wake = now.Add(5 * time.Second) // A reload or an upstream may yet bring the tool.
	}
	round.Errands = s.errands
	return round, nil
}

// WholePlan returns the card of the plan that begins with a step. It is empty for a later step, and until all are stored.
func (d *Desk) WholePlan(ctx context.Context, first *intent.Intent) (Card, error) {
	if first.Place == nil || first.Place.Plan != first.ID {
		return Card{}, nil
	}
	plan, err := d.Intents.Plan(ctx, first.Ref())
	if errors.Is(err, intent.ErrNotFound) {
		return Card{}, nil
	} else if err != nil || !plan.Whole() {
		return Card{}, err
	}
	return d.PlanCard(plan), nil
}

// channels returns those of the card's tools.
func (c Card) channels() (all []string) {
	for _, call := range c.Calls {
		if call.channel != "" && !slices.Contains(all, call.channel) {
			all = append(all, call.channel)
		}
	}
	return all
}

// homeless reports whether a tool is missing. Only the tool says which channel may see its calls, and a card cannot move.
func (c Card) homeless() bool {
	return slices.ContainsFunc(c.Calls, func(call Call) bool { return call.channel == "" })
}

// A place is a channel that the card belongs in, and the keys of the escalations whose people are told there.
type place struct {
	channel     string
	escalations []string
}

// places returns the tools' channels, and then those of the escalations so far.
func (s showing) places(sent Receipt) (all []place) {
	find := func(channel string) *place {
		i := slices.IndexFunc(all, func(p place) bool { return p.channel == channel })
		if i < 0 {
			i, all = len(all), append(all, place{channel: channel})
		}
		return &all[i]
	}
	find(cmp.Or(sent.For, s.card.Calls[0].channel))
	for _, call := range s.card.Calls {
		own := all[0].channel
		if call.channel != "" && call.channel != s.card.Calls[0].channel {
			own = find(call.channel).channel
		}
		for _, e := range call.in.Terms.Escalations[:min(call.in.Terms.Escalated, len(call.in.Terms.Escalations))] {
			p := find(cmp.Or(s.desk.named(e.SlackChannel, e.MattermostChannel), own))
			p.escalations = append(p.escalations, fmt.Sprint(e.After, " ", p.channel))
		}
	}
	for _, posted := range sent.Copies {
		find(posted.For)
	}
	return all
}

func (s showing) errands(sent Receipt) (all []Errand) {
	for i, p := range s.places(sent) {
		if errand, ok := s.errandAt(p, i == 0, sent); ok {
			all = append(all, errand)
		}
	}
	return all
}

// errandAt returns the next one for a channel. Only the first channel gets the reminder.
func (s showing) errandAt(p place, first bool, sent Receipt) (Errand, bool) {
	// next is the receipt as the errand will leave it, and at is this channel's part of that.
	next := sent
	at := &next.Posting
	if !first {
		next.Copies = slices.Clone(sent.Copies)
		i := slices.IndexFunc(next.Copies, func(posted Posting) bool { return posted.For == p.channel })
		if i < 0 {
			i, next.Copies = len(next.Copies), append(next.Copies, Posting{For: p.channel})
		}
		at = &next.Copies[i]
	}
	var why string
	if first && s.remind && !sent.Reminded {
		why, next.Reminded = "Still waiting", true
	}
	for _, key := range p.escalations {
		if s.waits && !slices.Contains(next.Escalated, key) {
			why, next.Escalated = "Escalated", append(slices.Clip(next.Escalated), key)
		}
	}
	// A card that is gone is posted again, if it still waits.
	forgetIfGone := func(err error) (Receipt, error) {
		if errors.Is(err, ErrGone) {
			at.Message, err = Message{}, nil
		}
		return next, err
	}

	switch posted := at.Message != (Message{}); {
	case posted && at.Look != s.look:
		next.Reminded, next.Escalated, at.Look = sent.Reminded, sent.Escalated, s.look
		return Errand{Lane: Lane{Name: "update"}, Run: func(ctx context.Context) (Receipt, error) {
			return forgetIfGone(s.board.Update(ctx, at.Message, s.linked(ctx)))
		}}, true
	case posted && why != "":
		return Errand{Lane: postLane(at.Message.Channel), Run: func(ctx context.Context) (Receipt, error) {
			return forgetIfGone(s.board.Nudge(ctx, at.Message, s.card, why))
		}}, true
	case posted, s.card.homeless(), at.Folded && why == "", !s.waits && (!s.follows || at.Look != ""):
		return Errand{}, false
	}
	*at = Posting{For: p.channel, Look: s.look, Folded: s.waits && s.crowded(p.channel)}
	if at.Folded {
		return s.fold(p.channel, next), true
	}
	return Errand{Lane: postLane(p.channel), Run: func(ctx context.Context) (_ Receipt, err error) {
		card := s.linked(ctx)
		if s.waits && p.escalations != nil {
			card.Headline = "Escalated"
		}
		at.Message, err = s.board.Post(ctx, p.channel, card)
		return next, err
	}}, true
}

func postLane(channel string) Lane { return Lane{Name: "post " + channel} }

// linked returns the card with the address of its successor's, if there is one.
func (s showing) linked(ctx context.Context) Card {
	card := s.card
	if linker, ok := s.board.(Linker); ok && s.successor != (Message{}) {
		card.Successor.URL = cmp.Or(linker.Link(ctx, s.successor), card.Successor.URL)
	}
	return card
}
