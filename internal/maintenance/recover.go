package maintenance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A Recovery is the rotation of a key that is lost, or of the call key and the data key together.
type Recovery struct {
	Rotation
	// Confirm is told what will be lost, before anything is changed. An error from it ends the recovery.
	Confirm func(losses []string) error
}

// Recovered is what a recovery did.
type Recovered struct {
	// Restored is set if the key's file could be written again, so that nothing was replaced or lost.
	Restored bool      `json:"restored"`
	Replaced []Rotated `json:"replaced"`
	// Ended counts the open intents that were lost with the data key.
	Ended int `json:"ended"`
}

// What the loss of each key costs.
var (
	decisionLosses = []string{"Inbox sessions and sign-in links end. Halts, revocations, grants, votes and history stay."}
	dataLosses     = []string{
		"The arguments, previews, results, names and reasons of every call so far can never be read again, nor confirmed against a new receipt.",
		"Every waiting call is refused, and every running one ends as unknown.",
	}
	lookupLosses = []string{
		"Earlier calls, idempotency keys, business keys and spending are forgotten: budgets start at zero, and a call that has run is not recognised.",
		"Every tenant is halted until an administrator resumes it, and grants and allowances are void.",
		"Until retention has removed the earlier calls, every gated call needs a person's approval, and warns that it may be a repeat.",
	}
)

// Recover makes a store usable again. Run again after an interruption, it finishes.
func Recover(ctx context.Context, cfg *config.Config, r Recovery, logger *slog.Logger) (done Recovered, err error) {
	if running, _, _ := Readiness(ctx, cfg); running {
		return done, errors.New("the gateway is running; it still has the decision, call, data and account keys in memory, so nodgate keys rotate replaces those and loses nothing. " +
			"For the audit key, stop the gateway and run this again")
	}
	conn, err := connectToExisting(cfg, logger)
	if err != nil {
		return done, err
	}
	defer conn.Close()
	stored, err := store.Open(ctx, conn, store.Existing)
	if err != nil {
		return done, err
	}
	r.lost = true
	job := recovery{
		Recovery: r, dir: state.KeysDir(cfg), keys: stored.Log(store.Keys), holders: stored.Log(store.Holders),
		open: func(needs keys.Needs) (*state.State, error) {
			return state.Open(ctx, cfg, conn, state.Options{Needs: needs, Creation: state.Never, Logger: logger})
		},
	}
	if job.inUse, err = keys.InUse(ctx, job.keys); err != nil {
		return done, err
	}
	switch names := slices.Compact(slices.Sorted(slices.Values(r.Keys))); {
	case slices.Equal(names, []keys.Name{keys.Decision}):
		return job.decisionKey(ctx)
	case slices.Equal(names, []keys.Name{keys.Call}):
		return job.callKey(ctx)
	case slices.Equal(names, []keys.Name{keys.Data}), slices.Equal(names, []keys.Name{keys.Call, keys.Data}):
		return job.dataKey(ctx, len(names) == 2)
	case slices.Equal(names, []keys.Name{keys.Audit}):
		return job.auditKey(ctx)
	case slices.Equal(names, []keys.Name{keys.Account}):
		return job.accountKey(ctx)
	}
	return done, errors.New("recover one key at a time, in the order decision, data, call, audit, account; only call and data go together")
}

type recovery struct {
	Recovery
	dir           keys.Dir
	keys, holders log.Log
	inUse         map[keys.Name]string
	open          func(keys.Needs) (*state.State, error)
}

// isHere fails for a key that cannot be read just now, which is not the same as lost.
func (r recovery) isHere(ctx context.Context, name keys.Name) (bool, error) {
	held, err := r.dir.Fingerprints(ctx, name)
	if err != nil {
		return false, fmt.Errorf("the %s key may not be lost: %w; mend that, or move a damaged file aside, and run this again", name, err)
	}
	return slices.Contains(held, r.inUse[name]), nil
}

// requireLost refuses a key that this directory or a running process has.
func (r recovery) requireLost(ctx context.Context, name keys.Name) error {
	switch here, err := r.isHere(ctx, name); {
	case err != nil:
		return err
	case here:
		return fmt.Errorf("the %s key is not lost, and nothing was changed; to replace it, run: nodgate keys rotate %[1]s", name)
	case r.inUse[name] == "":
		return fmt.Errorf("the %s key is not lost: this store has never had one", name)
	}
	holding, err := keys.Holding(ctx, r.holders, name, r.inUse[name])
	if len(holding) > 0 {
		return fmt.Errorf("the %s key is not lost; copy its file from %s", name, strings.Join(holding, "; or "))
	}
	return err
}

func (r recovery) decisionKey(ctx context.Context) (done Recovered, err error) {
	here, err := r.isHere(ctx, keys.Decision)
	publicHere, publicErr := r.dir.HoldsPublic(r.inUse[keys.Decision])
	if err = errors.Join(err, publicErr); err != nil {
		return done, err
	}
	if here && !publicHere {
		return Recovered{Restored: true}, keys.RestorePublic(ctx, r.dir, r.keys)
	}
	if err := r.requireLost(ctx, keys.Decision); err != nil {
		return done, err
	}
	losses := decisionLosses
	if r.Compromised {
		losses = []string{"Inbox sessions, sign-in links, unspent votes, grants and allowances are void. Halts, revocations and history stay."}
	}
	if !publicHere {
		losses = append(slices.Clip(losses), "The key's public half is lost too, so the store is taken at its word about which key signed its directives and votes.")
	}
	if err := r.Confirm(losses); err != nil {
		return done, err
	}
	if err := keys.RestorePublic(ctx, r.dir, r.keys); err != nil {
		return done, err
	}
	s, err := r.open(keys.Needs{})
	if err == nil {
		done.Replaced, err = r.run(ctx, s)
	}
	return done, err
}

// callKey loses nothing, since the keychain has a copy.
func (r recovery) callKey(ctx context.Context) (done Recovered, err error) {
	if err := r.requireLost(ctx, keys.Call); err != nil {
		return done, err
	}
	if here, err := r.isHere(ctx, keys.Data); err != nil {
		return done, err
	} else if !here {
		return done, errBothLost
	}
	s, err := r.open(keys.Needs{Data: true})
	if err == nil {
		err = s.Keys.Chain.RestoreCallKey()
	}
	if err != nil {
		return done, err
	}
	key, err := newest(ctx, r.dir, keys.Call)
	if err != nil {
		return done, err
	}
	if r.Compromised {
		r.lost = false
		if s, err = r.open(keys.Needs{Decision: true, Call: true, Data: true}); err == nil {
			done.Replaced, err = r.run(ctx, s)
		}
		return done, err
	}
	return Recovered{Restored: true}, r.distribute(key)
}

var errBothLost = errors.New("neither the call key nor the data key is here, and either would save much; if both are lost, run: nodgate keys recover call data")

func (r recovery) dataKey(ctx context.Context, callKeyToo bool) (done Recovered, err error) {
	needs := keys.Needs{Decision: true, Data: true}
	s, err := r.open(needs)
	if err != nil || !s.Keys.Chain.BegunAgain() || s.Directives.Keys().Latest(string(keys.Data)).Fingerprint == s.Keys.Chain.DataKey() {
		if err := r.beginChainAgain(ctx, callKeyToo); err != nil {
			return done, err
		}
		if s, err = r.open(needs); err != nil {
			return done, err
		}
	}
	// From here on services start, and are safe: they end an intent whose text is lost, and take no call under a lost call key.
	if calls := s.Keys.Chain.CallKeys(); len(calls) > s.Directives.Keys().CallGeneration()+1 {
		if err := r.finish(ctx, s, keys.Call, &done); err != nil {
			return done, err
		}
	}
	// The store ends an intent that has lost its text before any step sees it.
	if done.Ended, err = changeOpen(ctx, s, func(*intent.Intent) (*intent.Event, error) { return nil, nil }); err != nil {
		return done, err
	}
	// This directive comes last, and says that the recovery is finished.
	if err := r.finish(ctx, s, keys.Data, &done); err != nil || !r.Compromised || callKeyToo {
		return done, err
	}
	// The old data key opens the call key.
	r.Keys, r.lost = []keys.Name{keys.Call}, false
	replaced, err := r.run(ctx, s)
	done.Replaced = append(done.Replaced, replaced...)
	return done, err
}

// beginChainAgain is the step that cannot be undone.
func (r recovery) beginChainAgain(ctx context.Context, callKeyToo bool) error {
	if err := r.requireLost(ctx, keys.Data); err != nil {
		return err
	}
	losses := dataLosses
	if callKeyToo {
		if err := r.requireLost(ctx, keys.Call); err != nil {
			return err
		}
		losses = slices.Concat(losses, lookupLosses)
	} else if kept, err := keys.Escrowed(ctx, r.dir, r.keys); err != nil {
		return err
	} else if kept == nil {
		return errBothLost
	}
	s, err := r.open(keys.Needs{Decision: true})
	if err != nil {
		return err
	}
	// A process that went on with the old keychain would run what has been ended, and write what nobody can read.
	stopped := func() error {
		running, err := keys.Running(ctx, r.holders)
		if len(running) > 0 {
			return fmt.Errorf("stop these processes first, which can let the calls that they hold finish: %s", strings.Join(running, "; "))
		}
		return err
	}
	if err = stopped(); err == nil {
		err = r.Confirm(losses)
	}
	if err == nil {
		err = stopped()
	}
	if err != nil {
		return err
	}
	return keys.BeginChainAgain(ctx, r.dir, r.keys, s.Directives.Keys().CallGeneration())
}

// finish gives the directive for a key that the new keychain has.
func (r recovery) finish(ctx context.Context, s *state.State, name keys.Name, done *Recovered) error {
	key, err := newest(ctx, r.dir, name)
	if err == nil {
		err = r.distribute(key)
	}
	if err == nil {
		err = r.enforce(ctx, s, key)
	}
	if err == nil {
		done.Replaced = append(done.Replaced, key)
	}
	return err
}

func (r recovery) auditKey(ctx context.Context) (done Recovered, err error) {
	s, err := r.open(keys.Needs{Decision: true})
	if err != nil {
		return done, err
	}
	head, err := s.Audit.Head(ctx)
	if err != nil {
		return done, err
	}
	if len(head.Keys) > 0 {
		r.lostAuditKey = proof.PublicKey(head.Keys[0])
		r.inUse[keys.Audit] = keys.Fingerprint(r.lostAuditKey)
	}
	if retiredAuditKey(s, r.lostAuditKey) {
		return done, fmt.Errorf("batch %d, the head of AUDIT, is signed by a key that had been replaced, so the log was tampered with; restore the store from a backup", head.Seq)
	}
	if err := r.requireLost(ctx, keys.Audit); err != nil {
		return done, err
	}
	if err := r.Confirm([]string{
		"No entry is lost, but verifiers need the new output of nodgate audit key.",
		"The new key vouches for the log as it stands. Go on only if the first key that verifiers have is " + head.Keys[0] + ", or somebody else has written the log.",
	}); err != nil {
		return done, err
	}
	done.Replaced, err = r.run(ctx, s)
	return done, err
}
