package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// openPerCaller is the default limit, so large loads need many callers.
const openPerCaller = 100

func (g *gateway) callers(calls int) (agents []user) {
	for i := 0; i*openPerCaller < calls; i++ {
		agents = append(agents, g.agent("caller-"+strconv.Itoa(i)))
	}
	return agents
}

// median times do n times, in milliseconds.
func median(n int, do func() error) (float64, error) {
	times := make([]float64, n)
	for i := range times {
		started := time.Now()
		if err := do(); err != nil {
			return 0, err
		}
		times[i] = milliseconds(started)
	}
	return quantile(times, .5), nil
}

func succeed(agent user, tool, arguments string) func() error {
	return func() error {
		got, err := agent.call(tool, arguments)
		if err == nil && got.IsError {
			err = errors.New(got.Content[0].Text)
		}
		return err
	}
}

// againstEmpty alternates a gateway with new ones, and reports the ratios of their flows per second, and its peak memory.
func (b *bench) againstEmpty(g *gateway) (string, error) {
	var ratios []float64
	for range *roundsFlag {
		full, fullErr := g.warmFlows(b.ctx, *flowsFlag, 64)
		empty, emptyErr := b.fresh(g.ask, *flowsFlag, 64)
		if err := errors.Join(fullErr, emptyErr); err != nil {
			return "", err
		}
		ratios = append(ratios, full.perSecond/empty.perSecond)
	}
	memory, err := g.peakMiB()
	return fmt.Sprintf("flows/s against empty %s; %.0f MiB", spread(ratios), memory), err
}

func (b *bench) pending() error {
	const n = 100_000
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return err
	}
	defer g.remove()
	agents := g.callers(n)
	if err := each(b.ctx, n, 64, func(i int) error { _, err := ask(agents[i/openPerCaller]); return err }); err != nil {
		return err
	}
	approver := g.approver()
	list, listErr := median(20, func() error { _, err := get[api.IntentList](approver, "/v1/intents?status=pending"); return err })
	loaded, err := b.againstEmpty(g)
	report("100,000 pending", "%s; first page %.1f ms", loaded, list)
	return errors.Join(listErr, err)
}

// history runs payments on a budget with many reservations, and in a tenant with many revocations.
func (b *bench) history() error {
	return errors.Join(
		b.paymentsAfter("100,000 reservations", func(g *gateway) error { _, err := g.flows(b.ctx, 100_000, 90); return err }),
		b.paymentsAfter("20,000 revocations", func(g *gateway) error {
			admin := g.approver()
			return each(b.ctx, 20_000, 1, func(i int) error {
				// Revoking somebody who has never been seen searches for the name, and waits a moment for their first request.
				_, seenErr := g.agent(fmt.Sprint("leaver-", i)).rpc("tools/list", "{}")
				_, err := admin.send(http.MethodPost, "/v1/revocations", nil, fmt.Appendf(nil, `{"subject":"leaver-%d","reason":"Left."}`, i))
				return errors.Join(seenErr, err)
			})
		}))
}

func (b *bench) paymentsAfter(history string, fill func(*gateway) error) error {
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return err
	}
	defer g.remove()
	g.ask = askToPay
	if err := fill(g); err != nil {
		return err
	}
	loaded, err := b.againstEmpty(g)
	report("payments after "+history, "%s", loaded)
	return err
}

func (b *bench) finished() error {
	parent := b.dir
	if *seedFlag != "" {
		parent = *seedFlag
	}
	g, err := b.newGateway(parent, "")
	if err != nil {
		return err
	}
	defer g.remove()
	if err = b.fillAndStop(g); err == nil && parent != b.dir {
		seeded := g.dir
		g.dir = filepath.Join(b.dir, filepath.Base(seeded))
		_, err = output(b.ctx, "", "sh", "-c", `cp -pR "$0" "$1" && sync`, seeded, g.dir)
		err = errors.Join(err, os.RemoveAll(seeded))
	}
	if err != nil {
		return err
	}
	ready, err := g.start(b.ctx)
	if err != nil {
		return err
	}
	loaded, loadedErr := b.againstEmpty(g)
	size, sizeErr := output(b.ctx, g.dir, "sh", "-c", "du -sm data | cut -f1 | tr -d '\n'")
	if err := errors.Join(loadedErr, sizeErr, g.process.Process.Kill()); err != nil {
		return err
	}
	_ = g.process.Wait() // It reports the kill.
	recovered, err := g.start(b.ctx)
	report(fmt.Sprintf("%d finished", *finishedFlag), "ready in %.1f s, %.1f s after a kill; %s; %s MiB on disk",
		ready.Seconds(), recovered.Seconds(), loaded, size)
	return err
}

func (b *bench) held() error {
	const n = 10_000
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return err
	}
	defer g.remove()
	agents, approver, answers := g.callers(n), g.approver(), make(chan error, n)
	for i := range n {
		go func() { answers <- succeed(agents[i/openPerCaller], "held_refund", newArguments())() }()
		time.Sleep(200 * time.Microsecond) // Faster would overflow the listen queue.
	}
	var held []api.Intent
	for giveUp := time.Now().Add(time.Minute); len(held) < n; time.Sleep(time.Second) {
		if held, err = g.all(intent.Pending); err != nil || len(answers) > 0 || time.Now().After(giveUp) {
			return errors.Join(fmt.Errorf("only %d calls are held", len(held)), err)
		}
	}
	memory, err := g.peakMiB()
	err = errors.Join(err, each(b.ctx, n, 64, func(i int) error { return errors.Join(approver.approve(held[i].Handle), <-answers) }))
	report("10,000 held calls", "%.0f MiB", memory)
	return errors.Join(err, b.sink.settle(n))
}

func (g *gateway) all(status intent.Status) (all []api.Intent, err error) {
	for cursor := ""; ; {
		page, err := get[api.IntentList](g.approver(), "/v1/intents?limit=1000&status="+string(status)+"&cursor="+cursor)
		if all, cursor = append(all, page.Intents...), page.Next; err != nil || cursor == "" {
			return all, err
		}
	}
}
