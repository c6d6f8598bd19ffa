package inert

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	nonJoiner, joiner     = '\u200c', '\u200d'
	textStyle, emojiStyle = '\ufe0e', '\ufe0f'
	blackFlag             = '\U0001f3f4'
)

// flags are the only emoji that are spelled with tag characters: those of England, Scotland and Wales.
var flags = []string{
	"\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
	"\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
	"\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
}

// joining lists the scripts whose ordinary spelling has joiners and non-joiners.
var joining = []*unicode.RangeTable{
	unicode.Arabic, unicode.Bengali, unicode.Devanagari, unicode.Gujarati, unicode.Gurmukhi, unicode.Kannada,
	unicode.Malayalam, unicode.Oriya, unicode.Sinhala, unicode.Tamil, unicode.Telugu,
}

// Runs is for a page, which unlike a terminal can show tabs, line breaks, spaces and emoji as they are.
// It yields s in pieces. A character that could deceive a reader comes as its escape, with true.
func Runs(s string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		start := 0
		for at := 0; at < len(s); {
			if size := harmless(s[:at], s[at:]); size > 0 {
				at += size
				continue
			}
			r, size := utf8.DecodeRuneInString(s[at:])
			if start < at && !yield(s[start:at], false) || !yield(Text(string(r)), true) {
				return
			}
			at += size
			start = at
		}
		if start < len(s) {
			yield(s[start:], false)
		}
	}
}

// Deceives reports whether [Runs] would escape any of s.
func Deceives(s string) bool {
	for _, escaped := range Runs(s) {
		if escaped {
			return true
		}
	}
	return false
}

// harmless returns how many bytes at the start of rest are what they seem, after the text before them.
func harmless(before, rest string) int {
	r, size := utf8.DecodeRuneInString(rest)
	if r == blackFlag {
		for _, flag := range flags {
			if strings.HasPrefix(rest, flag) {
				return len(flag)
			}
		}
	}
	if visible(r) || r == '\n' || r == '\t' || pictograph(r) {
		return size
	}
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(rest[size:])
	var fits bool
	switch r {
	case '\r':
		fits = next == '\n'
	case textStyle, emojiStyle:
		const keycap = '\u20e3'
		fits = pictograph(last) || next == keycap && strings.ContainsRune("#*0123456789", last)
	case joiner, nonJoiner:
		fits = r == joiner && (pictograph(last) || last == emojiStyle) && pictograph(next) ||
			unicode.In(last, joining...) && unicode.In(next, joining...)
	default:
		const sixPerEmSpace, hairSpace = '\u2006', '\u200a' // These are too narrow to be seen.
		fits = unicode.Is(unicode.Zs, r) && r != sixPerEmSpace && r != hairSpace
	}
	if !fits {
		return 0
	}
	return size
}

// pictograph takes in the blocks that are set aside for emoji, since browsers know newer ones than Go does.
func pictograph(r rune) bool {
	return 0x1f000 <= r && r <= 0x1faff || strings.ContainsRune("©®‼⁉ℹ〰〽", r) ||
		0x2100 <= r && r <= 0x32ff && unicode.IsSymbol(r) && visible(r)
}
