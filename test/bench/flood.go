package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

const (
	floodCalls = 1500
	// floodVariable makes this program the loud caller, which has a process of its own so that it delays the quiet one only through the gateway.
	floodVariable = "NODGATE_BENCH_FLOOD"
)

// flood has one caller keep 1,500 ungated calls in flight, while another makes one at a time.
func (b *bench) flood() error {
	for _, c := range []struct {
		name, reference string
		bytes           int
	}{{"small calls, slow backend", slowReference, 10}, {"65 kB, slow backend", slowReference, 65_000}, {"65 kB, quick backend", "r", 65_000}} {
		if err := b.floodWith(c.name, c.reference, c.bytes); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) floodWith(name, reference string, bytes int) error {
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return err
	}
	defer g.remove()
	quiet := succeed(g.agent("quiet"), "get_refund", `{"reference":"r"}`)
	idle, idleErr := p99(quiet, func(done int) bool { return done < 200 })
	loud := exec.CommandContext(b.ctx, os.Args[0])
	loud.Env = append(os.Environ(), fmt.Sprint(floodVariable, "=", g.url, " ", g.agent("loud").authorization, " ", reference, " ", bytes))
	var tally []byte
	var over atomic.Bool
	ended := make(chan error)
	go func() {
		var err error
		tally, err = loud.Output()
		over.Store(true)
		ended <- err
	}()
	flooded, floodedErr := p99(quiet, func(int) bool { return !over.Load() })
	loudErr := <-ended
	memory, err := g.peakMiB()
	b.sink.forget()
	report("a flood of "+name, "the quiet caller's p99 %.1f ms, idle %.1f ms; %.0f MiB; %s", flooded, idle, memory, tally)
	return errors.Join(idleErr, floodedErr, loudErr, err)
}

// p99 times one call after another, for as long as more says.
func p99(call func() error, more func(done int) bool) (float64, error) {
	var times []float64
	for ; len(times) == 0 || more(len(times)); time.Sleep(5 * time.Millisecond) {
		ms, err := median(1, call)
		if err != nil {
			return 0, err
		}
		times = append(times, ms)
	}
	return quantile(times, .99), nil
}

// beLoud sends four waves of calls, whatever it is told, and prints what became of them.
func (b *bench) beLoud(orders string) error {
	var loud user
	var token, reference string
	var bytes int
	if _, err := fmt.Sscanf(orders, "%s Bearer %s %s %d", &loud.url, &token, &reference, &bytes); err != nil {
		return err
	}
	loud.authorization = "Bearer " + token
	arguments := fmt.Sprintf(`{"reference":%q,"note":%q}`, reference, strings.Repeat("x", bytes))
	var answered, unknown atomic.Int32
	err := each(b.ctx, 4*floodCalls, floodCalls, func(int) error {
		if got, err := loud.call("ungated_refund", arguments); err == nil && !got.IsError {
			answered.Add(1)
		} else if err == nil && strings.HasPrefix(got.Content[0].Text, "Outcome unknown") {
			unknown.Add(1)
		}
		return nil
	})
	fmt.Printf("%d of %d answered, %d unknown", answered.Load(), 4*floodCalls, unknown.Load())
	return err
}
