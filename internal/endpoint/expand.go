package endpoint

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// reference matches $${, ${NAME}, ${file:PATH}, or a ${ that starts none of them.
var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\}|file:[^${}]+\})?`)

// Expand replaces each ${NAME} in one pass: what a variable holds is never expanded.
func Expand(template string, lookup func(name string) (string, error)) (string, error) {
	const mostReported = 10
	var problems []string
	report := func(problem string) {
		if len(problems) < mostReported && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	text := reference.ReplaceAllStringFunc(template, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			report("${ does not start a variable; write ${NAME}, or $${ for a literal ${")
			return ""
		}
		value, err := lookup(strings.Trim(match, "${}"))
		if err != nil {
			report(err.Error())
		}
		return value
	})
	if problems != nil {
		return "", errors.New(strings.Join(problems, ". Also, "))
	}
	return text, nil
}

// Variable is the lookup for what is no secret.
func Variable(name string) (string, error) {
	if strings.HasPrefix(name, "file:") {
		return "", errors.New("only a secret can come from a file; write the value here, or use a variable")
	}
	value, ok := os.LookupEnv(name)
	if !ok {
		return "", fmt.Errorf("variable %s is not set; set it in nodgate's environment", name)
	}
	return value, nil
}
