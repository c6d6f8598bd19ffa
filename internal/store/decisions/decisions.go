// Package decisions keeps each intent's one record in DECISIONS: the approvals that give it authority, and the spend that uses that up.
package decisions

import (
	"context"
	"errors"
	"log/slog"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const subjects = "$KV.DECISIONS."

// A Store is safe for concurrent use, by any number of processes.
type Store struct {
	log    log.Log
	logger *slog.Logger
	// approved holds the records that this process wrote last, until it spends them.
	approved *lru.Cache[intent.ID, Authority]
}

// New returns the decisions in DECISIONS.
func New(decisionsLog log.Log, logger *slog.Logger) *Store {
	return &Store{log: decisionsLog, logger: logger, approved: log.NewCache[intent.ID, Authority](4096)}
}

// An Authority is an intent's one record in DECISIONS, as it was read.
type Authority struct {
	intent.Authority
	id       intent.ID
	revision uint64
}

// Authority returns the intent's record, which is empty if there is none. If it lacks a decision that the intent shows, that is certain.
func (s *Store) Authority(ctx context.Context, in *intent.Intent) (Authority, error) {
	return s.readExpecting(ctx, in.ID, func(a Authority) bool { return a.Backs(in) })
}

// readExpecting proves the read only if the record is not as expected.
func (s *Store) readExpecting(ctx context.Context, id intent.ID, expected func(Authority) bool) (Authority, error) {
	a, err := s.read(ctx, s.log, id)
	if err != nil || expected(a) {
		return a, err
	}
	return s.read(ctx, log.Proven(s.log), id)
}

func (s *Store) read(ctx context.Context, from log.Log, id intent.ID) (Authority, error) {
	stored, revision, err := log.Get[intent.Authority](ctx, from, subjects+string(id))
	if revision == 0 {
		return Authority{id: id}, err
	}
	if err != nil {
		// It may have been a spend, and reading it again will not tell.
		s.logger.Error("treating a record of DECISIONS that cannot be read as spent", "seq", revision)
		stored = &intent.Authority{Spent: &intent.Spend{}}
	}
	return Authority{Authority: *stored, id: id, revision: revision}, nil
}

// LikelyAuthority is Authority for an intent's first claim. It saves the read if what this process
// wrote backs the intent. That may be out of date, which Spend finds out.
func (s *Store) LikelyAuthority(ctx context.Context, in *intent.Intent) (Authority, error) {
	likely := Authority{id: in.ID}
	if written, ok := s.approved.Peek(in.ID); ok {
		likely = written
		s.approved.Remove(in.ID)
	}
	if likely.Backs(in) {
		return likely, nil
	}
	return s.Authority(ctx, in)
}

// AddApproval adds a signed approval to its intent's record. It counts for
// nothing until an event carries it too.
func (s *Store) AddApproval(ctx context.Context, approval intent.Decision) error {
	approval.Reason, approval.By = "", approval.By.Bare() // They are unsigned, and text is stored only sealed, in INTENTS.
	a, err := s.amend(ctx, Authority{id: approval.Intent}, func(a *intent.Authority) { a.Approvals = append(a.Approvals, approval) })
	if err == nil {
		s.approved.Add(a.id, a)
	}
	return err
}

// Spend uses up an authority, unless it is spent, and returns the one spend that it will ever have.
func (s *Store) Spend(ctx context.Context, a Authority, spend intent.Spend) (*intent.Spend, error) {
	a, err := s.amend(ctx, a, func(a *intent.Authority) { a.Spent = &spend })
	return a.Spent, err
}

// amend changes a record that has not been spent. A spent one never changes.
func (s *Store) amend(ctx context.Context, a Authority, change func(*intent.Authority)) (Authority, error) {
	for a.Spent == nil {
		approvals := len(a.Approvals)
		whole := func(a Authority) bool { return a.Spent != nil || len(a.Approvals) >= approvals }
		change(&a.Authority)
		var err error
		a.revision, err = log.Put(ctx, s.log, subjects+string(a.id), a.revision, a.Authority)
		if err == nil {
			break
		}
		if errors.Is(err, log.ErrConflict) {
			a, err = s.readExpecting(ctx, a.id, whole)
		}
		if err != nil {
			return Authority{}, err
		}
		if !whole(a) {
			// A spend may have gone with them.
			return Authority{}, log.Damaged("approvals of intent %s are gone from DECISIONS", a.id)
		}
	}
	return a, nil
}
