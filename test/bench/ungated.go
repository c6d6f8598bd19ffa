package main

import (
	"errors"
	"net/http"
	"time"
)

// ungatedRates are calls a second with 32 in flight, which is within one caller's share of a backend.
type ungatedRates struct{ reads, writes, addedMS float64 }

func (b *bench) ungated() error {
	var reads, writes, added, ofReads, ofOther []float64
	for range *roundsFlag {
		own, err := b.ungatedRound()
		if err != nil {
			return err
		}
		reads, writes, added, ofReads = append(reads, own.reads), append(writes, own.writes), append(added, own.addedMS), append(ofReads, own.writes/own.reads)
		if *againstFlag != "" {
			theirs, err := b.other().ungatedRound()
			if err != nil {
				return err
			}
			ofOther = append(ofOther, own.reads/theirs.reads)
		}
	}
	report("ungated call, added to a direct one, p50 ms", "%.2f", quantile(added, .5))
	report("ungated reads/s", "%.0f", quantile(reads, .5))
	report("ungated writes/s", "%.0f, against reads %s", quantile(writes, .5), spread(ofReads))
	if ofOther != nil {
		report("ungated reads/s against the other nodgate", "%s", spread(ofOther))
	}
	return nil
}

func (b *bench) ungatedRound() (r ungatedRates, err error) {
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return r, err
	}
	defer g.remove()
	agent := g.agent("requester")
	read, write := succeed(agent, "get_refund", `{"reference":"r"}`), succeed(agent, "ungated_refund", newArguments())
	through, throughErr := median(1000, read)
	direct, directErr := median(1000, func() error {
		_, err := user{url: b.sink.url}.send(http.MethodGet, "/refunds/r", nil, nil)
		return err
	})
	n := 5 * *flowsFlag
	perSecond := func(call func() error) float64 {
		started := time.Now()
		err = errors.Join(err, each(b.ctx, n, 32, func(int) error { return call() }))
		return float64(n) / time.Since(started).Seconds()
	}
	r = ungatedRates{reads: perSecond(read), writes: perSecond(write), addedMS: through - direct}
	return r, errors.Join(err, throughErr, directErr, b.sink.settle(n))
}
