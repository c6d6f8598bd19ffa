package control

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// RestoreHalt is the ID of the halt that a restore puts on every tenant.
const RestoreHalt = "restore"

// A Restore says which backup the store was filled from.
type Restore struct {
	Checksum intent.Digest `json:"checksum"`
	Taken    time.Time     `json:"taken"`
}

// Restored returns a tenant's state after a restore. Its grants may have been
// used since the backup, and its allowances revoked, so none is left.
func (s State) Restored(e *Event) State {
	s.Grants, s.Allowances = nil, nil
	s.Halts = append(without(s.Halts, func(h Halt) bool { return h.ID == RestoreHalt }), Halt{
		ID: RestoreHalt, By: "nodgate restore", At: e.At,
		Reason: "The gateway was restored from a backup of " + e.Restore.Taken.UTC().Format(time.RFC3339) + ", and knows nothing that happened after that.",
	})
	return s
}
