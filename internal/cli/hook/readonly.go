package hook

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A reader is a program that only reads, unless it is told otherwise.
type reader struct {
	use use
	// textOnly is set if no argument is a file.
	textOnly bool
	// short and long are the options with which it writes, runs a program, follows links or takes its files from a file.
	short, long string
	// only, if set, has to accept the arguments too.
	only func(dir string, args []string) bool
}

var readers = map[string]reader{
	"basename": {textOnly: true}, "dirname": {textOnly: true}, "echo": {textOnly: true}, "false": {textOnly: true}, "id": {textOnly: true},
	"pwd": {textOnly: true}, "sleep": {textOnly: true}, "tr": {textOnly: true}, "true": {textOnly: true}, "uname": {textOnly: true},
	"which": {textOnly: true}, "whoami": {textOnly: true},

	"cat": {}, "cd": {}, "cmp": {}, "comm": {}, "cut": {}, "df": {}, "head": {}, "ls": {}, "nl": {}, "readlink": {}, "realpath": {}, "stat": {}, "tail": {},

	"date": {textOnly: true, only: each(`-u|\+.*`)},
	"diff": {short: "l", long: "paginate from-file to-file", only: noDirectories},
	"du":   {long: "files0-from"},
	"file": {short: "CfmzZ", long: "compile files-from magic-file uncompress"},
	"find": {only: each(`[^-].*|-\d+\w?|-(i?(name|path|regex|wholename)|type|m(in|ax)depth|[acm](time|min)|newer|size|empty|perm|user|group|not|a|and|o|or|prune|print[0f]?|ls|quit)`)},
	// Some agents put ugrep in grep's place.
	"grep": {use: searches, short: "RQS", long: "dereference-recursive dereference-files filter pager view query config save-config from"},
	"jq":   {short: "fL", long: "from-file library-path run-tests", only: none(`\b(import|include|env|ENV|modulemeta)\b`)},
	"rg":   {use: searches, short: "Lz", long: "pre hostname-bin follow search-zip"},
	"sed":  {only: sedPrints},
	"sort": {short: "oT", long: "output temporary-directory compress-program files0-from"},
	"test": {only: testsAFile},
	"[":    {only: testsAFile},
	"tree": {short: "oR"},
	// A second operand is a file to write.
	"uniq": {only: each(`-[cdiu]+`)},
	"wc":   {long: "files0-from"},

	"git": {use: searches, short: "O", long: "output ext-diff textconv filters open-files-in-pager show-signature help", only: gitReads},
}

func (r reader) accepts(dir string, args []string) bool {
	for _, arg := range args {
		if option, long := strings.CutPrefix(arg, "--"); long {
			// Most programs take the start of an option for the whole.
			option, _, _ = strings.Cut(option, "=")
			if arg != "--" && r.long != "" && (strings.Contains(" "+r.long, " "+option) || strings.HasPrefix(option, "-")) {
				return false
			}
		} else if strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, r.short) {
			return false
		}
	}
	return r.only == nil || r.only(dir, args)
}

// The patterns are compiled when they are needed, since every command of nodgate would pay for them at its start.

func each(pattern string) func(string, []string) bool {
	return func(_ string, args []string) bool {
		allowed := regexp.MustCompile(`^(?:` + pattern + `)$`)
		return !slices.ContainsFunc(args, func(arg string) bool { return !allowed.MatchString(arg) })
	}
}

func none(pattern string) func(string, []string) bool {
	return func(_ string, args []string) bool {
		return !slices.ContainsFunc(args, regexp.MustCompile(pattern).MatchString)
	}
}

// noDirectories is for diff, which follows the links in one.
func noDirectories(dir string, args []string) bool {
	return !slices.ContainsFunc(args, func(arg string) bool {
		info, err := os.Stat(from(dir, arg))
		return err == nil && info.IsDir()
	})
}

// testsAFile leaves out the tests in which a shell evaluates its operand.
func testsAFile(dir string, args []string) bool {
	return len(args) >= 2 && each(`-[defLrswx]`)(dir, args[:1]) && each(`\]`)(dir, args[2:])
}

// sedPrints accepts one script that prints, deletes and substitutes. Others can read, write and run.
func sedPrints(dir string, args []string) bool {
	const (
		text    = `(?:[^/\\\[\n]|\\[^c\n]|\[[^/\\\[\]^\n]+\]|\[\^[^/\\\[\]\n]+\])*`
		address = `(?:\d+|\$|/` + text + `/)`
		command = `(?:` + address + `(?:,\+?` + address + `)?)?(?:[pdq=]|s/` + text + `/` + text + `/[gIp\d]*)`
	)
	for len(args) > 0 && slices.Contains([]string{"-n", "-E", "-r"}, args[0]) {
		args = args[1:]
	}
	// A script that is also a file may have come from a glob, whose order depends on the locale.
	return len(args) > 0 && !exists(from(dir, args[0])) && each(command+`(?:; ?`+command+`)*`)(dir, args[:1]) && each(`[^-].*`)(dir, args[1:])
}

// gitOptions takes off the harmless options before git's command, and returns the directory that git then works in.
func gitOptions(dir string, args []string) (string, []string) {
	for {
		switch {
		case len(args) > 0 && slices.Contains([]string{"--no-pager", "-P", "--no-optional-locks"}, args[0]):
			args = args[1:]
		case len(args) > 1 && args[0] == "-C" && len(dir)+len(args[1]) < maxPathBytes:
			dir, args = last(resolve(from(dir, args[1]))), args[2:]
		default:
			return dir, args
		}
	}
}

func gitReads(dir string, args []string) bool {
	if len(args) == 0 {
		return false
	}
	switch args[0] {
	case "status", "diff", "log", "show", "blame", "grep", "shortlog", "describe", "ls-files", "ls-tree", "cat-file", "rev-parse", "rev-list", "merge-base", "show-ref":
		return true
	case "branch", "tag", "remote":
		return each(`-(a|r|v|vv|l)|--(all|remotes|list|verbose|show-current)`)(dir, args[1:])
	case "stash", "worktree":
		return slices.Equal(args[1:], []string{"list"})
	}
	return false
}

// repository returns the top of the work tree around dir, and whether that is one of the project's. Git runs the programs
// that a repository's config names. It takes any directory with a HEAD for one, which an agent could write without asking.
func (p *places) repository(dir string) (top string, trusted bool) {
	dir = last(resolve(dir))
	for top = dir; !exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if exists(filepath.Join(top, "HEAD")) {
			return dir, false
		} else if top == filepath.Dir(top) {
			return dir, true
		}
	}
	_, around := below(top, p.project)
	_, inside := below(p.project, top)
	return top, around || inside
}
