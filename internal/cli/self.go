package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
)

// Version is set by release builds, with -ldflags -X. Others take the module's.
var Version string

func version() string {
	if info, ok := debug.ReadBuildInfo(); Version == "" && ok {
		return strings.Trim(info.Main.Version, "()")
	}
	return Version
}

type versionCmd struct{}

func (versionCmd) Run(con *console) error {
	con.say("nodgate %s", version())
	return nil
}

// builtByGoRun matches the places that "go run" starts a program from: its work directory, and the build cache.
var builtByGoRun = regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`)

// self is what to type, in this directory, to run this program again.
func self() string {
	if !builtByGoRun.MatchString(filepath.ToSlash(os.Args[0])) {
		return shellWord(os.Args[0])
	}
	if _, err := os.Stat("cmd/nodgate"); err == nil {
		return "go run ./cmd/nodgate"
	}
	return "go run github.com/nodgate/nodgate/cmd/nodgate"
}

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// shellWord quotes text for a POSIX shell, if it needs it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
