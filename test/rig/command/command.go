// Package command runs nodgate's commands in a test's own process.
package command

import (
	"regexp"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/test/rig"
)

// Run runs nodgate in this process, and returns all that it prints.
func Run(t testing.TB, args ...string) (said string, code int) {
	var out rig.Buffer
	code = cli.Main(t.Context(), args, strings.NewReader(""), &out, &out)
	return out.String(), code
}

// Login runs nodgate login, has person open the page that it names, and returns what it prints.
func Login(t testing.TB, person func(page string), args ...string) string {
	t.Helper()
	var out rig.Buffer
	ended := make(chan int, 1)
	go func() {
		ended <- cli.Main(t.Context(), append([]string{"login"}, args...), strings.NewReader(""), &out, &out)
	}()
	page := regexp.MustCompile(`\n  (http\S+)\n`)
	rig.Eventually(t, "login names a page", func() bool { return page.MatchString(out.String()) || len(ended) > 0 })
	if found := page.FindStringSubmatch(out.String()); found != nil {
		person(found[1])
	}
	if code := <-ended; code != 0 {
		t.Fatalf("login ended with %d: %s", code, &out)
	}
	return out.String()
}
