package personal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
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

// Claim makes this process the home's gateway, with the home's variables. Call
// announce with its address when it is ready, and with none when it starts to stop.
func (h Home) Claim(ctx context.Context) (announce func(url string) error, release func(), err error) {
	if !h.Exists() {
		return nil, nil, h.missing()
	}
	lock := flock.New(h.Path(runningLock))
	// Those who only ask whether it is alive hold the lock for an instant.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, lookEvery); err != nil {
		return nil, nil, fmt.Errorf("the gateway in %s seems to be running already (%w); stop it with nodgate down", h, err)
	}
	release = func() { _ = os.Remove(h.Path(stateFile)); _ = lock.Close() }
	announce = func(url string) error {
		data, err := json.Marshal(state{PID: os.Getpid(), URL: url})
		if err != nil {
			return err
		}
		return h.replace(stateFile, data)
	}
	if err := errors.Join(announce(""), h.LoadVariables()); err != nil {
		release()
		return nil, nil, err
	}
	return announce, release, nil
}

// turn waits until nobody else is starting or stopping the gateway.
func (h Home) turn(ctx context.Context) (done func(), err error) {
	if !h.Exists() {
		return nil, h.missing()
	}
	lock := flock.New(h.Path(startingLock))
	_, err = lock.TryLockContext(ctx, lookEvery)
	return func() { _ = lock.Close() }, err
}

// Up renews the agents' token and returns the gateway's address, starting it if need be.
func (h Home) Up(ctx context.Context) (url string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startWithin, fmt.Errorf("the gateway is not ready after %s; see %s", startWithin, h.Path(LogFile)))
	defer cancel()
	done, err := h.turn(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	if err := h.renewAgentToken(); err != nil {
		return "", err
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
	cmd, err := h.command(context.Background(), "--foreground")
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

// command is this program's "up" for the home.
func (h Home) command(ctx context.Context, flags ...string) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, append([]string{"up", "--home", string(h)}, flags...)...) //nolint:gosec // This very program.
	cmd.Dir = string(h)
	return cmd, nil
}

// AgentOnDemand is [Home.Agent] after [Home.Up], if that is due. Up runs in a
// process of its own, so that the one which talks to a model never reads the issuer's key.
func (h Home) AgentOnDemand(ctx context.Context) (url, token string, err error) {
	for range 3 {
		if url, token, ok := h.Agent(); ok {
			return url, token, nil
		}
		if !h.Exists() {
			return "", "", h.missing()
		}
		cmd, err := h.command(ctx)
		if err != nil {
			return "", "", err
		}
		if said, err := cmd.CombinedOutput(); err != nil && len(said) > 0 {
			return "", "", errors.New(strings.TrimPrefix(strings.TrimSpace(string(said)), "nodgate: "))
		} else if err != nil {
			return "", "", err
		}
	}
	return "", "", fmt.Errorf("the gateway keeps stopping; see %s", h.Path(LogFile))
}

// Down stops the gateway once its calls in flight have finished, and reports whether there was one.
func (h Home) Down(ctx context.Context) (stopped bool, err error) {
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
