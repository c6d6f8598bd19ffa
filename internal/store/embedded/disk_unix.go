//go:build unix

package embedded

import "golang.org/x/sys/unix"

// DiskFree returns how many more bytes this user can store on a directory's disk.
func DiskFree(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return int64(float64(disk.Bavail) * float64(disk.Bsize)), err // The fields' types differ between systems.
}
