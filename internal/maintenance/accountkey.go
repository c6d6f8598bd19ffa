package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
)

// withAccountKey returns the keys to replace. The accounts can be kept only with the key that seals them now.
func (r Rotation) withAccountKey(ctx context.Context, s *state.State) ([]keys.Name, error) {
	inForce, err := s.Keys.Account.InForce(ctx)
	files, filesErr := s.Keys.Dir.Files(keys.Account)
	if err = errors.Join(err, filesErr); err != nil {
		return nil, err
	}
	if r.All && (inForce != "" || len(files) > 0) {
		r.Keys = append(slices.Clip(r.Keys), keys.Account)
	}
	if slices.Contains(r.Keys, keys.Account) && inForce != "" && !r.lost {
		_, err = s.Keys.Account.Private(inForce)
	}
	return r.Keys, err
}

// finishedAccountKeys is [finished] for the account key. The store remembers only the last, so any other but a staged one may have been retired.
func finishedAccountKeys(ctx context.Context, s *state.State) ([]string, error) {
	staged, _ := readStaged(s.Keys.Dir, keys.Account)
	held, err := s.Keys.Dir.Fingerprints(ctx, keys.Account)
	held = slices.DeleteFunc(held, func(fingerprint string) bool { return fingerprint == staged })
	return append(held, s.Directives.Keys().Latest(string(keys.Account)).Fingerprint), err
}

// enforceAccountKey gives its directive last, so that a rotation which is run again finishes with the accounts.
func (r Rotation) enforceAccountKey(ctx context.Context, s *state.State, directive control.Rotation) error {
	if err := s.Keys.Account.Enforce(ctx, directive.Fingerprint); err != nil {
		return err
	}
	if err := s.Accounts.Reseal(ctx, !r.Compromised && !r.lost); err != nil {
		return err
	}
	if _, err := s.Keys.Account.Private(directive.Fingerprint); err != nil {
		return err
	}
	return give(ctx, s, control.Event{Rotation: &directive})
}

func (r recovery) accountKey(ctx context.Context) (done Recovered, err error) {
	if err := r.requireLost(ctx, keys.Account); err != nil {
		return done, err
	}
	if err := r.Confirm([]string{"Everybody has to connect their accounts at backends again. A waiting call that would run as its caller is refused until they have."}); err != nil {
		return done, err
	}
	s, err := r.open(keys.Needs{Decision: true})
	if err == nil {
		done.Replaced, err = r.run(ctx, s)
	}
	return done, err
}
