package personal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/nodgate/nodgate/internal/config"
)

const (
	lookEvery = 20 * time.Millisecond
	// startWithin leaves time for upstreams that download themselves.
	startWithin = 3 * time.Minute
	maxLogBytes = 10 << 20
)

// state is what a gateway says about itself. Its URL is empty until it is ready.
type state struct {
	PID int    `json:"pid"`
	URL string `json:"url"`
	// Policy is the fingerprint of the configuration in force.
	Policy string `json:"policy,omitempty"`
}

// alive asks the lock, which no crash or reboot can leave behind.
func (h Home) alive() bool {
	lock := flock.New(h.Path(runningLock))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// running is zero unless a gateway is alive, so that no token goes to a port that has passed to another program.
func (h Home) running() (s state) {
	if !h.alive() {
		return state{}
	}
	if data, err := os.ReadFile(h.Path(stateFile)); err != nil || json.Unmarshal(data, &s) != nil {
		return state{}
	}
	return s
}

// Claim makes this process the home's gateway, with the home's variables. Call announce with its
// address and configuration when it is ready or has reloaded, and with neither when it starts to stop.
func (h Home) Claim(ctx context.Context) (announce func(url string, cfg *config.Config) error, release func(), err error) {
	if !h.Exists() {
		return nil, nil, h.Missing()
	} else if h.foreign() {
		return nil, nil, fmt.Errorf("the gateway runs as the user %s; start it with nodgate up", h.Separation().User)
	}
	conceal() // The person's tokens pass through it.
	lock := flock.New(h.Path(runningLock))
	// Those who only ask whether it is alive hold the lock for an instant.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, lookEvery); err != nil {
		return nil, nil, fmt.Errorf("the gateway in %s seems to be running already (%w); stop it with nodgate down", h, err)
	}
	release = func() { _ = os.Remove(h.Path(stateFile)); _ = lock.Close() }
	// The person reads these two, also where the gateway is another user's. Neither holds a secret.
	const public = 0o644
	announce = func(url string, cfg *config.Config) (err error) {
		s := state{PID: os.Getpid(), URL: url}
		if cfg != nil {
			if s.Policy, err = fingerprint(cfg); err != nil {
				return err
			}
		}
		data, err := json.Marshal(s)
		if err != nil {
			return err
		}
		return h.replace(stateFile, data)
	}
	if err := errors.Join(announce("", nil), os.Chmod(h.Path(stateFile), public), os.Chmod(h.Path(runningLock), public), h.LoadVariables()); err != nil {
		release()
		return nil, nil, err
	}
	return announce, release, nil
}

// Address turns a listen address with port 0 into the one that the gateway had before, so that the inbox stays where it is.
// While another program has that, any port has to do.
func (h Home) Address(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	if err != nil || port != "0" {
		return listen
	}
	free := func(port string) bool {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, port)) //nolint:noctx // It does not wait.
		return err == nil && listener.Close() == nil
	}
	if kept, err := os.ReadFile(h.Path(portFile)); err == nil {
		if port = strings.TrimSpace(string(kept)); free(port) {
			return net.JoinHostPort(host, port)
		}
		return listen
	}
	for range 20 {
		// Systems give outgoing connections higher ones.
		if port = strconv.Itoa(20000 + rand.IntN(10000)); free(port) && h.replace(portFile, []byte(port+"\n")) == nil { //nolint:gosec // It is no secret.
			return net.JoinHostPort(host, port)
		}
	}
	return listen
}

// turn waits until nobody else is starting or stopping the gateway.
func (h Home) turn(ctx context.Context) (done func(), err error) {
	if !h.Exists() {
		return nil, h.Missing()
	}
	lock := flock.New(h.Path(startingLock))
	_, err = lock.TryLockContext(ctx, lookEvery)
	return func() { _ = lock.Close() }, err
}

// Up returns the gateway's address, starting it if need be.
func (h Home) Up(ctx context.Context) (url string, err error) {
	if h.foreign() {
		err = h.delegate(ctx, "up")
		return h.running().URL, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startWithin, fmt.Errorf("the gateway is not ready after %s; see %s", startWithin, h.Path(LogFile)))
	defer cancel()
	done, err := h.turn(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	if !h.Locked() && h.has(openKeyFile) && !h.has(readerFile) {
		if _, err := h.Unlock(""); err != nil {
			return "", err
		}
	}
	var ended <-chan error
	for {
		if url := h.running().URL; url != "" {
			return url, nil
		}
		// One that is alive without an address is still starting, or is stopping.
		if ended == nil && !h.alive() {
			if ended, err = h.spawn(); err != nil {
				return "", err
			}
		}
		select {
		case err := <-ended:
			return "", err
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(lookEvery):
		}
	}
}

// spawn starts a gateway that outlives this process. If it ends first, ended says why.
func (h Home) spawn() (ended <-chan error, err error) {
	if err := os.Remove(h.Path(stateFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	path := h.Path(LogFile)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(path, path+".old") // Otherwise it only grows longer.
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	from, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd, err := h.command(context.Background(), "up", "--foreground")
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	why := make(chan error, 1)
	go func() {
		status := cmd.Wait()
		logged, _ := os.ReadFile(path)
		said := string(logged[min(int(from), len(logged)):])
		if _, last, found := strings.Cut("\n"+said, "\nnodgate: "); found {
			why <- fmt.Errorf("the gateway did not start: %s\nIts variables are in %s", strings.TrimSpace(last), h.Path(EnvFile))
		} else {
			why <- fmt.Errorf("the gateway did not start (%w); see %s", status, path)
		}
	}()
	return why, nil
}

// command is one of this program's for the home, run as the gateway's user.
func (h Home) command(ctx context.Context, name string, flags ...string) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	words := []string{program}
	if h.foreign() {
		words = []string{sudo, "-n", "-u", h.Separation().User, filepath.Join(h.separateDir(), programFile)}
	}
	words = slices.Concat(words, []string{name, "--home", string(h)}, flags)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // This very program.
	cmd.Dir = h.Path(".")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "NODGATE_") })
	return cmd, nil
}

// delegate runs a command in another process, and returns its complaint.
func (h Home) delegate(ctx context.Context, name string) error {
	cmd, err := h.command(ctx, name)
	if err != nil {
		return err
	}
	said, err := cmd.CombinedOutput()
	if err != nil && len(said) > 0 {
		_, complaint, _ := strings.Cut("\n"+string(said), "\nnodgate: ")
		return errors.New(strings.TrimSpace(cmp.Or(complaint, string(said))))
	}
	return err
}

// AgentOnDemand is [Home.Agent] after [Home.Up], if that is due. Up runs in a
// process of its own, so that the gateway is no child of the one that talks to a model.
func (h Home) AgentOnDemand(ctx context.Context) (url, token string, err error) {
	for range 3 {
		if url, token, ok := h.Agent(); ok {
			return url, token, nil
		}
		if !h.Exists() {
			return "", "", h.Missing()
		}
		if err := h.delegate(ctx, "up"); err != nil {
			return "", "", err
		}
		if !h.has(tokenFile) || !h.has(readerFile) {
			return "", "", fmt.Errorf("the agents' tokens are missing from %s; nodgate init --personal writes them again", h)
		}
	}
	return "", "", fmt.Errorf("the gateway keeps stopping; see %s", h.Path(LogFile))
}

// Down stops the gateway once its calls in flight have finished, and reports whether there was one.
func (h Home) Down(ctx context.Context) (stopped bool, err error) {
	if h.foreign() {
		return h.alive(), h.delegate(ctx, "down")
	}
	done, err := h.turn(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	for h.alive() {
		if pid := h.running().PID; pid > 0 && !stopped {
			if err := terminate(pid); err != nil {
				return false, err
			}
			stopped = true
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(lookEvery):
		}
	}
	return stopped, nil
}
