package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nodgate/nodgate/internal/identity"
)

var storeFlag = flag.String("store", "", "the directory that the measure \"fill\" makes and keeps, for the measure \"crash\"")

// fill leaves a store of finished intents. With -binary, an older release writes it.
func (b *bench) fill() error {
	if _, err := os.Stat(*storeFlag); *storeFlag == "" || err == nil {
		return errors.New("-store has to name a directory that does not exist yet")
	}
	g, err := b.newGateway(filepath.Dir(*storeFlag), "")
	if err != nil {
		return err
	}
	return errors.Join(b.fillAndStop(g), os.Rename(g.dir, *storeFlag))
}

func (b *bench) fillAndStop(g *gateway) (err error) {
	for left := *finishedFlag; left > 0 && err == nil; left -= 50_000 {
		_, err = g.flows(b.ctx, min(left, 50_000), 90)
	}
	return errors.Join(err, g.stop())
}

// crash upgrades the store if it needs that, kills a gateway on it straight after flows, and replaces its keys.
func (b *bench) crash() error {
	g, err := b.keptGateway(*storeFlag)
	if err != nil {
		return err
	}
	if err := b.timeCommand(g, "nodgate provision, with any upgrade", "provision"); err != nil {
		return err
	}
	ready, err := g.start(b.ctx)
	if err != nil {
		return err
	}
	defer func() { _ = g.stop() }() // The measure is over either way.
	report("ready after a clean stop", "%.1f s", ready.Seconds())
	for range *roundsFlag {
		if _, err := g.flows(b.ctx, *flowsFlag, *inFlightFlag); err != nil {
			return err
		}
		_, _ = g.process.Process.Kill(), g.process.Wait() // The next start fails if it lives on.
		if ready, err = g.start(b.ctx); err != nil {
			return err
		}
		memory, memoryErr := g.peakMiB()
		cpu, cpuErr := g.cpuSeconds()
		if err := errors.Join(memoryErr, cpuErr); err != nil {
			return err
		}
		report("ready after kill -9", "%.1f s, with %.1f s of CPU and %.0f MiB", ready.Seconds(), cpu, memory)
	}
	if err := b.timeCommand(g, "nodgate keys rotate all, while it serves", "keys", "rotate", "all"); err != nil {
		return err
	}
	_, err = g.flows(b.ctx, *flowsFlag, *inFlightFlag)
	return err
}

// keptGateway returns the gateway that fill has left, which is not running.
func (b *bench) keptGateway(dir string) (*gateway, error) {
	issuer, err := identity.OpenLocal(filepath.Join(dir, "issuer.key"))
	if err != nil {
		return nil, fmt.Errorf("-store has to name a directory that the measure \"fill\" has made: %w", err)
	}
	return b.configure(dir, issuer, "")
}

func (b *bench) timeCommand(g *gateway, measure string, args ...string) error {
	command := exec.CommandContext(b.ctx, g.binary, append(args, "-c", filepath.Join(g.dir, "nodgate.yaml"))...)
	started := time.Now()
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", measure, err, said)
	}
	used := command.ProcessState
	report(measure, "%.1f s, with %.1f s of CPU and %d MiB", time.Since(started).Seconds(), (used.UserTime() + used.SystemTime()).Seconds(),
		used.SysUsage().(*syscall.Rusage).Maxrss>>10)
	return nil
}

// cpuSeconds is what the process has used so far.
func (g *gateway) cpuSeconds() (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", g.process.Process.Pid))
	if err != nil {
		return 0, err
	}
	// After the program's name, the twelfth and thirteenth fields are its own and the kernel's hundredths of a second.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	return (user + system) / 100, err
}
