package maintenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store/backup"
)

// The embedded store has no port, so its gateway does maintenance for its own user, over HTTP on a socket in the data directory.
const (
	socketName = "admin.sock"
	// stallTimeout is how long a reader that has stopped can keep others waiting.
	stallTimeout = 30 * time.Second
	// maxSocketPath is what fits on every system.
	maxSocketPath = 100
)

func socketDir(dataDir string) string { return filepath.Join(dataDir, "run") }

// withSocket calls use with the socket's path, by way of a link if that is too long for a socket.
func withSocket[T any](dataDir string, use func(path string) (T, error)) (result T, err error) {
	dir := socketDir(dataDir)
	if len(filepath.Join(dir, socketName)) > maxSocketPath {
		short, err := os.MkdirTemp("", "nodgate")
		if err != nil {
			return result, err
		}
		defer os.RemoveAll(short)
		link := filepath.Join(short, "run")
		if err := os.Symlink(dir, link); err != nil {
			return result, err
		}
		dir = link
	}
	return use(filepath.Join(dir, socketName))
}

// Serve answers on the socket until stop is called. notReady is why the gateway is not ready, or "".
// The caller holds the data directory's lock, so any socket that is there is stale.
func Serve(dataDir string, s *state.State, notReady func() string, logger *slog.Logger) (stop func(), err error) {
	// The directory keeps others out until the socket has its own mode.
	dir := socketDir(dataDir)
	path := filepath.Join(dir, socketName)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := withSocket(dataDir, func(path string) (net.Listener, error) { return net.Listen("unix", path) })
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	a := &admin{state: s, logger: logger}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /backup", a.backup)
	mux.HandleFunc("POST /rotations", a.rotate)
	mux.HandleFunc("GET /readiness", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, notReady()) })
	server := &http.Server{Handler: mux, ReadTimeout: stallTimeout}
	go func() { _ = server.Serve(listener) }() // Whoever needs the socket finds out.
	return func() { _, _ = server.Close(), os.Remove(path) }, nil
}

type admin struct {
	state  *state.State
	logger *slog.Logger
	// turn keeps a rotation out of the middle of a backup.
	turn sync.Mutex
}

func (a *admin) backup(w http.ResponseWriter, r *http.Request) {
	a.turn.Lock()
	defer a.turn.Unlock()
	if err := backup.Write(r.Context(), impatient{w}, a.state.Store, a.state.Keys.Dir); err != nil {
		a.logger.Error("sending a backup", "error", err)
		panic(http.ErrAbortHandler)
	}
	a.logger.Info("sent a backup")
}

type impatient struct{ http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}

func (a *admin) rotate(w http.ResponseWriter, r *http.Request) {
	a.turn.Lock()
	defer a.turn.Unlock()
	var ask Rotation
	var done []Rotated
	err := json.UnmarshalRead(r.Body, &ask)
	if err == nil {
		done, err = ask.run(r.Context(), a.state)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.MarshalWrite(w, done) // This fails only if the client has gone.
}

var errNoGateway = errors.New("no gateway with an embedded store is running")

func askGateway(ctx context.Context, cfg *config.Config, method, path string, body []byte) (io.ReadCloser, error) {
	if cfg.NATS != nil {
		return nil, errNoGateway
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := withSocket(cfg.DataDir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errNoGateway, err)
		}
		return conn, nil
	}}
	request, err := http.NewRequestWithContext(ctx, method, "http://gateway"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		why, _ := io.ReadAll(response.Body)
		return nil, errors.New(strings.TrimSpace(string(why)))
	}
	return response.Body, nil
}

// Readiness asks a gateway with an embedded store why it is not ready, which is "" if it is.
func Readiness(ctx context.Context, cfg *config.Config) (running bool, notReady string, err error) {
	answer, err := askGateway(ctx, cfg, http.MethodGet, "/readiness", nil)
	if errors.Is(err, errNoGateway) {
		return false, "", nil
	} else if err != nil {
		return true, "", err
	}
	defer answer.Close()
	why, err := io.ReadAll(answer)
	return true, string(why), err
}
