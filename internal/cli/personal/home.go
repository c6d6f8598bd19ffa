// Package personal is a gateway for one person on their own machine: a
// directory that holds all of it, and a process that starts when it is needed.
package personal

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodgate/nodgate/internal/cli/personal/clients"
)

// The gateway's files, which move if it is given to another user.
const (
	ConfigFile = "nodgate.yaml"
	EnvFile    = "env.json"
	LogFile    = "gateway.log"
	publicFile = "issuer.pub"
	stateFile  = "gateway.json"
	portFile   = "gateway.port"
	// runningLock is held by the gateway for as long as it lives, and startingLock by whoever starts or stops it.
	runningLock  = "gateway.lock"
	startingLock = "start.lock"
)

// The person's files.
const (
	lockedKeyFile = "issuer.key.age"
	// openKeyFile is the key of a gateway that has no passphrase yet.
	openKeyFile  = "issuer.key"
	tokenFile    = "agent.token"
	readerFile   = "reader.token"
	projectsFile = "projects.json"
	seenFile     = "policy.seen"
	// BackupsDir holds the clients' files as they were.
	BackupsDir = "backups"
)

var personsFiles = []string{lockedKeyFile, openKeyFile, tokenFile, readerFile, projectsFile, seenFile, BackupsDir, ".gitignore", ".git"}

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
func (h Home) Path(file string) string {
	if !slices.Contains(personsFiles, file) && h.Separation() != nil {
		return filepath.Join(h.separateDir(), gatewayDir, file)
	}
	return filepath.Join(string(h), file)
}

func (h Home) has(file string) bool {
	_, err := os.Stat(h.Path(file))
	return err == nil
}

// Exists reports whether init has made a personal gateway here.
func (h Home) Exists() bool { return h.has(EnvFile) }

// Missing is the error for a home that does not exist.
func (h Home) Missing() error {
	return fmt.Errorf("there is no personal gateway in %s; make one with nodgate init --personal", h)
}

// Private lists the home's files that belong in no repository, as patterns of a .gitignore.
func Private() []string {
	return []string{"/" + openKeyFile + "*", "/" + EnvFile, "/*.token", "/" + projectsFile, "/" + seenFile, "/" + BackupsDir + "/", "/gateway.*", "/" + startingLock, "/data/"}
}

func (h Home) replace(file string, data []byte) error { return clients.Replace(h.Path(file), data) }
