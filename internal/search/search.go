// Package search says how well text fits the words that a person looks for.
package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/intent"
)

const maxLength = 200

// Words returns those of a search, in lower case. Any error is a Refusal.
func Words(typed string) ([]string, error) {
	if utf8.RuneCountInString(typed) > maxLength {
		return nil, intent.Refuse(intent.CodeInvalid, "A search has at most %d characters.", maxLength)
	}
	return strings.Fields(strings.ToLower(typed)), nil
}

// A Match is how well some text fits what was searched for.
type Match uint8

// An Exact match has the words whole, as "A-1" is in "order A-1" and not in "order A-10".
const (
	NoMatch Match = iota
	Partial
	Exact
)

// Find looks for every one of the words, which are in lower case, in the texts.
func Find(words []string, texts ...string) Match {
	text, worst := strings.ToLower(strings.Join(texts, " ")), Exact
	for _, word := range words {
		worst = min(worst, find(word, text))
	}
	return worst
}

func find(word, text string) (best Match) {
	joins := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' }
	for from := 0; ; best = Partial {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return best
		}
		before, _ := utf8.DecodeLastRuneInString(text[:from+i])
		after, _ := utf8.DecodeRuneInString(text[from+i+len(word):])
		if !joins(before) && !joins(after) {
			return Exact
		}
		from += i + 1
	}
}
