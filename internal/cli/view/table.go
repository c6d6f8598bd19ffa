// Package view lays out intents and audit entries for a terminal. All that it writes is inert.
package view

import (
	"io"
	"strings"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/inert"
)

// A Table writes rows in columns. Columns only ever widen, so rows that come later still line up.
type Table struct {
	Out    io.Writer
	Indent string
	widths []int
}

// Write adds rows to the table.
func (t *Table) Write(rows ...[]string) error {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(inert.Text(cell)))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		line := []string{}
		for i, cell := range row {
			if cell = inert.Text(cell); i < len(row)-1 {
				cell += strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell))
			}
			line = append(line, cell)
		}
		text.WriteString(t.Indent + strings.TrimRight(strings.Join(line, "  "), " ") + "\n")
	}
	_, err := io.WriteString(t.Out, text.String())
	return err
}

// Clip shortens text to at most width characters, and shows that it did.
func Clip(text string, width int) string {
	if text = inert.Text(text); utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text)[:width-1]) + "…"
}
