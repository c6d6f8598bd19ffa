package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A round holds one run with many flows in flight and one with a single flow. The peers' payment is their bare flow.
type round struct{ loaded, payment, single sample }

const otherNodgate = "the other nodgate"

// other is the bench of the binary that -against names.
func (b *bench) other() *bench {
	other := *b
	other.binary = *againstFlag
	return &other
}

// compare alternates nodgate with the peers. Each ratio is taken within a round, against that round's best peer.
func (b *bench) compare() error {
	peers := strings.Split(*peersFlag, ",")
	if *peersFlag == "none" {
		peers = nil
	} else if err := b.installPeers(); err != nil {
		return err
	}
	names := append([]string{"nodgate"}, peers...)
	if *againstFlag != "" {
		names = append(names, otherNodgate)
	}
	rounds := map[string][]round{}
	for range *roundsFlag {
		for _, name := range names {
			r, err := b.round(name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			rounds[name] = append(rounds[name], r)
		}
	}
	load := fmt.Sprint(*inFlightFlag, " in flight")
	for _, m := range []struct {
		name   string
		value  func(round) float64
		higher bool
	}{
		{"flows/s, " + load, func(r round) float64 { return r.loaded.perSecond }, true},
		{"payments/s, " + load, func(r round) float64 { return r.payment.perSecond }, true},
		{"p99 of the flow, " + load + ", ms", func(r round) float64 { return r.loaded.p99 }, false},
		{"decision to result, 1 in flight, p50 ms", func(r round) float64 { return r.single.decisionToResult }, false},
		{"memory, " + load + ", MiB", func(r round) float64 { return r.loaded.memoryMiB }, false},
	} {
		var line []string
		for _, name := range names {
			var values []float64
			for _, r := range rounds[name] {
				values = append(values, m.value(r))
			}
			line = append(line, fmt.Sprintf("%s %.4g", name, quantile(values, .5)))
		}
		var ratios []float64
		for i := 0; len(peers) > 0 && i < *roundsFlag; i++ {
			best := m.value(rounds[peers[0]][i])
			for _, peer := range peers {
				if value := m.value(rounds[peer][i]); value > best == m.higher {
					best = value
				}
			}
			ratios = append(ratios, m.value(rounds["nodgate"][i])/best)
		}
		if ratios != nil {
			line = append(line, "ratio to the best "+spread(ratios))
		}
		report(m.name, "%s", strings.Join(line, ", "))
	}
	return nil
}

func spread(ratios []float64) string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", quantile(ratios, .5), quantile(ratios, 1e-9), quantile(ratios, 1))
}

func (b *bench) round(name string) (r round, err error) {
	loaded, single := *flowsFlag, 500
	if name == otherNodgate {
		return b.other().round("nodgate")
	}
	if name == "nodgate" {
		var errs [3]error
		r.loaded, errs[0] = b.fresh(ask, loaded, *inFlightFlag)
		r.payment, errs[1] = b.fresh(askToPay, loaded, *inFlightFlag)
		r.single, errs[2] = b.fresh(ask, single, 1)
		return r, errors.Join(errs[:]...)
	}
	if name == "temporal" {
		loaded, single = min(loaded, 400), 50 // More would pass the minute that a peer's run may take.
	}
	if r.loaded, err = b.peer(name, loaded, *inFlightFlag); err == nil {
		r.single, err = b.peer(name, single, 1)
	}
	r.payment = r.loaded
	return r, err
}

func (b *bench) peersDir() string { return filepath.Join(b.dir, "peers") }

// installPeers builds them in a copy, so that their servers and data stay out of the checkout.
func (b *bench) installPeers() error {
	module, err := output(b.ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/nodgate/nodgate/test")
	if err == nil {
		err = os.MkdirAll(b.peersDir(), 0o755)
	}
	if err == nil {
		_, err = output(b.ctx, "", "cp", "-R", filepath.Join(strings.TrimSpace(module), "bench", "peers")+"/.", b.peersDir())
	}
	if err == nil {
		_, err = output(b.ctx, b.peersDir(), "bash", "setup.sh")
	}
	return err
}

func (b *bench) peer(name string, n, inFlight int) (s sample, err error) {
	out, err := output(b.ctx, b.peersDir(), "bash", "run.sh", name, strconv.Itoa(n), strconv.Itoa(inFlight))
	for field := range strings.FieldsSeq(out) {
		key, text, _ := strings.Cut(field, "=")
		value, _ := strconv.ParseFloat(text, 64)
		switch {
		case key == "flows/s":
			s.perSecond = value
		case key == "p99_ms":
			s.p99 = value
		case key == "decision_to_result_p50_ms":
			s.decisionToResult = value
		case strings.HasSuffix(key, "_pss"):
			s.memoryMiB += value
		}
	}
	if err == nil && s.perSecond == 0 {
		err = fmt.Errorf("no figures in %q", out)
	}
	return s, err
}
