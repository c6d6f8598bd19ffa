package proof

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// otherOrigin says why the export did not grow from the checkpoints of an origin.
func (v *verifier) otherOrigin(origin string) error {
	previous, ok := v.previous()
	if !ok || previous.Origin != origin {
		return fmt.Errorf("the log was rebuilt or restored: its origin is %s, and the earlier checkpoint's is %s", v.Origin, origin)
	}
	var signed int64
	for _, earlier := range v.since {
		if earlier.Origin == origin {
			signed = max(signed, earlier.Size)
		}
	}
	if signed > previous.Size {
		return fmt.Errorf("the log was restored from a backup with %d entries of %s, and the earlier checkpoint signs %d: entries %[1]d to %[4]d are no longer in that origin, so keep any export that has them",
			previous.Size, origin, signed, signed-1)
	}
	return fmt.Errorf("the log was restored from a backup with %d entries of %s; check the earlier checkpoint against nodgate audit export --origin %[2]s", previous.Size, origin)
}

// previous returns the checkpoint that the first entry names, if the seal vouches for that entry.
func (v *verifier) previous() (Checkpoint, bool) {
	var first struct {
		Previous string `json:"previous"`
	}
	if len(v.marks) == 0 || !v.lines.next() || v.entry() != nil || json.Unmarshal(v.lines.text, &first) != nil {
		return Checkpoint{}, false
	}
	checkpoint, err := v.keys.Checkpoint(first.Previous)
	return checkpoint, err == nil
}
