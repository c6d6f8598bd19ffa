// Package pacetest lets tests wait for what happens in its own time.
package pacetest

import (
	"testing"
	"time"
)

// Patience bounds every wait. It is long so that a loaded machine fails no test.
const Patience = time.Minute

// Until repeats check until it has no complaint. The last complaint ends a test that runs out of patience.
func Until(t testing.TB, check func() (complaint string)) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		if complaint := check(); complaint == "" {
			return
		} else if time.Now().After(giveUp) || t.Failed() {
			t.Fatal(complaint)
		}
	}
}

// Eventually is Until for a plain condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Until(t, func() string {
		if holds() {
			return ""
		}
		return "gave up waiting: " + what
	})
}
