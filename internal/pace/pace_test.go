package pace_test

import (
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/pace"
)

func TestBackoffDoublesUpToItsLongest(t *testing.T) {
	backoff := pace.Backoff{First: time.Second, Longest: 5 * time.Second}
	for earlier, most := range map[int]time.Duration{0: time.Second, 1: 2 * time.Second, 2: 4 * time.Second, 3: 5 * time.Second, 1 << 30: 5 * time.Second} {
		if got := backoff.After(earlier); got < most/2 || got > most {
			t.Errorf("after %d earlier failures the pause is %v, want %v to %v", earlier, got, most/2, most)
		}
	}
}
