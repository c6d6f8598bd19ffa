// Package state opens all that a gateway stores, with the keys that this takes, and refuses what is not whole.
package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/decisions"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/upgrade"
)

// Connect reaches the configuration's NATS, or embeds one.
func Connect(cfg *config.Config, logger *slog.Logger) (*store.Conn, error) {
	if cfg.NATS == nil {
		return store.Embed(cfg.DataDir, logger)
	}
	return store.Dial(store.Settings(*cfg.NATS), logger)
}

// KeysDir returns where the configuration's keys are.
func KeysDir(cfg *config.Config) keys.Dir {
	return keys.Dir{Path: filepath.Join(cfg.DataDir, "keys"), DataCommand: cfg.Keys.DataCommand, CommandDir: cfg.KeysDir()}
}

// A Creation says when Open may make a store where there is none. An empty store has
// no halts, revocations, budgets or business keys, so it must never stand in for a lost one unasked.
type Creation int

const (
	// WithNewKeys makes one only for a gateway that has no keys yet.
	WithNewKeys Creation = iota
	// IfNeverUsed also makes one for keys that were made beforehand, unless they are known to have had a store.
	IfNeverUsed
	// Always makes one whatever came before, and Never makes none.
	Always
	Never
)

// Options say what a process needs.
type Options struct {
	Needs    keys.Needs
	Creation Creation
	// Appended is as for [intents.Options].
	Appended func(before, after *intent.Intent, e *intent.Event)
	Logger   *slog.Logger
}

// A State is one process's way into the store.
type State struct {
	Store      *store.Store
	Keys       *keys.Ring
	Directives *directives.Book
	Intents    *intents.Store
	Decisions  *decisions.Store
	// Budgets is nil without the data key.
	Budgets  *ledger.Book
	Audit    *auditlog.Log
	Accounts accounts.Vault

	dataDir string
	// noting guards the file of the keys in use.
	noting sync.Mutex
}

// Open upgrades the store if it has format 1, checks it and the keys, and reads the directives.
func Open(ctx context.Context, cfg *config.Config, conn *store.Conn, opts Options) (s *State, err error) {
	if err := upgrade.Store(ctx, conn, KeysDir(cfg), opts.Logger); err != nil {
		return nil, err
	}
	s = &State{dataDir: cfg.DataDir}
	if err := s.openKeys(ctx, KeysDir(cfg), conn, opts); err != nil {
		return nil, err
	}
	meta := s.Store.Log(store.Meta)
	s.Accounts = accounts.Vault{Meta: meta, Key: s.Keys.Account}
	s.Audit = auditlog.New(s.Store.Log(store.Audit), meta, opts.Logger)
	// What vouches for the streams is read before they are, since other processes go on writing.
	extent, err := s.Store.Extent(ctx)
	if err != nil {
		return nil, err
	}
	audited, err := s.Audit.Through(ctx)
	if !errors.Is(err, log.ErrUnavailable) { // A head that cannot be read is for the audit service to report.
		err = s.Store.CheckWhole(ctx, extent, audited)
	}
	if err != nil {
		return nil, err
	}
	if s.Directives, err = directives.Open(ctx, s.Store.Log(store.Intents), s.Keys, extent.Directives, opts.Logger); err != nil {
		return nil, err
	}
	s.Intents = intents.New(intents.Options{
		Log: s.Store.Log(store.Intents), Meta: meta, Chain: s.Keys.Chain, Sheets: keysheets.New(s.Store.Log(store.Keys)),
		Directives: s.Directives, Appended: opts.Appended, Logger: opts.Logger,
	})
	if s.Decisions = decisions.New(s.Store.Log(store.Decisions), opts.Logger); s.Keys.Chain != nil {
		s.Budgets = ledger.NewBook(budgets.Ledger{Log: s.Store.Log(store.Ledger), Chain: s.Keys.Chain, Intents: s.Intents, Logger: opts.Logger})
	}
	if latest := s.Directives.Keys().Latest(string(keys.Data)).Fingerprint; s.Keys.Chain != nil && latest != "" {
		if err := s.Keys.Chain.CheckDataKey(ctx, latest); err != nil {
			return nil, err
		}
	}
	s.NoteKeysInUse()
	return s, nil
}

func (s *State) openKeys(ctx context.Context, dir keys.Dir, conn *store.Conn, opts Options) error {
	// Keys are made after their store, so they are looked for before it.
	hasKeys, err := dir.Used()
	if err != nil {
		return err
	}
	hadStore := ReadKeysInUse(s.dataDir) != nil
	mode := store.Existing
	if opts.Creation == Always || !hadStore && (opts.Creation == IfNeverUsed || opts.Creation == WithNewKeys && !hasKeys) {
		mode = store.Create
	}
	s.Store, err = store.Open(ctx, conn, mode)
	if errors.Is(err, store.ErrNoStore) {
		return noStore(conn, dir, hasKeys || hadStore)
	} else if err != nil {
		return err
	}
	access, err := s.access(ctx, hadStore && opts.Creation != Always)
	if err == nil {
		s.Keys, err = keys.Open(ctx, dir, s.Store.Log(store.Keys), opts.Needs, access)
	}
	if !errors.Is(err, keys.ErrUnrecorded) {
		return err
	}
	if found, err := conn.Survey(ctx); err == nil && !store.Used(found) {
		return noStore(conn, dir, true)
	}
	return log.Damaged("%v", err)
}

// access lets keys be made only while nothing is stored that rests on them.
func (s *State) access(ctx context.Context, hadStore bool) (keys.Access, error) {
	if recorded, err := keys.RecordedDecisionKey(ctx, s.Store.Log(store.Keys)); err != nil || recorded == nil && hadStore {
		return keys.Use, err
	}
	for _, filter := range []string{intents.Filter, directives.Filter} {
		if record, err := s.Store.Log(store.Intents).Next(ctx, filter, 1); record != nil || err != nil {
			return keys.Use, err
		}
	}
	return keys.Establish, nil
}

func noStore(conn *store.Conn, dir keys.Dir, used bool) error {
	switch {
	case conn.APIPrefix != "":
		return fmt.Errorf("%w, and this NATS user may not make one; run nodgate provision with the provision user's keys, or if the store was lost, nodgate restore", store.ErrNoStore)
	case !used:
		return fmt.Errorf("%w; check data_dir and nats in the configuration", store.ErrNoStore)
	}
	return fmt.Errorf("%w, although this gateway has run before or has keys in %s. An empty store would forget every halt, revocation, budget and business key, "+
		"and could repeat a call. Either run nodgate restore with a backup, or make an empty one on purpose, as before the first start, with nodgate provision --fresh", store.ErrNoStore, dir.Path)
}

// Retention returns what removes ended intents.
func (s *State) Retention() intents.Retention {
	return intents.Retention{Store: s.Intents, Intents: s.Store.Remover(store.Intents), Sheets: s.Store.Remover(store.Keys), KeysLog: s.Store.Log(store.Keys)}
}

// SaveExtent records how far the store reaches, for later starts to hold it against.
func (s *State) SaveExtent(ctx context.Context) error {
	if s.Store.Embedded != nil {
		s.NoteAuditKey(ctx)
	}
	return s.Store.SaveExtent(ctx, s.Directives.Numbers())
}
