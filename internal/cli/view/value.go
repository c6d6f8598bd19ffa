package view

import (
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/inert"
)

// stringLine matches a line of indented JSON whose value is a string: its indent, any key, and the string.
var stringLine = regexp.MustCompile(`^( *)("(?:[^"\\]|\\.)*": )?("(?:[^"\\]|\\.)*"),?$`)

// readable is [inert.JSON], except that a string with line breaks, such as a file or a diff, is written as its lines.
// Each follows a bar, so none can pass for a member.
func readable(value jsontext.Value) string {
	var out []string
	for line := range strings.SplitSeq(inert.JSON(value), "\n") {
		var text string
		parts := stringLine.FindStringSubmatch(line)
		if parts == nil || json.Unmarshal([]byte(parts[3]), &text) != nil || !strings.Contains(text, "\n") {
			out = append(out, line)
			continue
		}
		text, ended := strings.CutSuffix(text, "\n")
		lines := strings.Split(text, "\n")
		extent := english.Plural(len(lines), "line", "")
		if !ended {
			extent += ", with no break after the last"
		}
		out = append(out, parts[1]+parts[2]+"("+extent+")")
		for _, line := range lines {
			out = append(out, parts[1]+"  │ "+inert.Text(strings.ReplaceAll(line, "\t", "→   ")))
		}
	}
	return strings.Join(out, "\n")
}
