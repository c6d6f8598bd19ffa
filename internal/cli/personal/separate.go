package personal

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/config"
)

// A gateway of another user lives in a directory of root's, with a copy of this program.
const (
	separateRoot   = "/var/lib/nodgate-personal"
	gatewayDir     = "gateway"
	programFile    = "nodgate"
	separationFile = "users.json"
	// sudo is not looked for, since the gateway's PATH has directories of the person's.
	sudo = "/usr/bin/sudo"
)

// A Separation says which user of the system runs a gateway, and for whom.
type Separation struct {
	User   string `json:"user"`
	UID    int    `json:"uid"`
	Person string `json:"person"`
}

// separateDir follows from the home's path, so no file that the person's processes can write leads to it.
func (h Home) separateDir() string {
	return filepath.Join(separateRoot, fmt.Sprintf("%x", sha256.Sum256([]byte(h)))[:12])
}

// Separation is nil for a gateway that runs as its person.
func (h Home) Separation() (s *Separation) {
	text, err := os.ReadFile(filepath.Join(h.separateDir(), separationFile))
	if err != nil || json.Unmarshal(text, &s) != nil {
		return nil
	}
	return s
}

// foreign reports whether the gateway is another user's than this process.
func (h Home) foreign() bool {
	s := h.Separation()
	return s != nil && s.UID != os.Getuid()
}

// Adapt makes a configuration's servers run as the person. They run code from the
// person's projects, which an agent writes, and so must not have the gateway's rights.
func (s *Separation) Adapt(cfg *config.Config) {
	for _, backend := range cfg.Backends {
		if server := backend.MCP; server != nil && len(server.Command) > 0 {
			server.Command = slices.Concat([]string{sudo, "-n", "-H", "-u", s.Person, "--"}, server.Command)
		}
	}
}
