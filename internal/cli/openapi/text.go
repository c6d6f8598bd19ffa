package openapi

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	wordStart  = regexp.MustCompile(`([a-z\d])([A-Z])|([A-Z])([A-Z][a-z]{2})`)
	nonWord    = regexp.MustCompile(`[^a-z\d]+`)
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// plainName is what every MCP client takes as an argument's name.
	plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)
	markup    = regexp.MustCompile(`</?(?:p|a|b|i|em|strong|code|br|ul|li)\b[^>]*>|\[([^\]]*)\]\([^)]*\)`)
)

// snake turns repoListPullRequests and pulls/list-files into lower-case words joined by _.
func snake(name string) string {
	return strings.Trim(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}")), "_"), "_")
}

// spellable reports whether CEL can write args.NAME.
func spellable(name string) bool {
	return identifier.MatchString(name) && !slices.Contains([]string{"in", "true", "false", "null"}, name)
}

// line drops what could end a comment, or hide from the person who reads the file.
func line(text string) string {
	return strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || unicode.IsSpace(r) {
			return r
		}
		return -1
	}, text)), " ")
}

// brief returns the sentences of the first paragraph that fit, without markup.
func brief(text string, most int) string {
	text, _, _ = strings.Cut(strings.TrimSpace(strings.ReplaceAll(text, "\r", "")), "\n\n")
	if strings.ContainsAny(text, "<[") {
		text = markup.ReplaceAllString(text, "$1")
	}
	if text = line(html.UnescapeString(text)); len(text) <= most {
		return text
	}
	if end := strings.LastIndex(text[:most], ". "); end > 0 {
		return text[:end+1]
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// unexpanded keeps a value from being read as a variable or a file, under a key where those are expanded.
func unexpanded(text string) string { return strings.ReplaceAll(text, "${", "$${") }
