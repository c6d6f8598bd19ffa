// Package view lays out intents and audit entries for a terminal. All that it writes is inert.
package view

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/inert"
)

// A Table lays out rows in columns. Columns only ever widen, so rows that come later still line up.
type Table struct {
	Indent string
	widths []int
}

// Columns is a table that gets no more rows.
func Columns(indent string, rows [][]string) string { return (&Table{Indent: indent}).Add(rows) }

// Add returns the lines of the table's next rows.
func (t *Table) Add(rows [][]string) string {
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
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s  ", t.widths[i], inert.Text(cell))
		}
		text.WriteString(t.Indent + strings.TrimRight(line.String(), " ") + "\n")
	}
	return text.String()
}

// Clip shortens text to at most width characters, and shows that it did.
func Clip(text string, width int) string {
	if text = inert.Text(text); utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text)[:width-1]) + "…"
}
