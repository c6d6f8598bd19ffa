// Package docs_test checks the repository's Markdown. It is in the root module, since go test notices no change to files outside a test's own.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksInMarkdownResolve(t *testing.T) {
	root := os.DirFS("..")
	pages := readPages(t, root)
	if pages["README.md"] == "" {
		t.Fatal("found no README")
	}
	anchors := anchorsOf(pages)
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			if strings.Contains(match[1], ":") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, match[1])
			} else if anchor != "" && !anchors[target+"#"+anchor] {
				t.Errorf("%s links to %s, which is not a heading there", name, match[1])
			}
		}
	}
}

// readPages returns each Markdown file without its blocks of code.
func readPages(t *testing.T, root fs.FS) map[string]string {
	pages := map[string]string{}
	if err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		text, err := fs.ReadFile(root, name)
		pages[name] = fenced.ReplaceAllString(string(text), "")
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return pages
}

// anchorsOf returns every heading as PAGE#ANCHOR, spelt as on GitHub.
func anchorsOf(pages map[string]string) map[string]bool {
	anchors := map[string]bool{}
	for name, text := range pages {
		for _, match := range heading.FindAllStringSubmatch(text, -1) {
			words := notInAnchor.ReplaceAllString(strings.ToLower(link.ReplaceAllString(match[1], "")), "")
			first := name + "#" + strings.ReplaceAll(words, " ", "-")
			anchor := first
			for repeat := 1; anchors[anchor]; repeat++ {
				anchor = fmt.Sprintf("%s-%d", first, repeat)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}
