package intents

import (
	"math"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
)

func requestText(id intent.ID, r *intent.Request) []string {
	text := []string{string(id), r.Tool, r.Summary, string(r.Arguments), r.Caller.Subject, r.Why}
	if r.Place != nil {
		text = append(text, r.Place.Title)
	}
	return text
}

// Find returns how well the intent fits the words, which are in lower case.
func Find(in *intent.Intent, words []string) search.Match {
	parts := requestText(in.ID, &in.Request)
	for _, step := range in.History {
		parts = append(parts, step.By)
	}
	return search.Find(words, parts...)
}

// A Sketch has a bit set for every three bytes in a row of some text. It lets a search pass over most
// intents without their text being held. One of a long text has all bits set, and rules nothing out.
type Sketch [8]uint64

// AnyWords is the sketch of a text that is not known.
var AnyWords = Sketch(slices.Repeat([]uint64{math.MaxUint64}, len(Sketch{})))

// SketchOf returns that of some texts.
func SketchOf(texts ...string) (s Sketch) {
	s.add(texts...)
	return s
}

// Add takes in what an event with an actor adds to the text that its intent is found by.
func (s *Sketch) Add(e *intent.Event) {
	if s.add(e.Actor().Label()); e.Request != nil {
		s.add(requestText(e.About.Intent, e.Request)...)
	}
}

func (s *Sketch) add(texts ...string) {
	for _, text := range texts {
		text = strings.ToLower(text)
		for i := 0; i+3 <= len(text); i++ {
			// Multiplying by this prime spreads the three bytes over the top nine bits.
			bit := (uint32(text[i])<<16 | uint32(text[i+1])<<8 | uint32(text[i+2])) * 2654435761 >> 23
			s[bit/64] |= 1 << (bit % 64)
		}
	}
}

// MayHave is true if the text has all the words in another sketch, and seldom otherwise.
func (s *Sketch) MayHave(words *Sketch) bool {
	for i, bits := range words {
		if s[i]&bits != bits {
			return false
		}
	}
	return true
}
