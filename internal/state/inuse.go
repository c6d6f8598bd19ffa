package state

import (
	"context"
	"maps"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/keys"
)

// KeysInUse holds the fingerprints of the keys that a process last found in force. As a file beside
// the store, it shows that there has been one, and lets doctor check the keys of one that it cannot open.
type KeysInUse map[keys.Name]string

func inUsePath(dataDir string) string { return filepath.Join(dataDir, "keys-in-use.json") }

// ReadKeysInUse returns nil if no process has left the file.
func ReadKeysInUse(dataDir string) KeysInUse {
	data, err := os.ReadFile(inUsePath(dataDir))
	if err != nil {
		return nil
	}
	inUse := KeysInUse{}
	_ = json.Unmarshal(data, &inUse) // One that cannot be read still shows that there was a store.
	return inUse
}

// NoteKeysInUse brings the file up to date, where the data directory can be written to.
func (s *State) NoteKeysInUse() { s.note(s.keysInUse) }

// NoteAuditKey is NoteKeysInUse for the audit key, which takes a read of the store.
func (s *State) NoteAuditKey(ctx context.Context) {
	if head, err := s.Audit.Head(ctx); err == nil && len(head.Keys) > 0 {
		s.note(func(inUse KeysInUse) { inUse[keys.Audit] = keys.Fingerprint(proof.PublicKey(head.Keys[0])) })
	}
}

func (s *State) keysInUse(inUse KeysInUse) {
	inUse[keys.Decision] = keys.Fingerprint(s.Keys.Recorded())
	if account := s.Keys.Account.Seen(); account != "" {
		inUse[keys.Account] = account
	}
	if chain := s.Keys.Chain; chain != nil {
		inUse[keys.Data] = chain.DataKey()
		if calls := chain.CallKeys(); len(calls) > 0 {
			inUse[keys.Call] = calls[len(calls)-1]
		}
	}
}

func (s *State) note(change func(KeysInUse)) {
	s.noting.Lock()
	defer s.noting.Unlock()
	before, inUse := ReadKeysInUse(s.dataDir), KeysInUse{}
	maps.Copy(inUse, before)
	if change(inUse); !maps.Equal(before, inUse) {
		data, _ := json.Marshal(inUse, json.Deterministic(true))
		_ = os.WriteFile(inUsePath(s.dataDir), data, 0o600)
	}
}
