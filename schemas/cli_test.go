package schemas_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/nodgate/nodgate/internal/cli"
)

func TestCommandReferenceMatchesTheCode(t *testing.T) {
	app := cli.Parser("").Model
	commands := app.Leaves(true)
	common := commonFlags(commands)
	index := [][]string{{"To", "Use"}}
	var body []string
	for _, command := range commands {
		link := "[`" + command.Path() + "`](#" + strings.ReplaceAll(command.Path(), " ", "-") + ")"
		if group, last := command.ClosestGroup().Title, index[len(index)-1]; group == last[0] {
			last[1] += ", " + link
		} else {
			index, body = append(index, []string{group, link}), append(body, "## "+group)
		}
		body = append(body, commandBlocks(command, common)...)
	}
	page := []string{
		generatedFrom("internal/cli/help.txt and the commands' structs"),
		"# Command line",
		"This page has what `nodgate COMMAND --help` prints. In a checkout, `go run ./cmd/nodgate` works in place of `nodgate`,\n" +
			"but turns every exit code except 0 into 1, so scripts need a built binary.",
		table(index), "## In every command", markdown(app.Detail), "Many commands take these flags:", valueTable(common),
	}
	keepCurrent(t, "../docs/cli.md", strings.Join(slices.Concat(page, body), "\n\n")+"\n")
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range cli.Parser("").Model.Leaves(true) {
		examples := regexp.MustCompile(`(?m)^    .*?\bnodgate (`+command.Path()+`\b.*?)(\)| [>|#].*)?$`).FindAllStringSubmatch(command.Detail, -1)
		if len(examples) == 0 {
			t.Errorf("help.txt has no example of %s", command.Path())
		}
		for _, example := range examples {
			var args []string
			for _, word := range shellWord.FindAllString(example[1], -1) {
				args = append(args, strings.Trim(word, `'"`))
			}
			if _, err := cli.Parser("").Parse(args); err != nil {
				t.Errorf("nodgate %s: %v", example[1], err)
			}
		}
	}
}

// commonFlags returns the flags that so many commands take that the page describes them once.
func commonFlags(commands []*kong.Node) (common []*kong.Value) {
	const many = 6
	uses := map[string]int{}
	for _, command := range commands {
		for _, flag := range command.Flags {
			if uses[flag.Name+flag.Help]++; uses[flag.Name+flag.Help] == many {
				common = append(common, flag.Value)
			}
		}
	}
	return common
}

func commandBlocks(command *kong.Node, common []*kong.Value) []string {
	synopsis, own := []string{command.FullPath()}, slices.Clone(command.Positional)
	for _, argument := range command.Positional {
		synopsis = append(synopsis, spell(argument))
	}
	var shared []string
	for _, flag := range command.Flags {
		if flag.Required {
			synopsis = append(synopsis, spell(flag.Value))
		}
		if slices.ContainsFunc(common, func(v *kong.Value) bool { return v.Name == flag.Name && v.Help == flag.Help }) {
			shared = append(shared, "["+spell(flag.Value)+"]")
		} else {
			own = append(own, flag.Value)
		}
	}
	if synopsis = append(synopsis, shared...); slices.ContainsFunc(own, func(v *kong.Value) bool { return v.Flag != nil && !v.Required }) {
		synopsis = append(synopsis, "[flags]")
	}
	blocks := []string{"### `" + command.Path() + "`", "`" + strings.Join(synopsis, " ") + "`", command.Help, markdown(command.Detail)}
	if len(own) > 0 {
		blocks = append(blocks, valueTable(own))
	}
	return blocks
}

// spell writes an argument or a flag as it is typed.
func spell(v *kong.Value) string {
	word := strings.ToUpper(v.Name)
	switch {
	case v.Flag != nil && v.IsBool():
		return "--" + v.Name
	case v.Flag != nil && v.Flag.PlaceHolder != "":
		return "--" + v.Name + " " + v.Flag.PlaceHolder
	case v.Flag != nil:
		return "--" + v.Name + " " + word
	case v.IsCumulative():
		word += "..."
	}
	if !v.Required {
		return "[" + word + "]"
	}
	return word
}

func valueTable(values []*kong.Value) string {
	rows := [][]string{{"Argument or flag", "Meaning"}}
	for _, v := range values {
		name := "`" + strings.Trim(spell(v), "[]") + "`"
		if v.Flag != nil && v.Flag.Short != 0 {
			name = "`-" + string(v.Flag.Short) + "`, " + name
		}
		rows = append(rows, []string{name, markdown(strings.ReplaceAll(cli.Describe(v), "*", `\*`))})
	}
	return table(rows)
}

var (
	shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	examples  = regexp.MustCompile(`(?m)(^    [^ -].*\n?)+`)
	pageName  = regexp.MustCompile(`\bdocs/([\w-]+\.md(#[\w-]+)?)`)
)

// markdown fences the help's indented examples, and links the pages that it names.
func markdown(help string) string {
	help = examples.ReplaceAllStringFunc(help+"\n", func(lines string) string {
		return "```sh" + strings.ReplaceAll("\n"+lines, "\n    ", "\n") + "```\n"
	})
	return strings.TrimSpace(pageName.ReplaceAllString(strings.ReplaceAll(help, "\n  - ", "\n- "), "[$1]($1)"))
}
