package demo_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/cli/demo"
)

func TestTheStoryFollowsTheReadersAnswers(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		answers []bool
		want    []string
	}{
		"yes, then no": {[]bool{true, false, true}, []string{"1 of 2", "1 payment, 2500.00 EUR", "order A-18 is shipped", "order A-17 is cancelled", "0 payments", "after the denial"}},
		"no, then yes": {[]bool{false, true, false}, []string{"it was denied", "1 payment, 480.00 EUR", "same approval", "amount_cents from 90000 to 60000", "a total of 245000", "4 payments, 2730.00 EUR"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			asked := 0
			err := demo.Tell(t.Context(), demo.Options{Out: &out, Log: slog.New(slog.DiscardHandler), Ask: func(string) (bool, error) {
				asked++
				return row.answers[asked-1], nil
			}})
			if err != nil || asked != len(row.answers) {
				t.Fatalf("asked %d times, and ended with %v:\n%s", asked, err, &out)
			}
			for _, phrase := range row.want {
				if !strings.Contains(out.String(), phrase) {
					t.Errorf("the story lacks %q:\n%s", phrase, &out)
				}
			}
		})
	}
}
