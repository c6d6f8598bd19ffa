package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// boundHeap collects a large heap sooner than Go would. By default it doubles between collections, although
// most of a large one is buffers and indexes that stay. A small one keeps the default, which is a tenth faster.
func boundHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const growth = 44 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(time.Second) {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*growth/max(live[0].Value.Uint64(), 1), 30), 100))) //nolint:gosec // It is at most 100.
	}
}
