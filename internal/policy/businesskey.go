package policy

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/nodgate/nodgate/internal/intent"
)

// BusinessKey returns the value that no two effects of the tool may share, if it has one. Any error is a Refusal.
func (t *Tool) BusinessKey(call intent.Call) (key string, unique bool, err error) {
	if t.unique == nil {
		return "", false, nil
	}
	keys, err := t.businessKeys(call)
	if err != nil {
		return "", false, err
	}
	return keys[0], true, nil
}

func (t *Tool) businessKeys(call intent.Call) ([]string, error) {
	key, err := t.unique.Text(Scope(call, ""))
	if err != nil {
		return nil, unevaluable("unique", err)
	}
	return spellings(key), nil
}

// Duplicate is the refusal of a call whose business key is taken.
func (t *Tool) Duplicate() *intent.Refusal {
	return intent.Refuse(intent.CodeDuplicate, "Another call with the same %s is open, or may have taken effect within the last %s.",
		t.Spec.Unique.Key, Span(t.Spec.Unique.For))
}

// spellings keeps "inv-7 " from being another key than "INV-7". It returns the key's normal form and then,
// if that differs, the form under which format 1 stored it, with its invisible characters and inner spaces.
func spellings(key string) []string {
	fold := func(text string) string { return cases.Fold().String(norm.NFKC.String(text)) }
	// Invisible characters go first, since one between a letter and its accent keeps them apart.
	normal := strings.Join(strings.Fields(fold(strings.Map(visible, key))), " ")
	if stored := strings.TrimSpace(fold(key)); stored != normal {
		return []string{normal, stored}
	}
	return []string{normal}
}

// visible maps whatever looks like a space to one, and drops what shows as nothing.
func visible(r rune) rune {
	const brailleBlank = '\u2800'
	switch {
	case unicode.IsSpace(r) || r == brailleBlank:
		return ' '
	case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
		return -1
	}
	return r
}
