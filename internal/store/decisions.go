package store

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/intent"
)

const decisionSubjects = "$KV.DECISIONS."

// An Authority is an intent's one record in DECISIONS, as it was read.
type Authority struct {
	intent.Authority
	id       intent.ID
	revision uint64
}

// Authority returns the intent's record, which is empty if there is none.
func (s *Store) Authority(ctx context.Context, id intent.ID) (Authority, error) {
	msg, err := s.last(ctx, decisionsStream, decisionSubjects+string(id))
	if msg == nil {
		return Authority{id: id}, err
	}
	stored, err := decode[intent.Authority](msg.data)
	if err != nil {
		// It may have been a spend, and reading it again will not tell.
		s.log.Error("treating a record that cannot be read as spent", "stream", decisionsStream, "seq", msg.seq)
		stored = &intent.Authority{Spent: &intent.Spend{}}
	}
	return Authority{Authority: *stored, id: id, revision: msg.seq}, nil
}

// LikelyAuthority is Authority for an intent's first claim. It saves the read if what this process
// wrote backs the intent. That may be out of date, which Spend finds out.
func (s *Store) LikelyAuthority(ctx context.Context, in *intent.Intent) (Authority, error) {
	likely := Authority{id: in.ID}
	if written, ok := s.approved.Peek(string(in.ID)); ok {
		likely = *written
		s.approved.Remove(string(in.ID))
	}
	if likely.Backs(in) {
		return likely, nil
	}
	return s.Authority(ctx, in.ID)
}

// StoreApproval adds a signed approval to its intent's record. It counts for
// nothing until an event carries it too.
func (s *Store) StoreApproval(ctx context.Context, approval intent.Decision) error {
	approval.Reason, approval.By.Name = "", "" // Unsigned, and INTENTS is the one place for free text.
	a, err := s.amend(ctx, Authority{id: approval.Intent}, func(a *intent.Authority) { a.Approvals = append(a.Approvals, approval) })
	if err == nil {
		s.approved.Add(string(a.id), &a)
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
		change(&a.Authority)
		data, err := encode(a.Authority)
		if err != nil {
			return Authority{}, err
		}
		a.revision, err = s.write(ctx, newWrite(decisionsStream, decisionSubjects+string(a.id), a.revision, data))
		if err == nil {
			break
		}
		if errors.Is(err, ErrConflict) {
			a, err = s.Authority(ctx, a.id)
		}
		if err != nil {
			return Authority{}, err
		}
		if a.Spent == nil && len(a.Approvals) < approvals {
			// A spend may have gone with them.
			return Authority{}, damaged("approvals of intent %s are gone from %s", a.id, decisionsStream)
		}
	}
	return a, nil
}
