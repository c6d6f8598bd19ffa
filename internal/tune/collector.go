// Package tune fits Go's runtime to a gateway's load.
package tune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// The room for garbage between two collections.
	leastRoom = 32 << 20
	mostRoom  = 80 << 20
	// Collections that scan more than this, as with a million intents in the store, are too dear to have more often than Go would.
	dearScan = 140 << 20
)

// Collector sets the room for garbage after every collection from now on, unless GOGC is set.
//
// Go would allow as much again as is live. That is too little for a small heap under load, and doubles a
// larger one, even where it is NATS's block buffers, which cost a collection nothing.
var Collector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(100)
	}
})

func pace(percent int) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}, {Name: "/gc/scan/total:bytes"},
	}
	metrics.Read(samples)
	read := func(i int) float64 { return float64(samples[i].Value.Uint64()) }
	if live, scanned := read(0), read(3); live > 0 {
		// The room follows the work of a collection.
		room := max(leastRoom, min(1.25*scanned, mostRoom))
		if scanned > dearScan {
			room = live
		}
		// A change stops the world, so small ones are not made.
		if want := max(int(100*room/(live+read(1)+read(2))), 1); want > percent*9/8 || want < percent*15/16 {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
	// Nothing refers to this, so the next collection finds it.
	runtime.AddCleanup(new(*byte), pace, percent)
}
