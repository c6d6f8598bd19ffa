//go:build unix

package keyfile

import (
	"io/fs"
	"os"
	"syscall"
)

// private reports whether a file is closed to other users. Kubernetes and systemd
// hand a secret to an unprivileged process as a file of root's that its group can read.
func private(info fs.FileInfo) bool {
	open := info.Mode().Perm() & 0o077
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid == 0 && os.Geteuid() != 0 {
		open &^= 0o040
	}
	return open == 0
}
