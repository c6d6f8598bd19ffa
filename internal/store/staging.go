package store

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	ramDisk       = "/dev/shm"
	stagingPrefix = "nodgate-batches-"
)

// A staging is where the server gathers one stream's atomic batches. On disk,
// that takes five of a batch's six syncs and leaves a second copy of its
// arguments, only so that a crash cannot split it. nodgate has no need of that:
// each write in a batch stands alone, and none is acknowledged before the stream
// itself is synced. So where the system has a RAM disk, staging is a link into it.
type staging struct {
	link string
	made os.FileInfo
}

func newStaging(dataDir, stream string) *staging {
	return &staging{link: filepath.Join(dataDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "batches")}
}

// prepare makes the link if need be. Where it cannot, batches are only slower. Call it only between them.
func (s *staging) prepare() {
	// Systems clean their RAM disk, and anybody could then take the name.
	if now, err := os.Stat(s.link); err == nil && s.made != nil && os.SameFile(now, s.made) {
		return
	}
	s.remove()
	dir, err := os.MkdirTemp(ramDisk, stagingPrefix)
	if err != nil {
		return
	}
	if s.made, err = os.Stat(dir); err != nil || os.Symlink(dir, s.link) != nil {
		_ = os.Remove(dir)
	}
}

// leastBatch is the fewest writes that are quicker together than one by one.
func (s *staging) leastBatch() int {
	if s.made != nil {
		return 4
	}
	return 7
}

// remove also clears up after a process that crashed. What it cannot remove goes at the next boot.
func (s *staging) remove() {
	dir, _ := os.Readlink(s.link)
	if filepath.Dir(dir) == ramDisk && strings.HasPrefix(filepath.Base(dir), stagingPrefix) {
		_ = os.RemoveAll(dir)
	}
	_ = os.Remove(s.link)
}

// grouped lists the streams that every flow writes to.
var grouped = []string{intentsStream, decisionsStream}

func removeStagings(dataDir string) {
	for _, stream := range grouped {
		newStaging(dataDir, stream).remove()
	}
}
