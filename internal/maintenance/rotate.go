package maintenance

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/audit"
)

// A Rotation replaces keys. It makes each new key's file, waits until every running process has that, and
// then puts it in force. Run again after an interruption, it goes on with the same file.
type Rotation struct {
	Keys []keys.Name `json:"keys"`
	// Compromised says that the old keys may be in other hands.
	Compromised bool `json:"compromised"`

	// Wait is how long other processes may take to get the files. With Force, the keys are replaced after it in any case.
	Wait  time.Duration `json:"-"`
	Force bool          `json:"-"`
	// Waiting, if set, is told which files the processes that are named still need.
	Waiting func(files, processes []string) `json:"-"`

	// lost says that the old keys are gone.
	lost bool
}

// Rotated is one key that has been replaced.
type Rotated struct {
	Key keys.Name `json:"key"`
	// File is empty for a key that a command prints.
	File        string `json:"file,omitempty"`
	Fingerprint string `json:"fingerprint"`
}

// Rotate works whether or not a gateway is running.
func Rotate(ctx context.Context, cfg *config.Config, r Rotation, logger *slog.Logger) (done []Rotated, err error) {
	ask, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if answer, err := askGateway(ctx, cfg, http.MethodPost, "/rotations", ask); err == nil {
		defer answer.Close()
		return done, json.UnmarshalRead(answer, &done)
	} else if !errors.Is(err, errNoGateway) {
		return nil, err
	}
	conn, err := connectToExisting(cfg, logger)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// Every rotation is an order, which the decision key signs.
	needs := keys.Needs{Decision: true, Data: slices.Contains(r.Keys, keys.Call) || slices.Contains(r.Keys, keys.Data)}
	s, err := state.Open(ctx, cfg, conn, state.Options{Needs: needs, Creation: state.Never, Logger: logger})
	if err != nil {
		return nil, err
	}
	return r.run(ctx, s)
}

func (r Rotation) run(ctx context.Context, s *state.State) (done []Rotated, err error) {
	var planned []Rotated
	// The decision key goes first, so that an old one signs none of the others.
	for _, name := range keys.Names {
		// The data key opens the call keys too.
		if slices.Contains(r.Keys, name) || name == keys.Call && r.Compromised && slices.Contains(r.Keys, keys.Data) {
			next, err := stage(ctx, s, name)
			if err != nil {
				return nil, err
			}
			planned = append(planned, next)
		}
	}
	if err := r.awaitHolders(ctx, s, planned); err != nil {
		return nil, err
	}
	defer s.NoteKeysInUse()
	for _, next := range planned {
		if err := r.enforce(ctx, s, next); err != nil {
			return done, fmt.Errorf("replacing the %s key, which the same command will finish: %w", next.Key, err)
		}
		done = append(done, next)
	}
	return done, nil
}

// stage returns the key that is to follow: the newest here if its rotation has yet to be finished, and otherwise a new one.
func stage(ctx context.Context, s *state.State, name keys.Name) (next Rotated, err error) {
	dir := s.Keys.Dir
	held, err := dir.Fingerprints(ctx, name)
	if err != nil {
		return next, err
	}
	used, err := finished(ctx, s, name)
	if err != nil {
		return next, err
	}
	if len(held) == 0 || slices.Contains(used, held[0]) {
		if dir.FromCommand(name) {
			return next, errors.New("keys.data_command prints no new key; make it print one first, above the old ones, and run this again")
		}
		if _, err = dir.Add(name); err == nil {
			held, err = dir.Fingerprints(ctx, name)
		}
	}
	files, filesErr := dir.Files(name)
	if err = errors.Join(err, filesErr); err != nil {
		return next, err
	}
	if next = (Rotated{Key: name, Fingerprint: held[0]}); !dir.FromCommand(name) {
		next.File = files[0]
	}
	return next, nil
}

// finished returns the fingerprints of the keys with a name that have been in force, and left nothing to do.
func finished(ctx context.Context, s *state.State, name keys.Name) (used []string, err error) {
	if err := s.Orders.Load(ctx); err != nil {
		return nil, err
	}
	history := s.Orders.Keys()
	switch name {
	case keys.Decision:
		for _, key := range slices.Backward(history.DecisionsUpTo(^uint64(0))) {
			if used = append(used, keys.Fingerprint(key)); key.Equal(s.Keys.Recorded()) {
				break
			}
		}
	case keys.Call:
		used = s.Keys.Chain.CallKeys()
		used = used[:min(len(used), history.CallGeneration()+1)]
	case keys.Data:
		used = s.Keys.Chain.DataKeys()
		used = used[:max(slices.Index(used, history.Latest(string(name)).Fingerprint), 0)+1]
	case keys.Audit:
		// An audit service takes a new file up by itself, so being in force does not say that the rotation is finished.
		held, err := s.Keys.Dir.Fingerprints(ctx, name)
		if i := slices.Index(held, history.Latest(string(name)).Fingerprint); i >= 0 {
			return held[i:], err
		}
		return held, err
	}
	return used, nil
}

func (r Rotation) awaitHolders(ctx context.Context, s *state.State, planned []Rotated) error {
	var told []string
	for started := time.Now(); ; {
		var files, processes []string
		for _, next := range planned {
			lacking, err := keys.Lacking(ctx, s.Store.Log(store.Holders), next.Key, next.Fingerprint)
			if err != nil {
				return err
			}
			if processes = append(processes, lacking...); len(lacking) > 0 {
				files = append(files, next.File)
			}
		}
		slices.Sort(processes)
		processes = slices.Compact(processes)
		switch waited := time.Since(started); {
		case len(processes) == 0, waited >= r.Wait && r.Force:
			return nil
		case waited >= r.Wait:
			return fmt.Errorf("no key has been replaced yet, since these processes lack a new one: %s; give each its files of %s, and run this again",
				strings.Join(processes, "; "), strings.Join(files, ", "))
		case waited > sharedDirectoryLag && r.Waiting != nil && !slices.Equal(told, processes):
			told = processes
			r.Waiting(files, processes)
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// sharedDirectoryLag is how soon a process announces a file that appears in its directory.
const sharedDirectoryLag = 3 * time.Second

// enforce puts a key in force. Each step can be repeated.
func (r Rotation) enforce(ctx context.Context, s *state.State, next Rotated) (err error) {
	order := control.Rotation{Key: string(next.Key), Fingerprint: next.Fingerprint, Compromised: r.Compromised, Lost: r.lost}
	switch next.Key {
	case keys.Decision:
		return enforceDecisionKey(ctx, s, order)
	case keys.Audit:
		err = audit.HandOver(ctx, s.Audit, AuditKeys(s))
	case keys.Data:
		err = s.Keys.Chain.ReplaceDataKey(ctx, next.Fingerprint)
	case keys.Call:
		err = s.Keys.Chain.AddCallKey(ctx, next.Fingerprint)
		calls := s.Keys.Chain.CallKeys()
		order.Generation = slices.Index(calls, next.Fingerprint)
		order.Forgets = order.Generation > 0 && calls[order.Generation-1] == ""
	}
	if err == nil && next.Key != keys.Audit && !r.lost {
		err = s.Keys.Chain.EraseReplaced(ctx, s.Store.Remover(store.Keys))
	}
	if err != nil {
		return err
	}
	return give(ctx, s, order)
}

func enforceDecisionKey(ctx context.Context, s *state.State, order control.Rotation) error {
	held, err := s.Keys.Dir.Public()
	i := slices.IndexFunc(held, func(key ed25519.PublicKey) bool { return keys.Fingerprint(key) == order.Fingerprint })
	if err != nil || i < 0 {
		return errors.Join(errors.New("the new key's public half is not here"), err)
	}
	if order.Public, order.Previous = held[i], s.Orders.Keys().Decision(); !order.Previous.Equal(order.Public) {
		// This is the commit point. Until the next step, a process without the new key starts, and finds every tenant halted.
		if err := give(ctx, s, order); err != nil {
			return err
		}
	}
	return s.Keys.RecordDecisionKey(ctx, order.Public)
}

func give(ctx context.Context, s *state.State, order control.Rotation) error {
	return s.Orders.Give(ctx, "", func(control.State) (*control.Event, error) {
		return &control.Event{At: time.Now().UTC(), Rotation: &order}, nil
	})
}

// AuditKeys returns the source of the audit keys that still count: none from before the last rotation.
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
		if latest := s.Orders.Keys().Latest(string(keys.Audit)).Fingerprint; latest != "" {
			i := slices.IndexFunc(held, func(key ed25519.PrivateKey) bool { return keys.Fingerprint(key.Public().(ed25519.PublicKey)) == latest })
			if i >= 0 {
				held = held[:i+1]
			}
		}
		if len(held) == 0 {
			return nil, fmt.Errorf("%s has no audit.N.key, and this store already has an audit log; copy the file from a process that works, or if it is lost, run: nodgate keys recover audit", dir.Path)
		}
		return held, nil
	}
}
