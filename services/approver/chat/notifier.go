package chat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/agenda"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	// A turn lasts for lease unless it is renewed. That is how long a crash holds up another replica.
	lease = 8 * time.Second
	renew = lease / 4
	// grace is how long a shutdown waits for requests in flight. One that is cut off is sent again.
	grace = 3 * time.Second
	// A delivery that still fails when its intent has not changed for giveUpAfter is dropped.
	giveUpAfter = 7 * 24 * time.Hour
	receiptLife = 30 * 24 * time.Hour
	turnLife    = 365 * 24 * time.Hour
)

// A Notifier keeps one destination up to date. It reads the log behind the
// decision path, which neither waits for it nor writes anything for it.
// Replicas take turns, and a turn begins where the last one left off.
type Notifier struct {
	desk     *Desk
	courier  Courier
	workers  int
	key      string
	turns    channels.Bucket[turn]
	receipts channels.Bucket[Receipt]
}

// A turn says how far the destination has been served, and until when one replica is at it.
type turn struct {
	Cursor uint64    `json:"cursor"`
	Until  time.Time `json:"until,omitzero"`
}

// NewNotifier returns a notifier with that many requests in flight at most. A
// destination that is new starts with the intents that are pending now.
func NewNotifier(ctx context.Context, desk *Desk, courier Courier, workers int) (*Notifier, error) {
	n := &Notifier{
		desk: desk, courier: courier, workers: workers, key: intent.Hash(desk.Channel, desk.Team, desk.Tenant),
		turns: channels.NewBucket[turn](desk.Channels, "turn"), receipts: channels.NewBucket[Receipt](desk.Channels, "receipt"),
	}
	known, _, err := n.turns.Get(ctx, n.key)
	if known != nil || err != nil {
		return n, err
	}
	end, err := desk.Intents.End(ctx)
	if err == nil {
		_, err = n.turns.Put(ctx, n.key, 0, turn{Cursor: end}, turnLife)
	}
	if errors.Is(err, log.ErrConflict) {
		err = nil
	}
	return n, err
}

// Run takes turns until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	for {
		if err := n.takeTurn(ctx); err != nil && !errors.Is(err, log.ErrConflict) && ctx.Err() == nil {
			n.desk.Log.Warn("taking a turn at notifying", "channel", n.desk.Channel, "error", err)
		}
		if !pace.Sleep(ctx, renew/2) {
			return
		}
	}
}

func (n *Notifier) takeTurn(ctx context.Context) error {
	last, revision, err := n.turns.Get(ctx, n.key)
	if err != nil || last != nil && time.Now().Before(last.Until) && !n.desk.Alone {
		return err
	}
	var held turn
	if last != nil {
		held = *last
	}
	// sending ends with the lease, so that no request starts once another replica may have taken over.
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	expiry := time.AfterFunc(turnLife, stopSending)
	defer expiry.Stop()
	save := func(next turn) error {
		if n.desk.Alone {
			next.Until = time.Time{}
		}
		if next == held && revision > 0 {
			return nil
		}
		written, err := n.turns.Put(context.WithoutCancel(ctx), n.key, revision, next, turnLife)
		if err != nil {
			return err
		}
		if held, revision = next, written; !held.Until.IsZero() {
			expiry.Reset(time.Until(held.Until) - time.Second) // Clocks agree to within a second.
		}
		return nil
	}
	if err := save(turn{Cursor: held.Cursor, Until: time.Now().Add(lease)}); err != nil {
		return err
	}

	cursor, stop, err := n.serve(ctx, sending, held.Cursor)
	if err != nil {
		return err
	}
	for err == nil && sending.Err() == nil && pace.Sleep(ctx, renew) {
		err = save(turn{Cursor: cursor(), Until: time.Now().Add(lease)})
	}
	if err != nil {
		stopSending()
	}
	cutOff := time.AfterFunc(grace, stopSending)
	defer cutOff.Stop()
	stop()
	if err != nil || !n.desk.Writable() {
		return err
	}
	return save(turn{Cursor: cursor()})
}

// serve works through the log from a cursor on, until stop is called.
func (n *Notifier) serve(ctx, sending context.Context, after uint64) (cursor func() uint64, stop func(), err error) {
	// The cursor has passed these, but their reminders may be due.
	pending, err := n.desk.Approver.Pending(ctx, n.desk.Tenant)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	owed := newBacklog(ctx, after)
	alarms := agenda.New(func(id intent.ID) time.Time { owed.add(id); return time.Time{} })
	for _, id := range pending {
		owed.add(id)
	}
	unfollow, err := n.desk.Intents.Follow(ctx, after, func(r intents.Record) {
		switch e := r.Event; {
		case e == nil || e.About.Tenant != n.desk.Tenant:
			owed.see(ctx, r.Seq)
		case e.About.Plan == "":
			owed.see(ctx, r.Seq, e.About.Intent)
		default:
			owed.see(ctx, r.Seq, e.About.Intent, e.About.Plan)
		}
	})
	if err != nil {
		cancel()
		return nil, nil, err
	}
	var workers sync.WaitGroup
	for range n.workers {
		workers.Go(func() {
			for j := owed.take(ctx); j != nil; j = owed.take(ctx) {
				lane, err := n.deliver(sending, j.id, j.lane, owed, alarms)
				owed.finish(j, lane, err)
			}
		})
	}
	return owed.cursor, func() { cancel(); unfollow(); workers.Wait(); alarms.Stop() }, nil
}

// deliver does an intent's round, and returns the lane of an errand that is left.
func (n *Notifier) deliver(ctx context.Context, id intent.ID, waited Lane, owed *backlog, alarms *agenda.Agenda[intent.ID]) (Lane, error) {
	in, err := n.desk.Intents.Get(ctx, intent.Ref{Tenant: n.desk.Tenant, ID: id})
	if errors.Is(err, intent.ErrNotFound) {
		return Lane{}, nil
	} else if err != nil {
		return Lane{}, err
	}
	if in.Place != nil && in.Place.Plan != id && in.Status == intent.Pending {
		owed.include(in.Place.Plan) // A turn begins with the intents that are pending, and a plan's first step need not be.
	}
	round, err := n.courier.Round(ctx, Visit{Intent: in, owed: owed, waited: waited, Receipt: func(other intent.ID) (Receipt, error) {
		sent, _, err := n.receipt(ctx, other)
		return sent, err
	}})
	if err != nil || round.Errands == nil {
		return Lane{}, err
	}
	if round.Wake.IsZero() || time.Now().Before(round.Wake) {
		alarms.Set(id, round.Wake)
	}
	lane, err := n.run(ctx, in, round, owed)
	if err == nil && round.then != "" {
		return n.deliver(ctx, round.then, Lane{}, owed, alarms)
	}
	return lane, err
}

func (n *Notifier) receipt(ctx context.Context, id intent.ID) (Receipt, uint64, error) {
	kept, revision, err := n.receipts.Get(ctx, n.key+string(id))
	if kept == nil {
		return Receipt{}, revision, err
	}
	return *kept, revision, err
}

// run does every errand that it can, so that one channel's outage holds up no other. It returns the first that is left.
func (n *Notifier) run(ctx context.Context, in *intent.Intent, round Round, owed *backlog) (Lane, error) {
	sent, revision, err := n.receipt(ctx, in.ID)
	if err != nil {
		return Lane{}, err
	}
	stuck := map[Lane]error{}
	for errands := round.Errands(sent); len(errands) > 0; errands = round.Errands(sent) {
		i := slices.IndexFunc(errands, func(e Errand) bool { return stuck[e.Lane] == nil })
		if i < 0 {
			return errands[0].Lane, stuck[errands[0].Lane]
		}
		switch errand := errands[i]; {
		case time.Now().Before(errand.notBefore):
			stuck[errand.Lane] = early(errand.notBefore)
		case owed.rests(errand.Lane.Name):
			stuck[errand.Lane] = errResting
		default:
			next, err := errand.Run(ctx)
			owed.tried(errand.Lane.Name, err)
			if err != nil && time.Since(in.History[len(in.History)-1].At) > giveUpAfter {
				n.desk.Log.Error("giving up on a notification", "channel", n.desk.Channel, "intent", in.ID, "error", err)
				return Lane{}, nil
			} else if stuck[errand.Lane] = err; err != nil {
				n.desk.Log.Warn("a notification will be tried again", "channel", n.desk.Channel, "intent", in.ID, "error", err)
				continue
			}
			// A crash here has the message sent twice. The other order would lose it.
			if revision, err = n.receipts.Put(context.WithoutCancel(ctx), n.key+string(in.ID), revision, next, receiptLife); err != nil {
				return Lane{}, err
			}
			sent = next
		}
	}
	return Lane{}, nil
}
