package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/cli/trial"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/inert"
)

type testCmd struct {
	File   string `arg:"" optional:"" help:"The cases; nodgate.test.yaml by default, or your personal gateway's where there is no other configuration."`
	Config string `short:"c" placeholder:"FILE" help:"The configuration, in place of the one that the cases name."`
	Strict bool   `help:"Also fail if no case reaches some rule."`
	format
}

func (c *testCmd) Run(con *console) error {
	path := c.cases()
	cases, err := config.LoadCases(path)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(cases.Config) {
		cases.Config = filepath.Join(filepath.Dir(path), cases.Config)
	}
	for name, value := range cases.Env {
		if err := os.Setenv(name, value); err != nil {
			return cases.Problem(err, "env", name)
		}
	}
	bench, err := loadBench(cmp.Or(c.Config, cases.Config))
	if err != nil {
		return err
	}
	score := bench.Run(cases)
	var lines strings.Builder
	for _, difference := range score.Differences {
		lines.WriteString(inert.Text(difference) + "\n")
	}
	for _, rule := range score.Unreached {
		lines.WriteString(inert.Text(rule) + ": no case reaches this rule\n")
	}
	err = c.answer(con, score, "%s%d passed, %d failed, %s not reached.", &lines, score.Passed, score.Failed, english.Plural(len(score.Unreached), "rule", ""))
	if err == nil && (score.Failed > 0 || c.Strict && len(score.Unreached) > 0) {
		return exitFailed
	}
	return err
}

// cases returns the file to run. The personal gateway's never stands in for that of another configuration, which would then pass untested.
func (c *testCmd) cases() string {
	here := func(file string) bool { _, err := os.Lstat(file); return err == nil }
	if c.File != "" || c.Config != "" || here(config.CasesFile) || here(personal.ConfigFile) {
		return cmp.Or(c.File, config.CasesFile)
	}
	if home, err := personal.Locate(""); err == nil && home.Exists() {
		return home.Path(config.CasesFile)
	}
	return config.CasesFile
}

// loadBench reads a personal gateway's file with the variables that it is served with.
func loadBench(path string) (*trial.Bench, error) {
	file := configFlag{Config: path}
	if _, err := os.Stat(path); err == nil {
		if err := file.likeServed(); err != nil {
			return nil, err
		}
	}
	return trial.Load(path)
}
