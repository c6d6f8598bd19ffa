package people

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// maxListed is how many candidates or near matches are shown.
	maxListed = 5
	// maxTypos is how far a near match is from the text at most, unless it contains the text.
	maxTypos = 2
)

// A Match is whom a text stands for.
type Match struct {
	Person
	// Unseen is set if it matches nobody. The text is then taken for the subject, and Near has those who come close.
	Unseen bool
	Near   []Person
}

// A Search is shown people one by one, and keeps those whom its text could mean.
type Search struct {
	text, folded string
	named        map[string]Person
	near         []near
}

type near struct {
	Person
	typos int
}

// NewSearch looks for a subject, a display name or an email address, in any letter case.
func NewSearch(text string) *Search {
	return &Search{text: text, folded: strings.ToLower(text), named: map[string]Person{}}
}

// Consider may be shown a person more than once.
func (s *Search) Consider(p Person) {
	typos := maxTypos + 2
	for _, name := range append([]string{p.Subject, p.Alias}, p.Names...) {
		typos = min(typos, s.typos(strings.ToLower(name)))
	}
	switch {
	case typos == 0:
		s.named[p.Subject] = p
	case typos <= maxTypos+1 && !slices.ContainsFunc(s.near, func(n near) bool { return n.Subject == p.Subject }):
		s.near = append(s.near, near{p, typos})
		slices.SortFunc(s.near, func(a, b near) int { return cmp.Or(cmp.Compare(a.typos, b.typos), bySubject(a.Person, b.Person)) })
		s.near = s.near[:min(len(s.near), maxListed)]
	}
}

// typos ranks a name that only contains the text just after those with maxTypos, and any other after that.
func (s *Search) typos(name string) int {
	if longer := len(name) - len(s.folded); name != "" && max(longer, -longer) <= 2*maxTypos {
		if typos := levenshtein.ComputeDistance(name, s.folded); typos <= maxTypos {
			return typos
		}
	}
	if strings.Contains(name, s.folded) {
		return maxTypos + 1
	}
	return maxTypos + 2
}

// Match refuses a text that could mean several people.
func (s *Search) Match() (Match, error) {
	found := slices.SortedFunc(maps.Values(s.named), bySubject)
	switch len(found) {
	case 0:
		match := Match{Person: Person{Subject: s.text}, Unseen: true}
		for _, n := range s.near {
			match.Near = append(match.Near, n.Person)
		}
		return match, nil
	case 1:
		return Match{Person: found[0]}, nil
	}
	var listed []string
	for _, p := range found[:min(len(found), maxListed)] {
		listed = append(listed, p.String())
	}
	if more := len(found) - len(listed); more > 0 {
		listed = append(listed, fmt.Sprintf("and %d more", more))
	}
	return Match{}, intent.Refuse(intent.CodeInvalid, "%q could be any of %d subjects, so nothing was done. Name one: %s.", s.text, len(found), strings.Join(listed, ", "))
}
