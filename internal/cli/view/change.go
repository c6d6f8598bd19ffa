package view

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Amendment shows each changed argument as a diff. Each line starts with "Change", "-", "+" or a space.
func Amendment(changes []intent.Change) string {
	var s sheet
	for _, c := range changes {
		s.line("Change", "%s", c.Name)
		before, after := inert.JSON(c.From), inert.JSON(c.To)
		var was, is string
		if json.Unmarshal(c.From, &was) == nil && json.Unmarshal(c.To, &is) == nil && c.From.Kind() == c.To.Kind() && strings.Contains(was, "\n") {
			before, after = was, is
		}
		s.diff(before, after)
	}
	return s.String()
}

func (s *sheet) diff(before, after string) {
	// The first two lines would name files.
	_, hunks, _ := strings.Cut(udiff.Unified("before", "after", withEnd(before), withEnd(after)), "+++ after\n")
	for line := range strings.Lines(hunks) {
		if line = strings.TrimSuffix(line, "\n"); !strings.HasPrefix(line, "@@") {
			s.WriteString(line[:1] + " " + inert.Text(line[1:]) + "\n")
		} else if strings.Contains(before, "\n") {
			s.WriteString("  " + line + "\n")
		}
	}
}

func withEnd(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}
