// Command bench measures the nodgate binary, with default settings and through
// its public interfaces, beside durable engines that run the same flow. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

var (
	binaryFlag   = flag.String("binary", "", "the nodgate to measure; by default it is built from this checkout")
	againstFlag  = flag.String("against", "", "another nodgate, with which the measures \"flows\" and \"ungated\" alternate")
	dirFlag      = flag.String("dir", "/var/tmp/nodgate-bench", "where data goes; it has to be a real disk")
	peersFlag    = flag.String("peers", "dbos,restate,temporal", "the engines to compare with, or none")
	roundsFlag   = flag.Int("rounds", 5, "how often each run is repeated, in alternation")
	flowsFlag    = flag.Int("flows", 3000, "flows in one run")
	inFlightFlag = flag.Int("in-flight", 64, "flows in flight in the measure \"flows\"")
	seedFlag     = flag.String("seed-dir", "", "where the measure \"finished\" fills its store before copying it to -dir, such as a RAM disk")
	finishedFlag = flag.Int("finished", 1_000_000, "intents in the store of the measures \"finished\" and \"fill\"")
)

type bench struct {
	ctx         context.Context
	binary, dir string
	sink        *sink
}

var measures = map[string]func(*bench) error{
	"flows": (*bench).compare, "ungated": (*bench).ungated, "flood": (*bench).flood, "plan": (*bench).plan, "pending": (*bench).pending, "history": (*bench).history,
	"finished": (*bench).finished, "held": (*bench).held, "tools": (*bench).tools, "interfaces": (*bench).interfaces,
	"fill": (*bench).fill, "crash": (*bench).crash,
}

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./test/bench [flags] [flows|ungated|flood|plan|pending|history|finished|held|tools|interfaces|fill|crash ...]\nAll but history, finished, fill and crash, which are slow, run by default.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(names []string) (err error) {
	if len(names) == 0 {
		names = []string{"flows", "ungated", "flood", "plan", "pending", "held", "tools", "interfaces"}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return measures[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no measure %q; see -help", names[i])
	}
	if *inFlightFlag < 1 || *inFlightFlag > openPerCaller {
		return fmt.Errorf("-in-flight must be from 1 to %d, which is how many intents one caller may have open", openPerCaller)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{ctx: ctx, binary: *binaryFlag, dir: *dirFlag, sink: newSink()}
	if orders := os.Getenv(floodVariable); orders != "" {
		return b.beLoud(orders)
	}
	if err := os.MkdirAll(b.dir, 0o755); err != nil {
		return err
	}
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "nodgate")
		if _, err := output(ctx, "", "go", "build", "-o", b.binary, "github.com/nodgate/nodgate/cmd/nodgate"); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := measures[name](b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func output(ctx context.Context, dir string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Dir, command.Stderr = dir, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	out, err := command.Output()
	if err != nil {
		return "", errors.Join(errors.New(strings.Join(args, " ")), err)
	}
	return string(out), nil
}

// fresh runs flows on a new gateway.
func (b *bench) fresh(ask flow, n, inFlight int) (sample, error) {
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return sample{}, err
	}
	defer g.remove()
	g.ask = ask
	return g.warmFlows(b.ctx, n, inFlight)
}

func report(measure, format string, args ...any) {
	fmt.Printf("%-44s %s\n", measure, fmt.Sprintf(format, args...))
}
