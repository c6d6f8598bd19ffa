package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/upgrade"
	"github.com/nodgate/nodgate/test/rig"
)

// A lineWatcher is told of what is logged.
type lineWatcher func(lines string)

func (watch lineWatcher) Write(lines []byte) (int, error) {
	watch(string(lines))
	return len(lines), nil
}

// atSteps returns a logger that tells of each point between two changes of an upgrade.
func atSteps(reached func(step string)) *slog.Logger {
	return slog.New(slog.NewTextHandler(lineWatcher(func(line string) {
		if _, step, is := strings.Cut(line, " step="); is {
			reached(strings.TrimSpace(step))
		}
	}), &slog.HandlerOptions{Level: slog.LevelDebug}))
}

const steps = 29

func (s *site) wantNothingLeftOver() {
	s.T.Helper()
	s.wantSealed()
	_, conn := s.connect()
	defer conn.Close()
	_, err := conn.JetStream.Stream(s.T.Context(), "UPGRADE")
	rig.Equal(s.T, errors.Is(err, jetstream.ErrStreamNotFound), true)
}

func TestAnUpgradeGoesOnAfterStoppingAtEveryStep(t *testing.T) {
	onBothStores(t, func(t *testing.T, external bool) {
		f := fill(newSite(t, external))
		before, stopped := f.contents(), map[string]bool{}
		for again := true; again; {
			ctx, stop := context.WithCancel(t.Context())
			f.upgrade(ctx, atSteps(func(step string) {
				// After this step, the next attempt on an external server waits for seconds.
				slow := external && !*long && strings.HasPrefix(step, "loaded")
				if ctx.Err() == nil && !stopped[step] {
					if stopped[step] = true; !slow {
						stop()
					}
				}
			}))
			if again = ctx.Err() != nil; again && (*long || len(stopped)%4 == 1) {
				rig.Contains(t, f.refusal(released(t), "serve"), "it has format 2")
				rig.Contains(t, f.refusal(released(t), "restore", f.backup), "not empty")
			}
			stop()
		}
		rig.Equal(t, len(stopped), steps)
		rig.Equal(t, f.contents(), before)
		f.wantNothingLeftOver()
		f.serve(today(t))
		f.check()
	})
}

// killAfter starts a gateway, kills it some time after its upgrade's nth step, and returns what it logged.
// The gateway lacks a file that it needs next, so it never serves, which would add records.
func (s *site) killAfter(nth int, delay time.Duration) string {
	due := make(chan struct{})
	signal := sync.OnceFunc(func() { close(due) })
	var output rig.Buffer
	p := s.Launch(exec.Command(today(s.T), "serve", "--log-level", "debug", "-c", s.ConfigFile()), lineWatcher(func(lines string) {
		if _, _ = output.Write([]byte(lines)); strings.Count(output.String(), `"step":`) >= nth {
			signal()
		}
	}))
	select {
	case <-due:
		time.Sleep(delay)
	case <-p.Exited():
		rig.Contains(s.T, output.String(), "has no decision.pub")
	}
	p.Kill()
	return output.String()
}

func TestAnUpgradeSurvivesKill9(t *testing.T) {
	t.Parallel()
	rounds := 1
	if *long {
		rounds = 24
	}
	for round := range rounds {
		external := round%4 == 3
		t.Run(fmt.Sprintf("round %d, external %t", round, external), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(round)))
			f := fill(newSite(t, external))
			before, kills := f.contents(), 0
			public := f.keyFile("decision.pub")
			rig.Must(t, os.Rename(public, public+".away"))
			for nth := 1 + random.IntN(3); ; kills++ {
				output := f.killAfter(nth, time.Duration(random.Int64N(int64(8*time.Millisecond))))
				if strings.Contains(output, "has no decision.pub") {
					break
				}
				// Each attempt begins anew, until one gets as far as replacing streams.
				if strings.Contains(output, `"step":"replacing"`) {
					nth = 0
				}
				nth += 1 + random.IntN(4)
			}
			rig.Must(t, os.Rename(public+".away", public))
			t.Logf("killed %d times", kills)
			rig.Equal(t, f.contents(), before)
			f.wantNothingLeftOver()
			f.serve(today(t))
			f.check()
		})
	}
}

func TestProcessesThatStartTogetherUpgradeOnce(t *testing.T) {
	t.Parallel()
	f := fill(newSite(t, true))
	before := f.contents()
	cfg, conn := f.connect()
	defer conn.Close()
	var logs rig.Buffer
	var others sync.WaitGroup
	f.upgrade(t.Context(), atSteps(func(step string) {
		if step != "deleted stream=INTENTS" {
			return
		}
		for range 2 {
			others.Go(func() {
				if err := upgrade.Store(t.Context(), conn, state.KeysDir(cfg), slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))); err != nil {
					t.Error(err)
				}
			})
		}
		rig.Eventually(t, "the others wait", func() bool { return strings.Count(logs.String(), "waiting for another process") == 2 })
	}))
	others.Wait()
	rig.Lacks(t, logs.String(), "step=")
	rig.Equal(t, f.contents(), before)
	f.wantNothingLeftOver()
}

func TestAStoreOpensThatWasKilledWhileAStreamsSettingsChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.serve(released(t))
	waiting := s.agent().Ask("cancel_order", order("waits"))
	s.process.Stop()
	sumFile := filepath.Join(s.Dir, "data", "jetstream", "$G", "streams", "INTENTS", "meta.sum")
	sum, err := os.ReadFile(sumFile)
	rig.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.upgrade(ctx, atSteps(func(step string) {
		if step == "closed stream=INTENTS" {
			stop()
		}
	}))
	rig.Must(t, os.WriteFile(sumFile, sum, 0o600))
	s.serve(today(t))
	s.approve(s.agent(), waiting).Want(intent.Succeeded)
}
