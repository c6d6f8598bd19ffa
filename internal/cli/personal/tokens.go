package personal

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// Subject is fixed, so that clients with different environments are one caller.
	Subject     = "me"
	approveRole = "Personal.Approve"
	// hiddenRole is held by no token.
	hiddenRole = "Personal.Hidden"

	personLifetime = 12 * time.Hour
	// keptLifetime is long, since only the passphrase can renew a token. None that is kept can decide.
	keptLifetime = 10 * 365 * 24 * time.Hour
)

// PersonToken mints the person's own token. Nothing stores it.
func (k *Key) PersonToken() (string, error) {
	return k.mint(intent.Principal{Kind: intent.Person, Client: identity.LocalApproverClient, Roles: []string{approveRole, intent.RoleAdmin, intent.RoleAudit}}, personLifetime)
}

func (k *Key) mint(p intent.Principal, lifetime time.Duration) (string, error) {
	p.Subject = Subject
	if account, err := user.Current(); err == nil {
		p.Name = account.Username
	}
	return k.Issuer().Mint(p, lifetime)
}

// projectRole is what the servers of one project ask for.
func projectRole(dir string) string {
	return fmt.Sprintf("Project.%x", sha256.Sum256([]byte(dir)))[:len("Project.")+12]
}

// keepTokens writes those that need no passphrase: the agents', one more for each project with servers of its own, and one that reads the audit log.
func (k *Key) keepTokens(projects ...string) (err error) {
	agent := func(roles ...string) string {
		token, failure := k.mint(intent.Principal{Kind: intent.Agent, Client: identity.LocalAgentClient, Roles: roles}, keptLifetime)
		err = errors.Join(err, failure)
		return token
	}
	tokens := k.home.projectTokens()
	for _, dir := range projects {
		tokens[dir] = ""
	}
	for dir := range tokens {
		var roles []string
		for outer := range tokens {
			if within(dir, outer) {
				roles = append(roles, projectRole(outer))
			}
		}
		tokens[dir] = agent(roles...)
	}
	byProject, failure := json.Marshal(tokens, json.Deterministic(true), jsontext.WithIndent("  "))
	plain, reader := agent(), agent(intent.RoleAudit)
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	return errors.Join(k.home.replace(projectsFile, byProject), k.home.replace(tokenFile, []byte(plain+"\n")), k.home.replace(readerFile, []byte(reader+"\n")))
}

func (h Home) projectTokens() map[string]string {
	tokens := map[string]string{}
	if text, err := os.ReadFile(h.Path(projectsFile)); err == nil {
		_ = json.Unmarshal(text, &tokens) // The next init writes it again.
	}
	return tokens
}

// within reports whether dir is outer, or lies below it.
func within(dir, outer string) bool {
	if resolved, err := filepath.EvalSymlinks(outer); err == nil {
		outer = resolved
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	rest, err := filepath.Rel(outer, dir)
	return err == nil && filepath.IsLocal(rest)
}

// IsProject reports whether an agent that works in dir has a project. One that was started in / or ~ has none.
func (h Home) IsProject(dir string) bool { return !within(string(h), dir) }

// ReaderToken returns one that lists calls, tools and the audit log, and decides nothing.
func (h Home) ReaderToken() (string, error) {
	token, err := os.ReadFile(h.Path(readerFile))
	return strings.TrimSpace(string(token)), err
}

// Agent returns the running gateway's address, and the token of agents in the working directory.
// If either is missing, [Home.Up] is due.
func (h Home) Agent() (url, token string, ok bool) {
	data, err := os.ReadFile(h.Path(tokenFile))
	url, token = h.running().URL, strings.TrimSpace(string(data))
	here, _ := os.Getwd() // Without one, it is in no project.
	nearest := ""
	for dir, own := range h.projectTokens() {
		if len(dir) > len(nearest) && within(here, dir) {
			nearest, token = dir, own
		}
	}
	return url, token, err == nil && url != "" && h.has(readerFile)
}
