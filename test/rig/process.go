//go:build unix

package rig

import (
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
)

var binaryDir string

var makeBinaryDir = sync.OnceValue(func() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	_, checkout, _, _ := runtime.Caller(0)
	shared := filepath.Join(cache, "nodgate", fmt.Sprintf("programs-%08x", crc32.ChecksumIEEE([]byte(checkout))))
	if err = os.MkdirAll(shared, 0o700); err == nil {
		binaryDir, err = os.MkdirTemp(shared, "run")
	}
	return err
})

// Program returns a function that builds a main package once, as it is shipped: without the race detector.
// All packages' tests build to one place, where go build leaves a program that is up to date alone.
func Program(name, pkg string, flags ...string) func() (path string, err error) {
	return sync.OnceValues(func() (string, error) {
		if err := makeBinaryDir(); err != nil {
			return "", err
		}
		shared, own := filepath.Join(filepath.Dir(binaryDir), name), filepath.Join(binaryDir, name)
		lock, err := os.Create(shared + ".lock")
		if err != nil {
			return "", err
		}
		defer lock.Close()
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return "", err
		}
		build := exec.Command("go", slices.Concat([]string{"build", "-race=false", "-buildvcs=false", "-o", shared}, flags, []string{pkg})...)
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", name, err, output)
		}
		// A later build replaces the shared file, and leaves this link as it is.
		return own, os.Link(shared, own)
	})
}

// Binary builds nodgate.
var Binary = Program("nodgate", "github.com/nodgate/nodgate/cmd/nodgate")

// FilesServer builds an MCP server that reads and writes files.
var FilesServer = Program("files-server", "github.com/nodgate/nodgate/test/clients/files")

// RemoveBinary belongs at the end of TestMain in a package that uses Spawn.
func RemoveBinary() { _ = os.RemoveAll(binaryDir) }

// A Process is a node that runs the real binary, and so can be killed.
type Process struct {
	*Node
	cmd    *exec.Cmd
	exited chan struct{}
}

// announced finds the address in what serve logs, since the system chooses the port.
var announced = regexp.MustCompile(`\burl\W+(http://127\.0\.0\.1:\d+)\D`)

// Spawn runs the services, or all of them, in a new process, and returns once that is ready.
func (r *Rig) Spawn(services ...gateway.Service) *Process {
	r.T.Helper()
	path, err := Binary()
	Must(r.T, err)
	return r.SpawnFrom(path, services...)
}

// SpawnFrom is Spawn for the nodgate at path, which may be of another version.
func (r *Rig) SpawnFrom(path string, services ...gateway.Service) *Process {
	r.T.Helper()
	args := []string{"serve", "-c", r.ConfigFile()}
	for _, service := range services {
		args = append(args, "--services", string(service))
	}
	var output Buffer
	p := r.Launch(exec.Command(path, args...), io.MultiWriter(&r.logs, &output))
	for giveUp := time.After(Patience); ; {
		if match := announced.FindStringSubmatch(output.String()); match != nil {
			if p.URL = match[1]; p.User("").Do(http.MethodGet, "/readyz", nil).Status == http.StatusOK {
				return p
			}
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			r.T.Fatalf("nodgate ended before it was ready: %v", p.cmd.ProcessState)
		case <-giveUp:
			r.T.Fatal("nodgate did not become ready")
		}
	}
}

// Launch starts any program, which is killed when the test ends.
func (r *Rig) Launch(cmd *exec.Cmd, output io.Writer) *Process {
	r.T.Helper()
	p := &Process{Node: r.At(""), cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = output, output
	Must(r.T, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.exited) }()
	r.T.Cleanup(p.Kill)
	return p
}

// Exited is closed once the process is gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal does nothing to a process that is gone.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if it is gone already.
	<-p.exited
}

// Stop asks the process to shut down, and fails the test unless it exits cleanly.
func (p *Process) Stop() {
	p.rig.T.Helper()
	Must(p.rig.T, p.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.rig.T.Fatal("nodgate did not shut down")
	}
	if !p.cmd.ProcessState.Success() {
		p.rig.T.Fatalf("nodgate shut down with %v", p.cmd.ProcessState)
	}
}

// Pause freezes the process until resume is called.
func (p *Process) Pause() (resume func()) {
	Must(p.rig.T, p.cmd.Process.Signal(syscall.SIGSTOP))
	return func() { Must(p.rig.T, p.cmd.Process.Signal(syscall.SIGCONT)) }
}

// HangUp asks the process to read its configuration again.
func (p *Process) HangUp() { Must(p.rig.T, p.cmd.Process.Signal(syscall.SIGHUP)) }
