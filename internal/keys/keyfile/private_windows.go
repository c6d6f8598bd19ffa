package keyfile

import "io/fs"

// private cannot tell on Windows, where a file's mode says nothing about other users.
func private(fs.FileInfo) bool { return true }
