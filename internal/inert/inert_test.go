package inert_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/inert"
)

func TestText(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ in, want string }{
		"ordinary text":       {`Zoë "東京" שלום \ 🙂`, `Zoë "東京" שלום \ 🙂`},
		"terminal sequences":  {"\x1b[2J\u009b\x07\x7f", `\u001b[2J\u009b\u0007\u007f`},
		"line breaks":         {"a\nb\r\u2028\u0085", `a\u000ab\u000d\u2028\u0085`},
		"direction":           {"\u202e\u2066\u200f\u061c", `\u202e\u2066\u200f\u061c`},
		"no width":            {"\u200b\u00ad\ufeff\ufe0f\u034f", `\u200b\u00ad\ufeff\ufe0f\u034f`},
		"blanks":              {"\u00a0\u3164\u2800", `\u00a0\u3164\u2800`},
		"tag characters":      {"\U000e0041", `\udb40\udc41`},
		"bytes that are junk": {"a\x9bb", "a\ufffdb"},
	} {
		if got := inert.Text(row.in); got != row.want || inert.Text(got) != got {
			t.Errorf("%s: got %s, want %s, and the same a second time", name, got, row.want)
		}
	}
}

func TestLinesKeepsOnlyLineEnds(t *testing.T) {
	t.Parallel()
	if got, want := inert.Lines("a\r\nb\rc\n\x1b"), "a\nb\\u000dc\n\\u001b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONKeepsNumbersAndOrder(t *testing.T) {
	t.Parallel()
	value := jsontext.Value("\t{\"z\":9007199254740993,\r\n\"a\u202e\":1.10}")
	if got, want := inert.JSON(value), "{\n  \"z\": 9007199254740993,\n  \"a\\u202e\": 1.10\n}"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := inert.JSONLine(value), `{"z":9007199254740993,"a\u202e":1.10}`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := inert.JSON(jsontext.Value("{\x1b\n")), `{\u001b\u000a`; got != want {
		t.Errorf("what is not JSON: got %q, want %q", got, want)
	}
}

func TestJSONKeepsEveryCharacterAndShowsNoHiddenOne(t *testing.T) {
	t.Parallel()
	var all strings.Builder
	for r := range rune(unicode.MaxRune + 1) {
		// The planes in between are unassigned or all alike.
		if utf8.ValidRune(r) && (r < 0x20000 || r>>12 == 0xe0 || r == unicode.MaxRune) {
			all.WriteRune(r)
		}
	}
	encoded, err := json.Marshal(all.String())
	if err != nil {
		t.Fatal(err)
	}
	shown := inert.JSON(encoded)
	if strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.C, unicode.Zl, unicode.Zp, unicode.Bidi_Control) }) {
		t.Error("a hidden character is left")
	}
	var back string
	if err := json.Unmarshal([]byte(shown), &back); err != nil || back != all.String() {
		t.Errorf("the value changed (error: %v)", err)
	}
}

func TestOnlyWhatCanDeceiveIsEscapedForAPage(t *testing.T) {
	t.Parallel()
	for _, ordinary := range []string{
		"a\tb\r\nc\n", "10\u00a0€\u202f!\u3000", "❤\ufe0f 1\ufe0f\u20e3 👩🏽\u200d💻 🏳\ufe0f\u200d🌈 \U0001fae9", "می\u200cخواهم",
		"🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
	} {
		if inert.Deceives(ordinary) {
			t.Errorf("%q is taken to deceive", ordinary)
		}
	}
	for text, want := range map[string]string{
		"a\rb\x1b": `a\u000db\u001b`, "a\u202eb\u200b": `a\u202eb\u200b`, "pay\u200dpal\ufe0f": `pay\u200dpal\ufe0f`, "1\u200a0\u2800": `1\u200a0\u2800`,
		"🙂\ufe0f\ufe0f": "🙂\ufe0f" + `\ufe0f`, "🏴\U000e0041": `🏴\udb40\udc41`,
	} {
		var shown strings.Builder
		for run := range inert.Runs(text) {
			shown.WriteString(run)
		}
		if shown.String() != want || !inert.Deceives(text) {
			t.Errorf("%q is shown as %q, want %q", text, shown.String(), want)
		}
	}
}
