package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

type tokenCmd struct {
	Subject  string        `arg:"" help:"Who the token stands for. An agent's subject is the person that it acts for."`
	Roles    []string      `placeholder:"ROLE" help:"The roles that it holds."`
	Approver bool          `xor:"kind" help:"Mint a person's token, which can decide, instead of an agent's."`
	App      bool          `xor:"kind" help:"Mint the token of software that acts for nobody."`
	Name     string        `help:"The name that approvers see."`
	Tenant   string        `help:"The tenant, which counts only if the issuer lists it under tenants."`
	For      time.Duration `default:"1h" placeholder:"DURATION" help:"How long it is valid."`
	issuerFlag
}

type issuerFlag struct {
	Key string `default:"issuer.key" placeholder:"FILE" help:"The local issuer's private key. If there is none here, your personal gateway's."`
}

func (f issuerFlag) ProvideIssuer() (*identity.Local, error) {
	if home, ok := f.personalHome(); ok {
		key, err := unlock(home)
		if err != nil {
			return nil, err
		}
		return key.Issuer(), nil
	}
	issuer, err := identity.OpenLocal(f.Key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no issuer key at %s; name it with --key, or make one with nodgate init", f.Key)
	}
	return issuer, err
}

// personalHome returns the personal gateway whose key is meant, if one's is.
func (f issuerFlag) personalHome() (personal.Home, bool) {
	_, err := os.Stat(f.Key)
	dir := filepath.Dir(f.Key)
	if err != nil && f.Key == "issuer.key" && !personal.Home(".").Exists() {
		dir = ""
	}
	home, err := personal.Locate(dir)
	return home, err == nil && home.Exists() && strings.HasPrefix(filepath.Base(f.Key), "issuer.key")
}

func (c *tokenCmd) Run(con *console, issuer *identity.Local) error {
	p := intent.Principal{Subject: strings.TrimSpace(c.Subject), Name: c.Name, Tenant: c.Tenant, Kind: intent.Agent, Client: identity.LocalAgentClient}
	for _, role := range c.Roles {
		if role = strings.TrimSpace(role); role != "" {
			p.Roles = append(p.Roles, role)
		}
	}
	switch {
	case c.Approver:
		p.Kind, p.Client = intent.Person, identity.LocalApproverClient
	case c.App:
		p.Kind = intent.App
	}
	token, err := issuer.Mint(p, c.For)
	if err != nil {
		return err
	}
	con.say("%s", token)
	return nil
}
