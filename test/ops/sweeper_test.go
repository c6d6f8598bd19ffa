package ops_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/forge"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/services/audit/janitor"
	"github.com/nodgate/nodgate/test/rig"
)

// A sweeper is a janitor beside a rig's gateway, which the test tells what time it is.
type sweeper struct {
	janitor.Janitor
	t      testing.TB
	conn   *store.Conn
	state  *state.State
	erased atomic.Int64
}

func newSweeper(r *rig.Rig) *sweeper {
	t, log := r.T, slog.New(slog.DiscardHandler)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	compiled, err := policy.Compile(cfg)
	rig.Must(t, err)
	opened := forge.Beside(r).State
	s := &sweeper{t: t, conn: opened.Store.Conn, state: opened}
	s.Records = opened.Retention()
	s.View, err = janitor.OpenView(t.Context(), opened.Intents)
	rig.Must(t, err)
	t.Cleanup(s.View.Close)
	s.Policy, s.Log = &policy.Source{}, log
	s.Policy.Set(compiled)
	s.Audited = func(ctx context.Context) (uint64, error) {
		return audit.Through(ctx, opened.Audit, maintenance.AuditKeys(opened))
	}
	s.Purged = func(intents int) { s.erased.Add(int64(intents)) }
	return s
}

func (s *sweeper) after(wait time.Duration) {
	if err := s.Sweep(s.t.Context(), time.Now().Add(wait)); err != nil {
		s.t.Error(err)
	}
}

func (s *sweeper) has(id intent.ID) bool {
	_, err := s.state.Intents.Get(s.t.Context(), intent.Ref{Tenant: rig.Tenant, ID: id})
	if !errors.Is(err, intent.ErrNotFound) {
		rig.Must(s.t, err)
	}
	return err == nil
}

func (s *sweeper) stream() jetstream.Stream {
	js, err := jetstream.New(s.conn.Conn)
	rig.Must(s.t, err)
	stream, err := js.Stream(s.t.Context(), "INTENTS")
	rig.Must(s.t, err)
	return stream
}

func (s *sweeper) records(subject string) (count uint64) {
	info, err := s.stream().Info(s.t.Context(), jetstream.WithSubjectFilter(subject))
	rig.Must(s.t, err)
	for _, n := range info.State.Subjects {
		count += n
	}
	return count
}

// withdrawn stores intents that are over.
func (s *sweeper) withdrawn(tool string, count int, arguments string) {
	caller := intent.Principal{Tenant: rig.Tenant, Subject: "requester"}
	request := intent.Request{Call: intent.Call{Caller: caller, Tool: tool, Arguments: []byte(arguments)}, Terms: intent.Terms{Quorum: 1, DecideWithin: time.Hour}}
	for i := range count {
		key := intent.Hasher("secret").IdempotencyKey(caller, fmt.Sprint(tool, i))
		in, err := s.state.Intents.Advance(s.t.Context(), rig.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
			return intent.Ask(intent.NewID(key), request, time.Now()), nil
		})
		rig.Must(s.t, err)
		_, err = s.state.Intents.Change(s.t.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(caller, time.Now()) })
		rig.Must(s.t, err)
	}
}
