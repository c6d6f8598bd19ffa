package chat

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/nodgate/nodgate/internal/inert"
)

func name(label string) string { return Clip(inert.Text(label), maxName) }

// UTC writes a time for readers whose zone is not known.
func UTC(t time.Time) string { return t.UTC().Format("2 Jan 15:04 UTC") }

// Clip returns text if it has at most limit UTF-16 units, or else its start and an ellipsis.
func Clip(text string, limit int) string {
	units, end := 0, 0
	for i, r := range text {
		if units < limit {
			end = i
		}
		if units += utf16.RuneLen(r); units > limit {
			return text[:end] + "…"
		}
	}
	return text
}

func length(text string) int { return len(utf16.Encode([]rune(text))) }

// stepsAt words ascending numbers, such as "Steps 1–3, 7".
func stepsAt(numbers []int) string {
	if len(numbers) == 1 {
		return fmt.Sprint("Step ", numbers[0])
	}
	var runs []string
	for i, n := range numbers {
		switch {
		case i == 0 || numbers[i-1] != n-1:
			runs = append(runs, fmt.Sprint(n))
		case i == len(numbers)-1 || numbers[i+1] != n+1:
			runs[len(runs)-1] += fmt.Sprint("–", n)
		}
	}
	return "Steps " + strings.Join(runs, ", ")
}
