package store

import (
	"context"

	"github.com/klauspost/compress/s2"

	"github.com/nodgate/nodgate/internal/intent"
)

// A PolicyNote is something that processes remember about the policies that have been in force.
// Any service may write one, so it can refuse a change of policy but never authorizes a call.
type PolicyNote string

// The notes.
const (
	// Baseline is what the tools' controls were.
	Baseline PolicyNote = "baseline"
	// AuditedPolicy names the settings whose coming into force was audited last.
	AuditedPolicy PolicyNote = "audited"
)

// PolicyNote returns a note and its revision, which is zero if there is none. One that cannot be read is empty.
func (s *Store) PolicyNote(ctx context.Context, note PolicyNote) (data []byte, revision uint64, err error) {
	msg, err := s.last(ctx, metaStream, policySubjects+string(note))
	if msg == nil {
		return nil, 0, err
	}
	if size, err := s2.DecodedLen(msg.data); err == nil && size <= maxEntryBytes {
		data, _ = s2.Decode(nil, msg.data)
	}
	return data, msg.seq, nil
}

// PutPolicyNote replaces a note, or returns ErrConflict if it is no longer at that revision.
func (s *Store) PutPolicyNote(ctx context.Context, note PolicyNote, revision uint64, data []byte) error {
	_, err := s.write(ctx, newWrite(metaStream, policySubjects+string(note), revision, s2.Encode(nil, data)))
	return err
}

// AnyReservation reports whether anything counts against any budget or business key.
func (s *Store) AnyReservation(ctx context.Context) (bool, error) {
	msg, err := s.next(ctx, ledgerStream, accountSubjects+"*", 1)
	return msg != nil, err
}

// ToolsInUse returns the names, in any tenant, that are halted or have a call which may be having an effect.
func (x *Intents) ToolsInUse(ctx context.Context) (map[string]bool, error) {
	if err := x.catchUp(ctx); err != nil {
		return nil, err
	}
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	names := map[string]bool{}
	for _, tenant := range x.view.controls {
		for _, halt := range tenant.state.Halts {
			names[halt.Tool] = true
		}
	}
	for _, slot := range x.view.threads {
		if in := slot.common; in != nil && (in.Status == intent.Running || in.Status == intent.Unknown) {
			names[in.Tool] = true
		}
	}
	return names, nil
}
