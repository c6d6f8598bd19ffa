package catalog

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	maxName    = 128
	markLength = 8
)

var unsafe = regexp.MustCompile(`[^\w.-]+`)

// Respell puts _ in the place of what no tool's name may contain.
func Respell(text string) string { return unsafe.ReplaceAllString(text, "_") }

// SafeName returns the name under which a tool is served after the prefix, unless another of its upstream's tools comes to the same.
func SafeName(prefix, own string) string {
	name := Respell(own)
	// Names in other scripts would all come to the same.
	if len(prefix)+len(name) > maxName || strings.ContainsFunc(own, func(r rune) bool { return r > unicode.MaxASCII }) {
		return MarkedName(prefix, own)
	}
	return name
}

// MarkedName ends in a hash, which tells the tool from any other.
func MarkedName(prefix, own string) string {
	name := Respell(own)
	return name[:min(len(name), maxName-len(prefix)-markLength-1)] + "_" + intent.Hash("tool name", own)[:markLength]
}

// SafeNames returns SafeName for the entry's tools, with a mark on those that it would confuse.
// Budgets and halts go by names, so no tool that comes later changes that of one in the first listing.
func (e Entry) SafeNames(prefix string) func(own string) string {
	first, later := map[string]int{}, map[string]int{}
	for own := range e.First {
		first[SafeName(prefix, own)]++
	}
	for own := range e.Tools {
		if e.First[own] == nil {
			later[SafeName(prefix, own)]++
		}
	}
	return func(own string) string {
		name := SafeName(prefix, own)
		if name != own && (first[name] > 1 || e.First[own] == nil && first[name]+later[name] > 1) {
			return MarkedName(prefix, own)
		}
		return name
	}
}

// CutMark returns a name without what may be the hash of a MarkedName.
func CutMark(name string) (unmarked string, found bool) {
	if at := len(name) - markLength - 1; at > 0 && name[at] == '_' && strings.Trim(name[at+1:], "0123456789abcdef") == "" {
		return name[:at], true
	}
	return name, false
}
