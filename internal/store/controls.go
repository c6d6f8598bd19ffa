package store

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
)

// Orders are signed, because NATS permissions do not stop a client from having a reply delivered to any subject.
const signatureHeader = "Nodgate-Signature"

func signedControl(data []byte) []byte { return slices.Concat([]byte("nodgate control v1\n"), data) }

// Trust sets the key that orders are signed with. Call it before reading INTENTS.
func (s *Store) Trust(key ed25519.PublicKey) { s.trusted = key }

func (s *Store) parseControl(msg *message) (*control.Event, error) {
	signature, err := base64.StdEncoding.DecodeString(msg.header.Get(signatureHeader))
	if err != nil || !ed25519.Verify(s.trusted, signedControl(msg.data), signature) {
		return nil, errors.New("bad signature")
	}
	event, err := decode[control.Event](msg.data)
	if err == nil && controlSubject(event.By.Tenant) != msg.subject {
		err = errors.New("wrong subject")
	}
	event.Seq = msg.seq
	return event, err
}

// orders is one tenant's subject, folded.
type orders struct {
	// tenant is empty until one of its orders could be read.
	tenant string
	state  control.State
}

func (v *view) applyControl(r Record) {
	if r.Control == nil {
		v.changeOrders(r.subject, func(o *orders) { o.state = o.state.Unreadable(time.Now().UTC()) })
		return
	}
	v.changeOrders(r.subject, func(o *orders) { o.tenant, o.state = r.Control.By.Tenant, o.state.Apply(r.Control) })
}

// changeOrders changes one subject's state, and passes on to the tenants what is for all of them.
func (v *view) changeOrders(subject string, change func(*orders)) {
	o := v.ordersOn(subject)
	before := o.state
	change(&o)
	v.controls[subject] = o
	v.logGaps(subject, before)
	if subject != everyTenant {
		return
	}
	for other, theirs := range v.controls {
		if other != everyTenant {
			theirs.state = theirs.state.Inherit(before, o.state)
			v.controls[other] = theirs
		}
	}
}

func (v *view) logGaps(subject string, before control.State) {
	if v.gapLog == nil {
		return
	}
	o := v.controls[subject]
	for _, gap := range o.state.Gaps() {
		if !slices.Contains(before.Halts, gap) {
			v.gapLog.Error("calls are halted, because orders are missing", "tenant", o.tenant, "subject", subject, "halt", gap.ID, "reason", gap.Reason)
		}
	}
}

// reportGaps logs the gaps in force, and from now on each new one. Those that were resumed before the start are left out.
func (v *view) reportGaps(log *slog.Logger) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.gapLog = log
	for subject := range v.controls {
		v.logGaps(subject, control.State{})
	}
}

// everyTenant is the subject of restores.
var everyTenant = controlSubject("")

// ordersOn starts a tenant that has given no order with the halts of every tenant.
func (v *view) ordersOn(subject string) orders {
	if o, ok := v.controls[subject]; ok {
		return o
	}
	if subject == everyTenant {
		return orders{state: control.EveryTenant()}
	}
	return orders{state: control.State{}.Inherit(control.EveryTenant(), v.controls[everyTenant].state)}
}

func (v *view) orders(tenant string) orders {
	subject := controlSubject(tenant)
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.ordersOn(subject)
}

// restoreControls reads the orders from before the bookmark. They are few, and a bookmark is not signed.
func (x *Intents) restoreControls(ctx context.Context, through uint64) error {
	for from := uint64(1); ; {
		msg, err := x.next(ctx, intentsStream, controlSubjects+"*", from)
		if msg == nil || msg.seq > through {
			return err
		}
		x.view.applyControl(x.parse(msg))
		from = msg.seq + 1
	}
}

// Controls returns the tenant's orders as this process knows them, which can be a moment behind.
func (x *Intents) Controls(tenant string) control.State { return x.view.orders(tenant).state }

// CurrentControls returns every order that was acknowledged before the call.
// Pass the sequence of a write just made, and a deposed leader cannot hide one either.
func (x *Intents) CurrentControls(ctx context.Context, tenant string, written uint64) (control.State, error) {
	if x.conn.server != nil {
		// No other process gives orders here, and Order acknowledges none before the view has it.
		err := x.reach(ctx, written)
		return x.Controls(tenant), err
	}
	state, _, err := x.currentOrders(ctx, tenant, written)
	return state, err
}

// currentOrders also returns the subject's revision. That is the server's, since the last order in the view may have been deleted.
func (x *Intents) currentOrders(ctx context.Context, tenant string, seq uint64) (state control.State, revision uint64, err error) {
	last, err := x.last(ctx, intentsStream, controlSubject(tenant))
	if last != nil {
		revision = last.seq
	}
	if err == nil {
		err = x.reach(ctx, max(seq, revision))
	}
	return x.Controls(tenant), revision, err
}

// Order signs and appends the event that step returns, if any. step is called
// again if another order comes first. On return, the view includes the event.
func (x *Intents) Order(ctx context.Context, tenant string, key ed25519.PrivateKey, step func(control.State) (*control.Event, error)) error {
	for {
		state, revision, err := x.currentOrders(ctx, tenant, 0)
		if err != nil {
			return err
		}
		event, err := step(state)
		if event == nil || err != nil {
			return err
		}
		state.Stamp(event)
		data, err := encode(event)
		if err != nil {
			return err
		}
		w := newWrite(intentsStream, controlSubject(tenant), revision, data)
		w.msg.Header.Set(signatureHeader, base64.StdEncoding.EncodeToString(ed25519.Sign(key, signedControl(data))))
		if event.Seq, err = x.write(ctx, w); err == nil {
			return x.reach(ctx, event.Seq)
		} else if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
