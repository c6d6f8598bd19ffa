package tune

import (
	"os"
	"runtime"
	"sync"
)

// SpareProcessor lets one more goroutine run at a time, unless GOMAXPROCS is set. It is for a process with
// the embedded store, where one is nearly always in a system call, and Go is slow to give its place to another.
var SpareProcessor = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
})
