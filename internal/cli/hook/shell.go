package hook

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Past any of these a script is not understood, and so waits.
const (
	maxScriptBytes = 256 << 10
	maxCommands    = 200
	maxWords       = 500
	maxDirectories = 8
	maxListings    = 200
	maxShellDepth  = 3
)

// A command is one thing that a script does. Besides programs, that is each redirection, substitution,
// variable and control structure, so that a rule about all the commands cannot overlook one.
type command struct {
	Name     string   `json:"name"`
	Args     []string `json:"args"`
	ReadOnly bool     `json:"read_only"`
}

// unknown is the name of a command that stands for what is not understood.
const unknown = "?"

var (
	// Shells and the parser may disagree on a comment that ends in a backslash, and on zsh's own expansions.
	ambiguous     = regexp.MustCompile(`#.*\\\n|\$[~=^+][\w{(]|\*\*\*/`)
	plainVariable = regexp.MustCompile(`^\$(\w+|\{\w+\})$`)
	plainBrackets = regexp.MustCompile(`\\.|\[([\w.]+|\d-\d)\]`)
	plainEscapes  = strings.NewReplacer(`\n`, "", `\r`, "", `\t`, "")
	// forPeople is the commands of nodgate that decide, hand out authority or take the gate away.
	forPeople = []string{"approve", "deny", "allow", "grant", "resolve", "resume", "watch", "inbox", "token", "keys", "restore", "init", "uninstall"}
)

// A script collects what a command line would do.
type script struct {
	*footprint
	// dirs is every directory that the shell may be in by now: a cd can fail, be skipped or end with its subshell.
	dirs     []string
	commands []command
	listings int
}

func (s *script) add(name string, readOnly bool, args ...string) {
	s.commands = append(s.commands, command{Name: name, Args: args, ReadOnly: readOnly})
}

// parse adds the commands of a source, which is depth shells deep.
func (s *script) parse(source string, depth int) {
	if len(source) > maxScriptBytes || depth > maxShellDepth {
		s.add(unknown, false, "too long or too deep")
		return
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source), "")
	if err != nil {
		s.add(unknown, false, clip(err.Error()))
		return
	}
	if ambiguous.MatchString(source) || strings.ContainsFunc(source, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		s.add(unknown, false, "shells differ on this")
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if len(s.commands) < maxCommands && node != nil {
			s.visit(source, node, depth)
		}
		return len(s.commands) < maxCommands
	})
	if len(s.commands) >= maxCommands {
		s.add(unknown, false, "too many commands")
	}
}

func (s *script) visit(source string, node syntax.Node, depth int) {
	switch n := node.(type) {
	case *syntax.CallExpr:
		s.call(source, n.Args, depth)
	case *syntax.Redirect:
		s.redirect(source, n)
	case *syntax.Stmt:
		if n.Background {
			s.add("&", false)
		}
	case *syntax.Assign:
		s.add("=", false, clip(text(source, n)))
		if n.Value != nil {
			s.touchAll(source, n.Value, reads)
		}
	case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ParamExp, *syntax.ArithmExp:
		s.add("$", false, clip(text(source, n)))
	case *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
	case syntax.Command, syntax.WordPart:
		s.add(unknown, false, clip(text(source, n)))
	}
}

func (s *script) call(source string, words []*syntax.Word, depth int) {
	if len(words) == 0 {
		return
	}
	var argv, entered []string
	readOnly := true
	for _, dir := range s.dirs {
		var exact bool
		if argv, exact = s.expand(source, dir, words); !exact {
			readOnly = false
		}
		readOnly = s.run(dir, argv[0], argv[1:]) && readOnly
		if argv[0] == "cd" {
			entered = append(entered, s.enter(dir, argv[1:])...)
		}
	}
	s.add(argv[0], readOnly, argv[1:]...)
	if s.dirs = append(s.dirs, entered...); len(s.dirs) > maxDirectories {
		s.dirs = s.dirs[:maxDirectories]
		s.add(unknown, false, "too many changes of directory")
	}
	if inner, ok := innerScript(argv); ok {
		s.parse(inner, depth+1)
	}
}

// run notes what a program touches from dir, and reports whether it only reads.
func (s *script) run(dir, name string, args []string) (readOnly bool) {
	r, known := readers[name]
	start := dir
	if name == "git" {
		dir, args = gitOptions(dir, args)
		start, known = s.repository(dir)
	}
	how := r.use
	if readOnly = known && r.accepts(dir, args); !readOnly {
		how = changes
		argv := append([]string{name}, args...)
		for i, arg := range args {
			if strings.TrimSuffix(filepath.Base(argv[i]), ".exe") == "nodgate" && slices.Contains(forPeople, arg) {
				s.reach = protected
			}
		}
	}
	switch {
	case readOnly && r.textOnly:
		return true
	case readOnly:
		s.weigh(start, ".", how)
	default:
		s.weigh(dir, ".", reads)
	}
	for _, arg := range args {
		for _, operand := range operands(arg) {
			s.mention(dir, operand, how)
		}
	}
	return readOnly
}

// operands returns the parts of an argument that could name a file, as in --file=NAME and -nfNAME.
func operands(arg string) []string {
	found := []string{arg}
	if _, value, ok := strings.Cut(arg, "="); ok {
		found = append(found, value)
	}
	if strings.HasPrefix(arg, "-") && len(arg) <= maxPathBytes {
		for i := 1; i < len(arg) && (unicode.IsLetter(rune(arg[i])) || unicode.IsDigit(rune(arg[i]))); i++ {
			found = append(found, arg[i+1:])
		}
	}
	return found
}

// enter returns where a cd from dir can lead.
func (s *script) enter(dir string, args []string) []string {
	if len(args) == 0 {
		return []string{s.user}
	}
	// zsh reads "+1" as a place in its stack, and two words as a replacement.
	if len(args) > 1 || strings.IndexAny(args[0], "-+") == 0 || os.Getenv("CDPATH") != "" && !filepath.IsAbs(args[0]) || len(args[0]) > maxPathBytes {
		s.add(unknown, false, "where cd leads")
		return nil
	}
	path := from(dir, args[0])
	return slices.DeleteFunc(slices.Compact([]string{filepath.Clean(path), last(resolve(path))}), func(to string) bool { return slices.Contains(s.dirs, to) })
}

// innerScript returns what eval or sh -c would run.
func innerScript(argv []string) (string, bool) {
	if argv[0] == "eval" {
		return strings.Join(argv[1:], " "), true
	}
	for i := 2; i < len(argv); i++ {
		if slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(argv[i-2])) && (argv[i-1] == "-c" || argv[i-1] == "-lc") {
			return argv[i], true
		}
	}
	return "", false
}

func (s *script) redirect(source string, r *syntax.Redirect) {
	name, target := r.Op.String(), text(source, r.Word)
	if r.N != nil {
		name = r.N.Value + name
	}
	// With {name} before it, a redirection sets a variable.
	plain := name[0] != '{'
	switch {
	case r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc || r.Op == syntax.WordHdoc:
		s.add(name, false, clip(target))
	case r.Op == syntax.DplOut && (target == "1" || target == "2"), target == "/dev/null":
		s.add(name, plain, target)
	case r.Op == syntax.RdrIn:
		exact := s.touchAll(source, r.Word, reads)
		s.add(name, plain && exact, clip(target))
	default:
		s.touchAll(source, r.Word, changes)
		s.add(name, false, clip(target))
	}
}

// touchAll notes the files that a word can name, and reports whether that is certain.
func (s *script) touchAll(source string, word *syntax.Word, how use) bool {
	certain := true
	for _, dir := range s.dirs {
		names, exact := s.expand(source, dir, []*syntax.Word{word})
		for _, name := range names {
			s.mention(dir, name, how)
		}
		certain = certain && exact
	}
	return certain
}

// expand returns at least one of the fields that a shell in dir would make of words. A word that
// depends on more than quotes, braces, ~ and globs stays as it is written, and then they are not exact.
func (s *script) expand(source, dir string, words []*syntax.Word) (fields []string, exact bool) {
	variables := []string{"PWD=" + dir, "HOME=" + s.user}
	for _, name := range []string{"NODGATE_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"} {
		variables = append(variables, name+"="+os.Getenv(name))
	}
	config := &expand.Config{Env: expand.ListEnviron(variables...), ReadDir2: s.list}
	exact = true
	for _, word := range words {
		literal, guessable := dependence(source, word)
		var expanded []string
		// ** goes deep in some shells, and through links in the others.
		for _, config.GlobStar = range slices.Compact([]bool{false, strings.Contains(text(source, word), "**")}) {
			if !guessable {
				break
			}
			more, err := fieldsOf(config, word, maxWords-len(fields))
			if err != nil || s.listings > maxListings {
				s.add(unknown, false, "too many words")
				return append(fields, clip(text(source, word))), false
			}
			expanded = append(expanded, slices.DeleteFunc(more, func(field string) bool { return slices.Contains(expanded, field) })...)
		}
		if !literal {
			// The variable makes the script wait in any case. The guess is for refusing $HOME/.config/nodgate.
			for _, guess := range expanded {
				if _, r := s.judge(dir, guess, reads); r == protected {
					s.reach = r
				}
			}
			expanded, exact = []string{clip(text(source, word))}, false
		}
		if fields = append(fields, expanded...); len(fields) > maxWords {
			s.add(unknown, false, "too many words")
			return fields, false
		}
	}
	if len(fields) == 0 {
		return []string{unknown}, false
	}
	return fields, exact
}

var errTooMany = errors.New("too many")

func fieldsOf(config *expand.Config, word *syntax.Word, limit int) (fields []string, err error) {
	for field, err := range expand.FieldsSeq(config, word) {
		if err != nil {
			return nil, err
		} else if fields = append(fields, strings.ToValidUTF8(field, "\ufffd")); len(fields) > limit || last(fields) != field {
			return nil, errTooMany
		}
	}
	return fields, nil
}

func (s *script) list(dir string) ([]fs.DirEntry, error) {
	if s.listings++; s.listings > maxListings {
		return nil, errTooMany
	}
	return os.ReadDir(dir)
}

// dependence reports whether a word's text alone says what it becomes, and whether its text and plain variables do.
func dependence(source string, word *syntax.Word) (literal, guessable bool) {
	written := text(source, word)
	// ~+ and ~name are other directories.
	literal = !strings.HasPrefix(written, "~") || written == "~" || strings.HasPrefix(written, "~/")
	guessable = true
	quoted := map[syntax.Node]bool{}
	syntax.Walk(word, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.Word:
			return true
		case *syntax.DblQuoted:
			for _, part := range n.Parts {
				quoted[part] = true
			}
			return true
		case *syntax.SglQuoted:
			// Shells differ on the other escapes of $'...'.
			literal = literal && (!n.Dollar || !strings.Contains(plainEscapes.Replace(n.Value), `\`))
		case *syntax.Lit:
			literal = literal && (quoted[n] || isPlain(n.Value, written))
		case *syntax.ParamExp:
			literal, guessable = false, guessable && plainVariable.MatchString(text(source, n))
		default:
			literal, guessable = false, false
		}
		return false
	})
	return literal, guessable
}

// isPlain is for an unquoted part of a word. A ~ counts after braces and in what looks like an
// assignment, and shells and locales differ on all but the plainest brackets.
func isPlain(part, word string) bool {
	tilde := strings.Contains(part, "{") && strings.Contains(word[1:], "~") || strings.Contains(part, "=~") || strings.Contains(part, ":~")
	brackets := word != "[" && strings.Contains(plainBrackets.ReplaceAllString(part, ""), "[")
	return !tilde && !brackets
}

func text(source string, node syntax.Node) string {
	end := min(int(node.End().Offset()), len(source))
	return source[min(int(node.Pos().Offset()), end):end]
}

// clip shortens what only labels a part of the command line, which approvers see whole.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 200)], "") }
