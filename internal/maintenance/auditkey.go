package maintenance

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/audit"
)

// AuditKeys returns the source of the audit keys that may sign the log's head: none that a rotation has retired.
func AuditKeys(s *state.State) audit.KeySource {
	return func(newLog bool) ([]ed25519.PrivateKey, error) {
		dir := s.Keys.Dir
		if newLog {
			if err := dir.Ensure(keys.Audit); err != nil {
				return nil, err
			}
		}
		held, err := dir.Private(keys.Audit)
		if err != nil {
			return nil, err
		}
		held = slices.DeleteFunc(held, func(key ed25519.PrivateKey) bool { return retiredAuditKey(s, key.Public().(ed25519.PublicKey)) })
		if len(held) == 0 {
			return nil, fmt.Errorf("%s has no audit.N.key that still counts, and this store already has an audit log; "+
				"copy the file from a process that works, or if it is lost, run: nodgate keys recover audit", dir.Path)
		}
		return held, nil
	}
}

func retiredAuditKey(s *state.State, key ed25519.PublicKey) bool {
	return slices.Contains(s.Directives.Keys().Latest(string(keys.Audit)).Retires, keys.Fingerprint(key))
}

// AuditKeyShared returns a check that every running audit service has a key.
func AuditKeyShared(s *state.State) func(context.Context, ed25519.PublicKey) bool {
	return func(ctx context.Context, key ed25519.PublicKey) bool {
		lacking, err := keys.Lacking(ctx, s.Store.Log(store.Holders), keys.Audit, keys.Fingerprint(key))
		return err == nil && len(lacking) == 0
	}
}

// finishedAuditKeys is [finished] for the audit key. An audit service takes a new key up by itself,
// so the log cannot tell that of an unfinished rotation from one which has long been in force.
func finishedAuditKeys(ctx context.Context, s *state.State) (used []string, err error) {
	staged, _ := readStaged(s.Keys.Dir, keys.Audit)
	head, err := s.Audit.Head(ctx)
	for _, key := range head.Keys {
		if fingerprint := keys.Fingerprint(proof.PublicKey(key)); fingerprint != staged || key != head.Keys[0] {
			used = append(used, fingerprint)
		}
	}
	return append(used, s.Directives.Keys().Latest(string(keys.Audit)).Fingerprint), err
}

// enforceAuditKey hands the log over before the directive retires the old keys, so that a crash between the two leaves a head that counts.
func (r Rotation) enforceAuditKey(ctx context.Context, s *state.State, directive control.Rotation) error {
	earlier, err := audit.HandOver(ctx, s.Audit, AuditKeys(s), audit.Succession{Compromised: r.Compromised, Lost: r.lostAuditKey})
	if err != nil {
		return err
	}
	s.NoteAuditKey(ctx)
	for _, key := range earlier {
		directive.Retires = append(directive.Retires, keys.Fingerprint(key))
	}
	return give(ctx, s, control.Event{Rotation: &directive})
}
