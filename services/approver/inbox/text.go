package inbox

import (
	"bytes"
	"fmt"
	"html/template"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

var functions = template.FuncMap{
	"text": text, "plain": inert.Text, "lines": inert.Lines, "fields": fields, "gist": gist, "hides": hides,
	"when": when, "ago": ago, "left": left, "approvals": approvals, "event": event,
	"who": func(t intent.Terms) string { return api.NewApproval(t).Who() },
}

// escapes finds what stands for a character that cannot be seen. The first
// choice passes over an escaped backslash, so that text cannot pose as one.
var escapes = regexp.MustCompile(`\\\\|\\n|\\[bfrt]|(?:\\u[0-9a-f]{4})+`)

func mark(escape string) string {
	return `<mark title="A character that cannot be seen">` + escape + `</mark>`
}

// text is one line of somebody's words, with what is invisible in it marked.
// It is isolated, so that its direction does not reorder its neighbours.
func text(s string) template.HTML {
	if inert.Text(s) == s {
		return template.HTML("<bdi>" + template.HTMLEscapeString(s) + "</bdi>") //nolint:gosec // Escaped here.
	}
	var html strings.Builder
	for _, r := range s {
		if shown := inert.Text(string(r)); shown != string(r) {
			html.WriteString(mark(shown))
		} else {
			html.WriteString(template.HTMLEscapeString(shown))
		}
	}
	return template.HTML("<bdi>" + html.String() + "</bdi>") //nolint:gosec // Escaped here.
}

// exact is a value as JSON, whole, so that "100" and 100 do not look alike.
func exact(value jsontext.Value) template.HTML {
	html := escapes.ReplaceAllStringFunc(template.HTMLEscapeString(inert.JSON(value)), func(escape string) string {
		switch escape {
		case `\\`:
			return escape
		case `\n`:
			return `<span class="break">\n</span>` + "\n"
		}
		return mark(escape)
	})
	return template.HTML(html) //nolint:gosec // Escaped here.
}

// hides reports whether a value has characters that cannot be seen, other than line breaks and tabs.
func hides(value jsontext.Value) bool {
	return slices.ContainsFunc(escapes.FindAllString(inert.JSONLine(value), -1), func(escape string) bool {
		return strings.HasPrefix(escape, `\u`) || escape == `\b` || escape == `\f`
	})
}

// A field is one member of an object. Any other value is one field without a name.
type field struct{ Name, Value template.HTML }

func fields(value jsontext.Value) (all []field, err error) {
	if value.Kind() != '{' {
		return []field{{Value: exact(value)}}, nil
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(value))
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		name := text(token.String())
		member, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		all = append(all, field{Name: name, Value: exact(member)})
	}
	return all, nil
}

// gist is the start of the arguments, for a list. Nothing is decided from it.
func gist(arguments jsontext.Value) string {
	const most = 120
	if len(arguments) > most {
		return inert.Text(strings.ToValidUTF8(string(arguments[:most]), "")) + "…"
	}
	return inert.Text(string(arguments))
}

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

func approvals(in *intent.Intent) (count int) {
	for _, d := range in.Decisions {
		if d.Verdict == intent.Approve {
			count++
		}
	}
	return count
}

// event is a line of the timeline.
func event(step intent.Step) string {
	switch step.Type {
	case intent.EventDecided:
		if step.Status == intent.Denied {
			return "Denied"
		}
		return "Approved"
	case intent.EventClaimed:
		return "Started"
	case intent.EventAnswered:
		return "Ended as " + string(step.Status)
	case intent.EventAnsweredLate:
		return "The backend answered late"
	case intent.EventReconciled:
		return "Found to have " + string(step.Status)
	case intent.EventRestored:
		return "Made unknown by a restore"
	case intent.EventResolved:
		return "Finding given"
	default:
		return strings.ToUpper(string(step.Type[:1])) + string(step.Type[1:])
	}
}
