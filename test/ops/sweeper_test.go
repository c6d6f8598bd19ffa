package ops_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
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
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/services/audit/janitor"
	"github.com/nodgate/nodgate/test/rig"
)

// A sweeper is a janitor beside a rig's gateway, or on its stopped embedded store, which the test tells what time it is.
type sweeper struct {
	janitor.Janitor
	t      testing.TB
	conn   *store.Conn
	state  *state.State
	erased atomic.Int64
	// close frees an embedded store for a gateway.
	close func()
}

func newSweeper(r *rig.Rig) *sweeper {
	t, logger := r.T, slog.New(slog.DiscardHandler)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	compiled, err := policy.Compile(cfg)
	rig.Must(t, err)
	conn, err := state.Connect(cfg, logger)
	rig.Must(t, err)
	disconnect := sync.OnceFunc(conn.Close)
	t.Cleanup(disconnect)
	opened := forge.New(t, conn, cfg.DataDir).State
	s := &sweeper{t: t, conn: opened.Store.Conn, state: opened}
	s.Records = opened.Retention()
	s.View, err = janitor.OpenView(t.Context(), opened.Intents)
	rig.Must(t, err)
	s.close = sync.OnceFunc(func() { s.View.Close(); disconnect() })
	t.Cleanup(s.close)
	s.Policy, s.Log = &policy.Source{}, logger
	s.Policy.Set(compiled)
	s.Audited = func(ctx context.Context) (uint64, error) {
		return audit.Through(ctx, opened.Audit, maintenance.AuditKeys(opened))
	}
	s.Purged = func(intents int) { s.erased.Add(int64(intents)) }
	return s
}

// skipAudit takes all that is stored for audited.
func (s *sweeper) skipAudit() {
	end, err := s.state.Intents.End(s.t.Context())
	rig.Must(s.t, err)
	s.Audited = func(context.Context) (uint64, error) { return end, nil }
}

func (s *sweeper) after(wait time.Duration) {
	if err := s.Sweep(s.t.Context(), time.Now().Add(wait), time.Hour); err != nil {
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

// saltOf returns the salt of an intent's key, once it has seen that the keychain opens the request with that and not without.
func (s *sweeper) saltOf(id intent.ID) string {
	s.t.Helper()
	for record, err := range log.All(s.t.Context(), s.state.Intents.Log, intents.Subject(rig.Tenant, id.Key()), 1) {
		rig.Must(s.t, err)
		first, sealed, _ := bytes.Cut(record.Data, []byte("\n"))
		line, err := log.Decode[struct {
			Slot keysheets.Slot `json:"slot"`
		}](first)
		if rig.Must(s.t, err); !bytes.Contains(first, []byte(id)) {
			continue
		}
		salt, err := s.state.Intents.Sheets.Salt(s.t.Context(), line.Slot, record.At)
		rig.Must(s.t, err)
		_, err = s.state.Keys.Chain.Box("intent", salt).Open(s.t.Context(), sealed, first)
		rig.Must(s.t, err)
		if _, err = s.state.Keys.Chain.Box("intent", make([]byte, len(salt))).Open(s.t.Context(), sealed, first); err == nil {
			s.t.Fatal("the request opens with a blank salt")
		}
		return string(salt)
	}
	s.t.Fatalf("intent %s has no record", id)
	return ""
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
func (s *sweeper) withdrawn(tool string, count int) (ids []intent.ID) {
	caller := intent.Principal{Tenant: rig.Tenant, Subject: "requester"}
	request := intent.Request{Call: intent.Call{Caller: caller, Tool: tool, Arguments: []byte("{}")}, Terms: intent.Terms{Quorum: 1, DecideWithin: time.Hour}}
	for i := range count {
		key := intent.Hasher("secret").IdempotencyKey(caller, fmt.Sprint(tool, i))
		in, err := s.state.Intents.Advance(s.t.Context(), rig.Tenant, key, true, func(*intent.Intent) (*intent.Event, error) {
			return intent.Ask(intent.NewID(key), request, time.Now()), nil
		})
		rig.Must(s.t, err)
		_, err = s.state.Intents.Change(s.t.Context(), in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return in.Withdraw(caller, time.Now()) })
		rig.Must(s.t, err)
		ids = append(ids, in.ID)
	}
	return ids
}

// A deposed leader of KEYS lacks the newest sheets, and an intent taken for erased could be made again.
func TestAMissingKeyOfANewIntentIsNotTakenForErased(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	r.Stop()
	sheets, slot := newSweeper(r).state.Intents.Sheets, keysheets.Slot{Sheet: "AAAAAAAAAAAAAAAA"}
	for age, want := range map[time.Duration]error{0: log.ErrUnavailable, time.Hour: keysheets.ErrDestroyed} {
		if _, err := sheets.Salt(t.Context(), slot, time.Now().Add(-age)); !errors.Is(err, want) {
			t.Errorf("after %v: got %v, want %v", age, err, want)
		}
	}
}
