package rig

import (
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/pace/pacetest"
)

// Overlap belongs at the start of TestMain in a package whose tests mostly wait. The -parallel flag still overrides it.
func Overlap() { _ = flag.Set("test.parallel", "8") }

// Equal ends the test unless the two are alike.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// Contains ends the test unless the text has every phrase.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("%q is not in:\n%.5000s", phrase, text)
		}
	}
}

// Lacks ends the test if the text has any of the phrases.
func Lacks(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Fatalf("%q is in:\n%.5000s", phrase, text)
		}
	}
}

// Eventually is for what another process does in its own time.
var Eventually = pacetest.Eventually
