package cli

import (
	_ "embed" // For the longer help.
	"strings"

	"github.com/alecthomas/kong"
)

// details has a section for each command, under a line such as "# nodgate keys rotate".
//
//go:embed help.txt
var details string

func addDetails(parser *kong.Kong) error {
	sections := "\n" + strings.ReplaceAll(details, "\r", "")
	for _, command := range append(parser.Model.Leaves(true), parser.Model.Node) {
		_, rest, _ := strings.Cut(sections, "\n# "+command.FullPath()+"\n")
		command.Detail, _, _ = strings.Cut(rest, "\n# ")
	}
	return nil
}

// Describe returns the help of a flag or an argument, with its variable and its default.
func Describe(value *kong.Value) string {
	help := kong.DefaultHelpValueFormatter(value)
	if value.Default != "" {
		help += " Default: " + value.Default + "."
	}
	return help
}
