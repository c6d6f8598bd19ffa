package tune_test

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/nodgate/nodgate/internal/tune"
)

func TestBuffersDoNotDoubleTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	tune.Collector()
	buffer := make([]byte, 256<<20)
	defer runtime.KeepAlive(buffer)
	goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
	// The pace is set in the background, some time after each collection.
	for range 1000 {
		runtime.GC()
		if metrics.Read(goal); goal[0].Value.Uint64() < 300<<20 {
			return
		}
	}
	t.Errorf("with 256 MiB live, the heap may grow to %d MiB", goal[0].Value.Uint64()>>20)
}
