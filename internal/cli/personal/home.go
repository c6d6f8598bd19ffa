// Package personal is a gateway for one person on their own machine: a
// directory that holds all of it, and a process that starts when it is needed.
package personal

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// The files of a Home.
const (
	ConfigFile = "nodgate.yaml"
	EnvFile    = "env.json"
	LogFile    = "gateway.log"
	keyFile    = "issuer.key"
	publicFile = "issuer.pub"
	tokenFile  = "agent.token"
	stateFile  = "gateway.json"
	// runningLock is held by the gateway for as long as it lives, and startingLock by whoever starts or stops it.
	runningLock  = "gateway.lock"
	startingLock = "start.lock"
)

const (
	// subject is fixed, so that clients with different environments are one caller.
	subject     = "me"
	approveRole = "Personal.Approve"

	tokenLifetime = 12 * time.Hour
	renewAfter    = tokenLifetime / 2
)

// A Home is the absolute path of a personal gateway's directory.
type Home string

// Locate returns dir as a Home, or without one $NODGATE_HOME, or the user's usual place for configuration.
func Locate(dir string) (Home, error) {
	if dir = cmp.Or(dir, os.Getenv("NODGATE_HOME")); dir == "" {
		base, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("%w; set NODGATE_HOME to a directory for nodgate", err)
		}
		dir = filepath.Join(base, "nodgate")
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Path returns that of one of the home's files.
func (h Home) Path(file string) string { return filepath.Join(string(h), file) }

// Exists reports whether init has made a personal gateway here.
func (h Home) Exists() bool {
	_, err := os.Stat(h.Path(EnvFile))
	return err == nil
}

func (h Home) missing() error {
	return fmt.Errorf("there is no personal gateway in %s; make one with nodgate init --personal --from FILE", h)
}

// ApproverToken mints the person's own token. Nothing stores it.
func (h Home) ApproverToken() (string, error) {
	return h.mint(intent.Principal{Kind: intent.Person, Client: identity.LocalApproverClient, Roles: []string{approveRole, intent.RoleAdmin, intent.RoleAudit}})
}

func (h Home) mint(p intent.Principal) (string, error) {
	issuer, err := identity.OpenLocal(h.Path(keyFile))
	if err != nil {
		return "", err
	}
	p.Subject = subject
	if account, err := user.Current(); err == nil {
		p.Name = account.Username
	}
	return issuer.Mint(p, tokenLifetime)
}

func (h Home) renewAgentToken() error {
	token, err := h.mint(intent.Principal{Kind: intent.Agent, Client: identity.LocalAgentClient})
	if err != nil {
		return err
	}
	return h.replace(tokenFile, []byte(token+"\n"))
}

// Agent returns the running gateway's address and the agents' token, without
// touching the issuer's key. If either is missing or old, [Home.Up] is due.
func (h Home) Agent() (url, token string, ok bool) {
	info, err := os.Stat(h.Path(tokenFile))
	if err != nil || time.Since(info.ModTime()).Abs() > renewAfter {
		return "", "", false
	}
	data, err := os.ReadFile(h.Path(tokenFile))
	url = h.running().URL
	return url, strings.TrimSpace(string(data)), err == nil && url != ""
}

// replace writes a private file that no reader sees half of.
func (h Home) replace(file string, data []byte) error {
	if err := os.WriteFile(h.Path(file+".new"), data, 0o600); err != nil {
		return err
	}
	return os.Rename(h.Path(file+".new"), h.Path(file))
}
