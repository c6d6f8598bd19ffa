package store_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A deposed stands between a process and its server. It answers some reads of a stream as a leader that was cut off while that was empty.
type deposed struct {
	site
	// It lets pass reads through, and then answers the next stale ones itself.
	pass, stale atomic.Int32
}

func depose(at site, stream string) *deposed {
	const prefix = "DEPOSED.API"
	d := &deposed{site: at}
	_, err := at.Subscribe(prefix+".>", func(msg *nats.Msg) {
		request := strings.TrimPrefix(msg.Subject, prefix)
		if request == ".STREAM.MSG.GET."+stream && d.pass.Add(-1) < 0 && d.stale.Add(-1) >= 0 {
			_ = msg.Respond([]byte(`{"error":{"code":404,"err_code":10037,"description":"no message found"}}`))
		} else {
			_ = at.PublishRequest("$JS.API"+request, msg.Reply, msg.Data)
		}
	})
	must(at.t, errors.Join(err, at.Flush()))
	d.Conn, err = store.Dial(store.Settings{URL: at.ConnectedUrl(), Replicas: 3, APIPrefix: prefix, AllowUnsynced: true}, quiet)
	must(at.t, err)
	at.t.Cleanup(d.Close)
	return d
}

// answer returns a new process, whose reads are stale from one of them on, for a while.
func (d *deposed) answer(from, stale int32) *state.State {
	d.stale.Store(0)
	s := d.open()
	d.pass.Store(from)
	d.stale.Store(stale)
	return s
}

func TestADeposedLeaderHidesNoIntent(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	writer := at.open()
	earlier, newest := withdraw(t, writer, ask(t, writer, "call")), ask(t, writer, "call")
	d, leave := depose(at, store.Intents), func(*intent.Intent) (*intent.Event, error) { return nil, nil }
	for name, find := range map[string]func(*state.State, intent.Ref) (*intent.Intent, error){
		"Get":    func(s *state.State, ref intent.Ref) (*intent.Intent, error) { return s.Intents.Get(ctx, ref) },
		"Change": func(s *state.State, ref intent.Ref) (*intent.Intent, error) { return s.Intents.Change(ctx, ref, leave) },
		"a proven Newest": func(s *state.State, ref intent.Ref) (*intent.Intent, error) {
			return s.Intents.Proven().Newest(ctx, ref.Tenant, ref.ID.Key(), func(in *intent.Intent) bool { return in.ID == ref.ID })
		},
	} {
		for from := range int32(5) {
			for _, want := range []*intent.Intent{newest, earlier} {
				in, err := find(d.answer(from, 4), want.Ref())
				// One that answers half of a look-up can make it fail.
				if from > 0 && errors.Is(err, log.ErrUnavailable) {
					continue
				}
				if err != nil || in == nil || in.ID != want.ID {
					t.Errorf("%s of the %s intent, stale from read %d on: %v, %v", name, want.Status, from, in, err)
				}
			}
		}
	}
	for _, key := range []intent.Key{keyOf("call"), keyOf("never asked")} {
		if _, err := d.answer(0, 4).Intents.Get(ctx, intent.Ref{Tenant: caller.Tenant, ID: intent.NewID(key)}); !errors.Is(err, intent.ErrNotFound) {
			t.Errorf("an ID that no intent has: %v", err)
		}
	}
}

func TestADeposedLeaderTakesBackNothingThatAProcessHasSeen(t *testing.T) {
	t.Parallel()
	at := external(t)
	asked, d := ask(t, at.open(), "call"), depose(at, store.Intents)
	s := d.answer(0, 0)
	ask(t, s, "call")
	d.stale.Store(4)
	if in, err := s.Intents.Newest(t.Context(), caller.Tenant, asked.ID.Key(), func(*intent.Intent) bool { return true }); in == nil || err != nil {
		t.Errorf("got %v, %v", in, err)
	}
}

// An executor would refuse the call, or take its record for lost.
func TestADeposedLeaderHidesNoApproval(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	in := &intent.Intent{ID: intent.NewID(keyOf("")), History: []intent.Step{{}}}
	in.Decisions = []intent.Decision{{Intent: in.ID, Signature: []byte("stored")}}
	must(t, at.open().Decisions.AddApproval(ctx, in.Decisions[0]))
	d := depose(at, store.Decisions)
	for _, backed := range []bool{true, false} {
		authority, err := d.answer(0, 4).Decisions.LikelyAuthority(ctx, in)
		if err != nil || authority.Backs(in) != backed {
			t.Errorf("with %d decisions: %+v, %v", len(in.Decisions), authority, err)
		}
		in.Decisions = append(in.Decisions, intent.Decision{Intent: in.ID, Signature: []byte("forged")})
	}
}

// approver is open for a process that can give directives.
func (at site) approver() *state.State {
	s, err := state.Open(at.t.Context(), &config.Config{DataDir: at.dir}, at.Conn, state.Options{Needs: keys.Needs{Decision: true, Data: true}, Logger: quiet})
	must(at.t, err)
	return s
}

var halt = control.Halt{ID: "halt"}

func haltUnlessHalted(now control.State) (*control.Event, error) {
	if len(now.Halts) > 0 {
		return nil, nil
	}
	return &control.Event{By: caller, At: time.Now(), Halt: &halt}, nil
}

func TestAHaltIsGivenAgainIfADeposedLeaderHidesThatItWasLifted(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	majority := at.approver()
	must(t, majority.Directives.Give(ctx, caller.Tenant, haltUnlessHalted))
	d := depose(at, store.Intents)
	cutOff := d.approver()
	must(t, majority.Directives.Give(ctx, caller.Tenant, func(control.State) (*control.Event, error) {
		return &control.Event{By: caller, At: time.Now(), Resume: &halt}, nil
	}))

	d.stale.Store(2)
	must(t, cutOff.Directives.Give(ctx, caller.Tenant, haltUnlessHalted))
	if at.open().Directives.Known(caller.Tenant).Halted(caller, "pay") == nil {
		t.Error("the halt was acknowledged, and is not in force")
	}
}

func TestADeposedLeaderHidesNoHaltBehindABookmark(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	approver, d := at.approver(), depose(at, store.Intents)
	starting := d.answer(0, 0)
	must(t, approver.Directives.Give(ctx, caller.Tenant, haltUnlessHalted))
	must(t, openView(t, approver).SaveBookmark(ctx))

	d.pass.Store(1) // The bookmark is held against the end of the log, and then the directives are read.
	d.stale.Store(1)
	openView(t, starting)
	if d.stale.Load() > 0 || starting.Directives.Known(caller.Tenant).Halted(caller, "pay") == nil {
		t.Errorf("the halt is not known, or %d stale reads were left", d.stale.Load())
	}
}
