package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

func (s *Server) loadingDir() string { return filepath.Join(s.accountDir(), "loading") }

// Load has fill make a stream on a second server, and moves its files here. This one takes them up once it is
// asked to create the stream, or at its next start. It would have synced each record alone, which takes hours for millions.
func (s *Server) Load(stream string, fill func(*nats.Conn) error) error {
	if _, err := os.Stat(filepath.Join(s.streamDir(stream), server.JetStreamMetaFile)); err == nil {
		return fmt.Errorf("the store has a stream %s already", stream)
	}
	aside := &Server{dir: s.loadingDir(), logger: &serverLog{logger: s.logger.logger}, unsynced: true}
	defer func() { _ = os.RemoveAll(aside.dir) }() // The next start tries again.
	if err := aside.runFor(fill); err != nil {
		return err
	}
	if err := errors.Join(syncTree(aside.streamDir(stream)), s.RemoveRemains(stream)); err != nil {
		return err
	}
	// After a crash before this there is no such stream, and after it a whole one.
	if err := os.Rename(aside.streamDir(stream), s.streamDir(stream)); err != nil {
		return err
	}
	return keyfile.SyncDir(s.streamDir(""))
}

func (s *Server) runFor(use func(*nats.Conn) error) (err error) {
	defer func() {
		s.stop()
		err = errors.Join(err, s.Failure())
	}()
	if err := s.start(); err != nil {
		return err
	}
	nc, err := s.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	return use(nc)
}

// purgedDir is where NATS puts the files of purged messages. It goes on deleting them after it has shut down.
const purgedDir = "__msgs__"

func syncTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == purgedDir:
			return fs.SkipDir
		case entry.IsDir():
			return keyfile.SyncDir(path)
		}
		file, err := os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // Only this process writes there.
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
