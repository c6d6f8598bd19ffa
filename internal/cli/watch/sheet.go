package watch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// A style is an SGR sequence. No other escape reaches the screen with a line.
type style string

const (
	plain   style = ""
	strong  style = "\x1b[1m"
	faint   style = "\x1b[2m"
	inverse style = "\x1b[7m"
	red     style = "\x1b[31m"
	green   style = "\x1b[32m"
	alarm   style = "\x1b[7;31m"
)

// A line's text is inert. An agent's text only ever follows a gutter or a
// label, and wraps behind a gutter, so it cannot pass for the screen's own.
type line struct {
	style        style
	gutter, text string
}

// A sheet is a call laid out for reading. Short values come first, so that no long one can push them out of sight.
type sheet struct{ facts, blocks []line }

func describe(m api.Matter, leaving []intent.ID) []line {
	var s sheet
	s.add(view.Asker(m.Intent))
	if m.Plan == nil {
		// One person with one role is the usual case, and is the reader.
		if a := m.Approval; a.Quorum > 1 || a.StepUp || len(a.AnyOf)+len(a.Exclude)+len(a.Escalations) > 0 {
			s.fact(plain, "Needs", fmt.Sprintf("%s; has %d", a.Who(), view.Approvals(m.Intent)))
		}
		return s.call(m.Intent)
	}
	s.add(view.Outline(*m.Plan, leaving))
	lines := s.facts
	for _, group := range m.Plan.Groups() {
		lines = append(lines, line{}, line{style: inverse, text: inert.Text(view.GroupTitle(group))})
		for _, step := range group {
			var s sheet
			s.fact(strong, fmt.Sprint("Step ", step.Step.Number), view.StepStanding(step, leaving))
			lines = append(lines, s.call(step)...)
		}
	}
	return lines
}

// call adds what the call would do, and returns the whole sheet.
func (s *sheet) call(in api.Intent) []line {
	if in.Summary != "" {
		s.fact(plain, "Summary", in.Summary)
	}
	s.add(view.Circumstances(in))
	arguments, preview := edits.Members(in.Arguments), edits.Members(in.Preview)
	if e, ok := edits.OfPreview(arguments, preview); ok {
		s.diff("args."+e.New+", against preview."+e.Old, e.Before, e.After)
		delete(arguments, e.New)
		delete(preview, e.Old)
	}
	s.object("args", arguments)
	s.object("preview", preview)
	s.object("shown", edits.Members(in.Shown))
	if in.Why != "" {
		s.fact(plain, "Reason", view.Claim(in.Target))
	}
	return append(s.facts, s.blocks...)
}

func (s *sheet) fact(style style, label, value string) {
	s.facts = append(s.facts, line{style: style, text: fmt.Sprintf("%-20s %s", inert.Text(label), inert.Text(value))})
}

func (s *sheet) add(facts []view.Fact) {
	for _, f := range facts {
		if f.Alarm {
			s.fact(red, f.Label, f.Text)
		} else {
			s.fact(plain, f.Label, f.Text)
		}
	}
}

func (s *sheet) object(path string, object map[string]jsontext.Value) {
	for _, e := range edits.Take(object) {
		s.diff(path+"."+e.New+", against its "+e.Old, e.Before, e.After)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		label := name
		if strings.ContainsAny(name, ` .["`) || name == "" {
			label = fmt.Sprintf("%q", name)
		}
		s.value(path+"."+label, object[name])
	}
}

func (s *sheet) value(path string, value jsontext.Value) {
	var items []jsontext.Value
	switch kind := value.Kind(); {
	case kind == '"' && edits.IsLong(edits.Text(value)):
		s.block(path, edits.Text(value))
	case kind == '{' && len(value) > len("{}"):
		s.object(path, edits.Members(value))
	case kind == '[' && (len(value) > edits.LongText || slices.Contains(value, '{')) && json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			s.value(fmt.Sprintf("%s[%d]", path, i), item)
		}
	default:
		s.fact(plain, path, inert.JSONLine(value))
	}
}

func (s *sheet) heading(title string) {
	s.blocks = append(s.blocks, line{}, line{style: strong, text: inert.Text(title)})
}

func (s *sheet) quote(style style, gutter, text string) {
	s.blocks = append(s.blocks, line{style, gutter, inert.Text(strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\t", "→   "))})
}

func (s *sheet) block(title, body string) {
	s.heading(title)
	for text := range strings.Lines(body) {
		s.quote(plain, "│ ", text)
	}
}

func (s *sheet) diff(title, before, after string) {
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 3)
	if err != nil || len(diff.Hunks) == 0 {
		if before == after {
			title += " (no change)"
		}
		s.block(title, after)
		return
	}
	s.heading(title)
	for _, hunk := range diff.Hunks {
		s.blocks = append(s.blocks, line{style: faint, text: fmt.Sprintf("at line %d", hunk.FromLine)})
		for _, l := range hunk.Lines {
			switch l.Kind {
			case udiff.Delete:
				s.quote(red, "- ", l.Content)
			case udiff.Insert:
				s.quote(green, "+ ", l.Content)
			default:
				s.quote(plain, "│ ", l.Content)
			}
		}
	}
}
