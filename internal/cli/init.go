package cli

import (
	"cmp"
	"context"
	_ "embed" // For the starter configuration.
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/cli/trial"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
)

//go:embed starter.yaml
var starter string

type initCmd struct {
	Dir      string `arg:"" optional:"" help:"Where to write; the current directory by default, or with --personal your configuration directory."`
	Issuer   string `placeholder:"URL" and:"provider" help:"Your OpenID Connect provider, instead of a local issuer. MCP clients then sign in with only the gateway's URL."`
	ClientID string `placeholder:"ID" and:"provider" help:"The client that you registered there."`
	personalInit
}

func (c *initCmd) Run(ctx context.Context, con *console) error {
	if c.Personal && c.Issuer != "" {
		return errors.New("a personal gateway has no identity provider; leave out --issuer or --personal")
	} else if c.Personal {
		return c.run(ctx, con, c.Dir)
	}
	if c.From != "" || c.Install || c.AsUser != "" {
		return errors.New("--from, --install and --as-user are for a personal gateway; add --personal")
	}
	if _, err := endpoint.ParseSecureURL(c.Issuer); err != nil && c.Issuer != "" {
		return fmt.Errorf("--issuer %w", err)
	}
	c.Dir = cmp.Or(c.Dir, ".")
	in := func(name string) string { return filepath.Join(c.Dir, name) }
	file, key, public := in("nodgate.yaml"), in("issuer.key"), in("issuer.pub")
	for _, path := range []string{file, key, public, in(config.CasesFile)} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, and init overwrites nothing; name another directory, or move the file away", path)
		}
	}
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	if err := write(in(config.CasesFile), os.O_EXCL, trial.StarterCases); err != nil {
		return err
	}
	if c.Issuer != "" {
		return c.withProvider(con, file)
	}
	// This comes first, so that the key is never there to be committed.
	if err := ignore(in(".gitignore"), "/issuer.key", "/data/"); err != nil {
		return err
	}
	if _, err := identity.CreateLocal(key, public); err != nil {
		return err
	}
	if err := write(file, os.O_EXCL, starter); err != nil {
		return err
	}
	var configFlag, keyFlag string
	if filepath.Clean(c.Dir) != "." {
		configFlag, keyFlag = " -c "+shellWord(file), " --key "+shellWord(key)
	}
	con.say(`Wrote, in %[4]s:
  nodgate.yaml       the configuration, with two example tools
  nodgate.test.yaml  cases for it, which "nodgate test" runs
  issuer.key         mints tokens for anyone: keep it where no agent can read it
  issuer.pub         verifies those tokens
  .gitignore         keeps the key and the data out of Git

Point the backend and tools in nodgate.yaml at your API, then start the gateway:

  %[1]s serve%[2]s

In another terminal, ask as an agent and decide as a person:

  AGENT=$(%[1]s token requester --roles Orders.Read,Orders.Cancel%[3]s)
  APPROVER=$(%[1]s token approver --approver --roles Orders.Approve%[3]s)
  NODGATE_TOKEN=$AGENT %[1]s call cancel_order '{"order_id":"A-17"}' --wait 0s
  NODGATE_TOKEN=$APPROVER %[1]s approve`, self(), configFlag, keyFlag, strings.TrimSuffix(c.Dir, "/")+"/")
	return nil
}

// localIssuer matches the starter's issuers, and captures the provider that is commented out there.
var localIssuer = regexp.MustCompile(`(?s)  # The local issuer.*?(  # - issuer:.*?\n)\n`)

// withProvider writes the starter with the provider in place of the local issuer.
func (c *initCmd) withProvider(con *console, file string) error {
	found := localIssuer.FindStringSubmatch(starter)
	provider := strings.NewReplacer("  # ", "  ", "https://id.example.com", strconv.Quote(c.Issuer), "CLIENT_ID", strconv.Quote(c.ClientID)).Replace(found[1])
	if err := ignore(filepath.Join(c.Dir, ".gitignore"), "/data/"); err != nil {
		return err
	}
	if err := write(file, os.O_EXCL, strings.Replace(starter, found[0], provider+"\n", 1)); err != nil {
		return err
	}
	con.say(`Wrote %[2]s, with two example tools.

At your provider, give the client the redirect URI http://localhost:8080/inbox/callback
In the file, name your groups under grant_roles, and point the tools at your API. Then:
  NODGATE_CLIENT_SECRET=SECRET %[1]s serve -c %[3]s

Give an MCP client the URL http://%[4]s/mcp, and decide at http://localhost:8080/inbox`, self(), file, shellWord(file), defaultListen)
	return nil
}

// ignore adds to a .gitignore the patterns that it lacks.
func ignore(path string, patterns ...string) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return slices.Contains(strings.Fields(string(old)), pattern) })
	if len(patterns) == 0 {
		return nil
	}
	if len(old) > 0 && old[len(old)-1] != '\n' {
		patterns = slices.Insert(patterns, 0, "")
	}
	return write(path, os.O_APPEND, strings.Join(patterns, "\n")+"\n")
}

func write(path string, flag int, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
