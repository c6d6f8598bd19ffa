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

func (r *Restore) halt(at time.Time) Halt {
	return Halt{
		ID: RestoreHalt, By: "nodgate restore", At: at,
		Reason: "The gateway was restored from a backup of " + r.Taken.UTC().Format(time.RFC3339) + ", and knows nothing that happened after that.",
	}
}
