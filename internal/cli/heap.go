package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/nodgate/nodgate/internal/pace"
)

// boundHeap stands in for GOMEMLIMIT where nobody has set that, until ctx ends. Go lets a heap double between
// collections, although most of a large one stays: NATS's buffers and indexes, or the calls that are held.
//
// It is only for a gateway that serves: an upgrade or a recovery reads the whole store, and would mostly be collecting.
func boundHeap(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	const growth, usual = 76 << 20, 100
	defer debug.SetGCPercent(usual)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	pace.Every(ctx, time.Second, func(context.Context) {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*growth/max(live[0].Value.Uint64(), 1), 35), usual))) //nolint:gosec // It is at most 100.
	})
}
