package hook

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A field that bash makes and the hook does not see could be any option or file.
func TestTheHookSeesEveryFieldThatBashMakes(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "-o", ".h", "A", "a b", "[a]", "d/a", "d/.h", "d/d/a"} {
		path := filepath.Join(dir, "work", name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	dir = filepath.Join(dir, "work")
	if os.Symlink("d", filepath.Join(dir, "l")) != nil {
		t.Skip("it needs links")
	}
	pieces := strings.Fields(`a d l o h A 1 3 - . .. / / * * ** ? [ ] [a-d] [!a] [[:alpha:]] [[=a=]] [[.a.]] ! ^ { } , {,} {a,-} {1..3} ~ = : ' " '' "*" '-' \ \* \- $ $' $" \x2d \t #`)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // It has to repeat.
	var words []string
	var seen [][]string
	var source strings.Builder
	for range *wordCount {
		var word string
		for range 1 + random.IntN(5) {
			word += pieces[random.IntN(len(pieces))]
		}
		// The others would list what lies around the test's directory, and changes.
		if strings.HasPrefix(word, "/") || strings.Contains(word, "../") {
			continue
		}
		s := script{footprint: &footprint{places: &places{user: dir}}, dirs: []string{dir}}
		if s.parse("echo "+word+" end", 0); len(s.commands) == 1 && s.commands[0].ReadOnly && slices.Contains(s.commands[0].Args, "end") {
			words, seen = append(words, word), append(seen, s.commands[0].Args)
			source.WriteString(`printf '%s\0' ` + word + " end; echo\n")
		}
	}
	bash := exec.CommandContext(t.Context(), "bash")
	bash.Dir, bash.Env, bash.Stdin = dir, []string{"HOME=" + dir}, strings.NewReader(source.String())
	out, err := bash.Output()
	made := strings.Split(string(out), "\x00\n")
	if err != nil || len(made) != len(words)+1 || len(words) < *wordCount/4 {
		t.Fatalf("bash answered for %d of %d words: %v", len(made)-1, len(words), err)
	}
	for i, word := range words {
		for field := range strings.SplitSeq(made[i], "\x00") {
			// A pattern that matches nothing stays, and names no file.
			isPattern := strings.ContainsAny(field, "*?[") && !exists(from(dir, field)) && !strings.HasPrefix(field, "-")
			if !isPattern && !slices.ContainsFunc(seen[i], func(s string) bool { return filepath.Clean(s) == filepath.Clean(field) }) {
				t.Errorf("of %s bash makes %q, and the hook only %q", word, field, seen[i])
				break
			}
		}
	}
}

var wordCount = flag.Int("words", 2000, "how many random words to compare with bash")
