package embedded

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

const (
	ramDisk       = "/dev/shm"
	stagingPrefix = "nodgate-staging-"
)

// A staging is where the server gathers one stream's atomic batches. On disk,
// that takes five of a batch's six syncs, only so that a crash cannot split it. nodgate has no
// need of that: each write in a batch stands alone, and none is acknowledged before the stream
// itself is synced. So where the system has a RAM disk, staging is a link into it.
type staging struct {
	link string

	mu sync.Mutex
	// made is the directory behind the link, and lock shows others that its owner lives.
	made os.FileInfo
	lock *flock.Flock
}

func dirLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// prepare makes the link if need be. Where it cannot, batches are only slower. Call it only between them.
func (s *staging) prepare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Systems clean their RAM disk, and anybody could then take the name.
	if now, err := os.Stat(s.link); err == nil && s.made != nil && os.SameFile(now, s.made) {
		return
	}
	s.clear()
	dir, err := os.MkdirTemp(ramDisk, stagingPrefix)
	if err != nil {
		return
	}
	s.lock = dirLock(dir)
	// Until it is locked, another process can sweep it away.
	if locked, _ := s.lock.TryLock(); locked {
		if made, err := os.Stat(dir); err == nil && os.Symlink(dir, s.link) == nil {
			s.made = made
			return
		}
	}
	_ = os.Remove(dir)
}

// leastBatch is the fewest writes that are quicker together than one by one.
func (s *staging) leastBatch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.made != nil {
		return 4
	}
	return 7
}

// remove also takes away a link that a killed process has left, from which the server would finish a batch that nobody was told of.
func (s *staging) remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clear()
}

func (s *staging) clear() {
	if dir, _ := os.Readlink(s.link); filepath.Dir(dir) == ramDisk && strings.HasPrefix(filepath.Base(dir), "nodgate-") {
		_ = os.RemoveAll(dir)
	}
	_ = os.Remove(s.link)
	if s.lock != nil {
		// The server removes the link when it stops, and leaves the directory.
		_, _ = os.RemoveAll(s.lock.Path()), s.lock.Unlock()
	}
	s.made, s.lock = nil, nil
}

// sweepStagings removes those of this user's processes that were killed, whichever store they had.
func sweepStagings() {
	dirs, _ := filepath.Glob(filepath.Join(ramDisk, stagingPrefix+"*"))
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			continue
		}
		lock := dirLock(dir)
		if abandoned, _ := lock.TryLock(); abandoned {
			_, _ = os.RemoveAll(dir), lock.Unlock()
		}
	}
}
