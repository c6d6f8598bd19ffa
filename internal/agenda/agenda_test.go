package agenda_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodgate/nodgate/internal/agenda"
)

func TestAgenda(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		// plan can call set, with a time from the start or -1 for none, and sleep.
		plan  func(set func(time.Duration))
		again time.Duration
		want  []time.Duration
	}{
		"runs when due":       {plan: func(set func(time.Duration)) { set(3 * s) }, want: []time.Duration{3 * s}},
		"the last time holds": {plan: func(set func(time.Duration)) { set(s); set(4 * s) }, want: []time.Duration{4 * s}},
		"zero removes":        {plan: func(set func(time.Duration)) { set(s); set(-1) }},
		"asks to run again":   {plan: func(set func(time.Duration)) { set(s) }, again: 30 * s, want: []time.Duration{s, 30 * s}},
		"never twice at once": {plan: func(set func(time.Duration)) { set(0); time.Sleep(s); set(s) }, want: []time.Duration{0, 10 * s}},
		"stop drops the rest": {plan: func(set func(time.Duration)) { set(time.Hour) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				var runs []time.Duration
				a := agenda.New(func(string) time.Time {
					runs = append(runs, time.Since(start))
					if time.Sleep(10 * s); c.again > 0 && len(runs) == 1 {
						return start.Add(c.again)
					}
					return time.Time{}
				})
				c.plan(func(at time.Duration) {
					if at < 0 {
						a.Set("key", time.Time{})
					} else {
						a.Set("key", start.Add(at))
					}
				})
				time.Sleep(time.Minute)
				a.Stop()
				time.Sleep(2 * time.Hour)
				if !slices.Equal(runs, c.want) {
					t.Errorf("ran at %v, want %v", runs, c.want)
				}
			})
		})
	}
}
