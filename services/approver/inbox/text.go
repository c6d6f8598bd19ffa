package inbox

import (
	"bytes"
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/policy"
)

var functions = template.FuncMap{
	"text": text, "plain": plain, "lines": lines, "exact": inert.JSON, "gist": gist, "hides": hides,
	"fields": fields, "arguments": arguments, "changes": changes, "verbatim": verbatim,
	"when": when, "ago": ago, "left": left, "span": policy.Span, "size": size, "number": number, "count": count,
	"approvals": approvals, "missing": missing, "event": event, "standing": standing,
	"approval": api.NewApproval,
}

// lines is somebody's words as they wrote them, with what could deceive escaped and marked.
func lines(s string) template.HTML {
	var html strings.Builder
	for run, escaped := range inert.Runs(s) {
		if escaped {
			html.WriteString(`<mark title="A character that cannot be seen">` + run + `</mark>`)
		} else {
			html.WriteString(template.HTMLEscapeString(run))
		}
	}
	return template.HTML(html.String()) //nolint:gosec // Escaped here.
}

// text is lines within a sentence. It is isolated, so that its direction does not reorder its neighbours.
func text(s string) template.HTML { return "<bdi>" + lines(s) + "</bdi>" }

// plain is text for where there can be no markup.
func plain(s string) string {
	var shown strings.Builder
	for run := range inert.Runs(s) {
		shown.WriteString(run)
	}
	return shown.String()
}

// hides reports whether any name or string in the values has a character that could deceive.
func hides(values ...jsontext.Value) bool {
	for _, value := range values {
		decoder := jsontext.NewDecoder(bytes.NewReader(value))
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() == '"' && inert.Deceives(token.String()) {
				return true
			}
		}
	}
	return false
}

// gist is the start of the arguments, for a list. Nothing is decided from it.
func gist(arguments jsontext.Value) string {
	const most = 120
	if len(arguments) > most {
		return plain(strings.ToValidUTF8(string(arguments[:most]), "")) + "…"
	}
	return plain(string(arguments))
}

func number(n int) string { return humanize.Comma(int64(n)) }
func size(n int) string   { return humanize.Bytes(uint64(n)) } //nolint:gosec // It is a length.

// count is such as "1 call" or "1,200 calls".
func count(n int, noun string) string { return number(n) + " " + english.PluralWord(n, noun, "") }

// moment is a time that the page's script keeps current, in the reader's own zone.
func moment(kind string, t time.Time, words string) template.HTML {
	return template.HTML(fmt.Sprintf(`<time data-as="%s" datetime="%s">%s</time>`, kind, t.UTC().Format(time.RFC3339), words)) //nolint:gosec // Nobody's text is in it.
}

func when(t time.Time) template.HTML {
	return moment("clock", t, t.UTC().Format("2 Jan, 15:04:05 UTC"))
}
func ago(t time.Time) template.HTML { return moment("ago", t, humanize.Time(t)) }
func left(t time.Time) template.HTML {
	return moment("left", t, humanize.RelTime(time.Now(), t, "left", "overdue"))
}
