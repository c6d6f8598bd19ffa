package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nodgate/nodgate/internal/store"
)

// Socket is where a gateway with an embedded store sends a backup to whoever
// connects. It reads nothing, so the socket gives no other access to the store.
func Socket(dataDir string) string { return filepath.Join(dataDir, "run", "backup.sock") }

// Listen opens the socket. The caller holds the data directory's lock, so any that is there is stale.
func Listen(dataDir string) (net.Listener, error) {
	path := Socket(dataDir)
	// The directory keeps others out until the socket has its own mode.
	dir := filepath.Dir(path)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil { //nolint:gosec // It is a directory.
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// stallTimeout is how long a reader that has stopped can keep others waiting.
const stallTimeout = 30 * time.Second

// Serve sends one backup at a time until ctx ends.
func Serve(ctx context.Context, listener net.Listener, conn *store.Conn, log *slog.Logger) {
	defer func() { _ = listener.Close() }()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for ctx.Err() == nil {
		peer, err := listener.Accept()
		if err != nil {
			select { // Such as too many open files, which can pass.
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = peer.Close() })
		if err := Write(ctx, impatient{peer}, conn); err != nil {
			log.Error("sending a backup", "error", err)
		} else {
			log.Info("sent a backup")
		}
		stop()
		_ = peer.Close()
	}
}

type impatient struct{ peer net.Conn }

func (w impatient) Write(data []byte) (int, error) {
	if err := w.peer.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return w.peer.Write(data)
}

// Receive saves the backup that a gateway sends.
func Receive(ctx context.Context, path string, gateway net.Conn) (Info, error) {
	defer func() { _ = gateway.Close() }()
	defer context.AfterFunc(ctx, func() { _ = gateway.Close() })()
	info, err := Save(path, func(out io.Writer) error { _, err := io.Copy(out, gateway); return err })
	switch {
	case err != nil && ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, ErrDamaged):
		err = errors.New("the gateway did not send a whole backup; its log says why")
	}
	return info, err
}
