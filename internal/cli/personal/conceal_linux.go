package personal

import "golang.org/x/sys/unix"

// conceal keeps the user's other processes from reading this one's memory and environment.
func conceal() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
