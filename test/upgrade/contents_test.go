package upgrade_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/upgrade"
	"github.com/nodgate/nodgate/test/rig"
)

var quiet = slog.New(slog.DiscardHandler)

// connect opens the store of a site that no gateway serves.
func (s *site) connect() (*config.Config, *store.Conn) {
	s.T.Helper()
	cfg, err := config.Load(s.ConfigFile())
	rig.Must(s.T, err)
	conn, err := state.Connect(cfg, quiet)
	rig.Must(s.T, err)
	return cfg, conn
}

// upgrade does so in this process, and fails the test at any error that ctx has not caused.
func (s *site) upgrade(ctx context.Context, logger *slog.Logger) {
	s.T.Helper()
	cfg, conn := s.connect()
	defer conn.Close()
	if err := upgrade.Store(ctx, conn, state.KeysDir(cfg), logger); ctx.Err() == nil {
		rig.Must(s.T, err)
	}
}

// contents lists what an upgrade must not change, in either format: each record's place, time, TTL, and what it says once it is opened.
func (s *site) contents() (lines []string) {
	s.T.Helper()
	ctx := s.T.Context()
	cfg, conn := s.connect()
	defer conn.Close()
	found, err := conn.Survey(ctx)
	rig.Must(s.T, err)
	var sealed *state.State
	if found[store.Decisions].Config.Metadata[store.FormatKey] != "1" {
		sealed, err = state.Open(ctx, cfg, conn, state.Options{Needs: keys.Needs{Data: true}, Creation: state.Never, Logger: quiet})
		rig.Must(s.T, err)
	}
	for _, name := range []string{store.Intents, store.Audit, store.Ledger, store.Decisions, store.Channels} {
		lines = append(lines, fmt.Sprint(name, " ends at ", found[name].State.LastSeq))
		for r, err := range log.All(ctx, log.NewStream(conn.JetStream, name, 1), log.Everything, 1) {
			rig.Must(s.T, err)
			lines = append(lines, fmt.Sprintf("%d after %d at %d for %s: %s", r.Seq, r.After(), r.At.UnixNano(), r.Header.Get("Nats-TTL"), s.opened(sealed, r)))
		}
	}
	return lines
}

// opened returns what a record says. sealed is nil for format 1.
func (s *site) opened(sealed *state.State, r log.Record) (plain []byte) {
	var err error
	switch {
	case strings.HasPrefix(r.Subject, "nodgate.intent."):
		var e *intent.Event
		if sealed == nil {
			e, err = log.Decode[intent.Event](r.Data)
		} else {
			record, openErr := sealed.Intents.Open(s.T.Context(), sealed.Intents.Parse(r))
			e, err = record.Event, openErr
		}
		rig.Must(s.T, err)
		if e.Request != nil {
			rig.Equal(s.T, e.Request.Format1, sealed != nil)
			e.Request.Format1 = false
		}
		plain, err = log.Encode(e)
	case strings.HasPrefix(r.Subject, "nodgate.audit."):
		_, plain, _ = bytes.Cut(r.Data, []byte("\n"))
	case directives.Holds(&r):
		if plain = []byte(r.Subject); sealed != nil {
			_, err = sealed.Directives.Verify(&r)
		}
	case sealed != nil && strings.HasPrefix(r.Subject, "nodgate.ledger.account."):
		plain, err = sealed.Keys.Chain.LedgerBox().Open(r.Data, []byte(r.Subject))
	default:
		plain = r.Data
	}
	rig.Must(s.T, err)
	return plain
}
