package maintenance

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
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
	// All adds the account key, if the gateway has one.
	All bool `json:"all"`
	// Compromised says that the old keys may be in other hands.
	Compromised bool `json:"compromised"`

	// Wait is how long other processes may take to get the files. With Force, the keys are replaced after it in any case.
	Wait  time.Duration `json:"-"`
	Force bool          `json:"-"`
	// Secrets, if set, is a cluster's directory of them, into which each new file is copied for its holders.
	Secrets string `json:"-"`
	// Waiting, if set, is told which files the processes that are named still need.
	Waiting func(files []keys.Share, processes []string) `json:"-"`

	// lost says that the old keys are gone, and lostAuditKey which one signed the audit log.
	lost         bool
	lostAuditKey ed25519.PublicKey
}

// Rotated is one key that has been replaced.
type Rotated struct {
	Key keys.Name `json:"key"`
	// File is empty for a key that a command prints.
	File        string `json:"file,omitempty"`
	Fingerprint string `json:"fingerprint"`
}

// Shares says who needs the key's files.
func (r Rotated) Shares() []keys.Share {
	if r.File == "" {
		return nil
	}
	return keys.Shares(r.Key, r.File)
}

// Rotate works whether or not a gateway is running.
func Rotate(ctx context.Context, cfg *config.Config, r Rotation, logger *slog.Logger) (done []Rotated, err error) {
	// The data key opens the call keys too.
	if r.Compromised && slices.Contains(r.Keys, keys.Data) {
		r.Keys = append(slices.Clip(r.Keys), keys.Call)
	}
	ask, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if answer, err := askGateway(ctx, cfg, http.MethodPost, "/rotations", ask); err == nil {
		defer answer.Close()
		err = json.UnmarshalRead(answer, &done)
		return done, err
	} else if !errors.Is(err, errNoGateway) {
		return nil, err
	}
	conn, err := connectToExisting(cfg, logger)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// Every rotation is a directive, which the decision key signs.
	needs := keys.Needs{Decision: true, Call: slices.Contains(r.Keys, keys.Call)}
	needs.Data = needs.Call || slices.Contains(r.Keys, keys.Data)
	s, err := state.Open(ctx, cfg, conn, state.Options{Needs: needs, Creation: state.Never, Logger: logger})
	if err != nil {
		return nil, err
	}
	return r.run(ctx, s)
}

func (r Rotation) run(ctx context.Context, s *state.State) (done []Rotated, err error) {
	if s.Keys.Chain == nil && (slices.Contains(r.Keys, keys.Call) || slices.Contains(r.Keys, keys.Data)) {
		return nil, errors.New("the gateway that is running has no data key; stop it, and run this again")
	}
	if slices.Contains(r.Keys, keys.Audit) && !r.lost {
		// Only the key that signs the log can hand it over.
		if _, err := audit.Through(ctx, s.Audit, AuditKeys(s)); err != nil {
			return nil, err
		}
	}
	if r.Keys, err = r.withAccountKey(ctx, s); err != nil {
		return nil, err
	}
	var planned []Rotated
	for _, name := range keys.All {
		if slices.Contains(r.Keys, name) {
			next, err := r.stage(ctx, s, name)
			if err != nil {
				return nil, err
			}
			planned = append(planned, next)
		}
	}
	if err := r.distribute(planned...); err != nil {
		return nil, err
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
		_ = os.Remove(stagedFile(s.Keys.Dir, next.Key)) // If there is one, the directive outweighs it.
	}
	return done, nil
}

func (r Rotation) distribute(planned ...Rotated) error {
	if r.Secrets == "" {
		return nil
	}
	for _, next := range planned {
		for _, share := range next.Shares() {
			if err := share.CopyTo(r.Secrets); err != nil {
				return err
			}
		}
	}
	return nil
}

// stage returns the key that is to follow: the newest here if its rotation has yet to be finished, and otherwise a new one.
func (r Rotation) stage(ctx context.Context, s *state.State, name keys.Name) (next Rotated, err error) {
	dir := s.Keys.Dir
	held, err := dir.Fingerprints(ctx, name)
	if err != nil {
		return next, err
	}
	used, err := finished(ctx, s, name)
	if err != nil {
		return next, err
	}
	// After a leak, a file that lies here may have leaked too, unless an earlier try of this rotation made it.
	afterLeak := r.Compromised && !r.lost && !dir.FromCommand(name)
	staged, stagedAfterLeak := readStaged(dir, name)
	if len(held) == 0 || slices.Contains(used, held[0]) || afterLeak && (held[0] != staged || !stagedAfterLeak) {
		if dir.FromCommand(name) {
			return next, errors.New("keys.data_command prints no new key; make it print one first, above the old ones, and run this again")
		}
		if _, err := dir.Add(name); err != nil {
			return next, fmt.Errorf("making the %s key: %w", name, err)
		}
	}
	if next, err = newest(ctx, dir, name); err == nil && afterLeak {
		err = os.WriteFile(stagedFile(dir, name), []byte(next.Fingerprint+afterLeakMark), 0o600)
	} else if err == nil && (name == keys.Audit || name == keys.Account) && next.Fingerprint != staged {
		err = os.WriteFile(stagedFile(dir, name), []byte(next.Fingerprint), 0o600)
	}
	return next, err
}

// stagedFile names the key of an unfinished rotation, where the store cannot: an audit or account key, or one that was made after a leak.
func stagedFile(dir keys.Dir, name keys.Name) string {
	return filepath.Join(dir.Path, string(name)+".staged")
}

const afterLeakMark = " after a leak"

func readStaged(dir keys.Dir, name keys.Name) (fingerprint string, afterLeak bool) {
	text, _ := os.ReadFile(stagedFile(dir, name)) // Without it, one more key is made.
	return strings.CutSuffix(string(text), afterLeakMark)
}

// newest describes the newest key here.
func newest(ctx context.Context, dir keys.Dir, name keys.Name) (Rotated, error) {
	held, err := dir.Fingerprints(ctx, name)
	files, filesErr := dir.Files(name)
	if err = errors.Join(err, filesErr); err != nil {
		return Rotated{}, err
	} else if len(held) == 0 {
		return Rotated{}, fmt.Errorf("%s has no %s key", dir.Path, name)
	}
	key := Rotated{Key: name, Fingerprint: held[0]}
	if !dir.FromCommand(name) {
		key.File = files[0]
	}
	return key, nil
}

// finished returns the fingerprints of the keys with a name that have been in force, and left nothing to do.
func finished(ctx context.Context, s *state.State, name keys.Name) (used []string, err error) {
	if err := s.Directives.Load(ctx); err != nil {
		return nil, err
	}
	history := s.Directives.Keys()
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
		return finishedAuditKeys(ctx, s)
	case keys.Account:
		return finishedAccountKeys(ctx, s)
	}
	return used, nil
}

func (r Rotation) awaitHolders(ctx context.Context, s *state.State, planned []Rotated) error {
	var told []string
	for started := time.Now(); ; {
		var files []keys.Share
		var processes []string
		for _, next := range planned {
			lacking, err := keys.Lacking(ctx, s.Store.Log(store.Holders), next.Key, next.Fingerprint)
			if err != nil {
				return err
			}
			if processes = append(processes, lacking...); len(lacking) > 0 {
				files = append(files, next.Shares()...)
			}
		}
		slices.Sort(processes)
		processes = slices.Compact(processes)
		switch waited := time.Since(started); {
		case len(processes) == 0, waited >= r.Wait && r.Force:
			return nil
		case waited >= r.Wait:
			if r.Waiting != nil && !slices.Equal(told, processes) {
				r.Waiting(files, processes)
			}
			return fmt.Errorf("no key has been replaced yet, since these processes lack a new one: %s. Give each its files, and run this again", strings.Join(processes, "; "))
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
	directive := control.Rotation{Key: string(next.Key), Fingerprint: next.Fingerprint, Compromised: r.Compromised, Lost: r.lost}
	switch next.Key {
	case keys.Decision:
		return enforceDecisionKey(ctx, s, directive)
	case keys.Audit:
		return r.enforceAuditKey(ctx, s, directive)
	case keys.Account:
		return r.enforceAccountKey(ctx, s, directive)
	case keys.Data:
		err = s.Keys.Chain.ReplaceDataKey(ctx, next.Fingerprint)
	case keys.Call:
		err = s.Keys.Chain.AddCallKey(ctx, next.Fingerprint)
		calls := s.Keys.Chain.CallKeys()
		directive.Generation = slices.Index(calls, next.Fingerprint)
		directive.Forgets = directive.Generation > 0 && calls[directive.Generation-1] == ""
	}
	if err == nil && !r.lost {
		err = s.Keys.Chain.EraseReplaced(ctx, s.Store.Remover(store.Keys))
	}
	if err != nil {
		return err
	}
	return give(ctx, s, control.Event{Rotation: &directive})
}

func enforceDecisionKey(ctx context.Context, s *state.State, directive control.Rotation) error {
	held, err := s.Keys.Dir.Public()
	i := slices.IndexFunc(held, func(key ed25519.PublicKey) bool { return keys.Fingerprint(key) == directive.Fingerprint })
	if err != nil || i < 0 {
		return errors.Join(errors.New("the new key's public half is not here"), err)
	}
	if directive.Public, directive.Previous = held[i], s.Directives.Keys().Decision(); !directive.Previous.Equal(directive.Public) {
		// This is the commit point. Until the next step, a process without the new key starts, and finds every tenant halted.
		if err := give(ctx, s, control.Event{Rotation: &directive}); err != nil {
			return err
		}
	}
	return s.Keys.RecordDecisionKey(ctx, directive.Public)
}

// give stores a directive for every tenant.
func give(ctx context.Context, s *state.State, directive control.Event) error {
	return s.Directives.Give(ctx, "", func(control.State) (*control.Event, error) {
		e := directive
		e.At = time.Now().UTC()
		return &e, nil
	})
}
