package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/cli/openapi"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

type importCmd struct {
	OpenAPI importOpenAPICmd `cmd:"" name:"openapi" help:"Write tools from a description in Swagger 2, OpenAPI 3.0 or 3.1."`
}

type importOpenAPICmd struct {
	File   string   `arg:"" help:"The description, in JSON or YAML."`
	Only   []string `placeholder:"PATTERN" help:"Take these operations: by ID, tool name, path or request, as in 'GET /repos/*'. All by default."`
	Tag    []string `placeholder:"TAG" help:"Take the operations with these tags too."`
	Except []string `placeholder:"PATTERN" help:"Leave these operations out."`
	List   bool     `help:"List the operations, and write nothing."`
	Name   string   `help:"The backend's name, which also begins its roles and variables; the title's first word by default."`
	URL    string   `help:"The whole base_url. By default it is the description's first server, or a variable if that has no host or is plain http beyond loopback."`
	Prefix string   `help:"Put this before each tool's name."`
	Out    string   `short:"o" placeholder:"FILE" help:"Where to write; NAME.yaml by default, or - for standard output."`
	Force  bool     `help:"Replace the file even if it has been edited."`
}

func (c *importOpenAPICmd) Run(con *console) error {
	description, err := openapi.Read(c.File)
	if err != nil {
		return err
	}
	operations, err := description.Pick(openapi.Selection{Only: c.Only, Tags: c.Tag, Except: c.Except})
	if err != nil {
		return err
	}
	if c.List {
		rows := [][]string{{"TOOL", "TAGS", "REQUEST"}}
		for _, o := range operations {
			rows = append(rows, []string{c.Prefix + o.Name, strings.Join(o.Tags, ","), o.Request()})
		}
		return con.print(view.Columns("", rows))
	}
	result, err := description.Convert(operations, openapi.Options{Name: c.Name, URL: c.URL, Prefix: c.Prefix})
	if err != nil {
		return err
	}
	for _, remark := range result.LeftOut {
		con.note("Left out %s: %s", inert.Text(remark.Request()), inert.Text(remark.Why))
	}
	for _, remark := range result.Partial {
		con.note("In %s, %s", c.Prefix+remark.Name, inert.Text(remark.Why))
	}
	if result.Tools == 0 {
		return errors.New("there is no operation to make a tool of, so nothing was written")
	}
	if c.Out == "-" {
		return con.print(result.Text)
	}
	path := cmp.Or(c.Out, result.Name+".yaml")
	// A description is often named after its API too.
	if sameFile(path, c.File) {
		if c.Out != "" {
			return errors.New("--out names the description itself; choose another file")
		}
		path = result.Name + "-tools.yaml"
	}
	if err := result.Save(path, c.Force); err != nil {
		return err
	}
	sayImported(con, result, path)
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func sayImported(con *console, result *openapi.Result, path string) {
	con.say("Wrote %s: %s (%d gated) for %s.", path, english.Plural(result.Tools, "tool", ""), result.Gated, inert.Text(result.URL))
	con.say("Reading takes the role %s.Read, asking for a write %[1]s.Write, and approving one %[1]s.Approve.", result.Role)
	con.say("\nRead it, and add it to nodgate.yaml:\n\n  include: [%s]\n", filepath.ToSlash(path))
	if len(result.Variables) > 0 {
		con.say("Set %s before you run %s serve.", english.WordSeries(result.Variables, "and"), self())
	}
	for _, advice := range result.Advice {
		con.say("%s", inert.Text(advice))
	}
}
