//go:build linux

package clients_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/nodgate/nodgate/test/rig"
)

func TestWatchAsksOnceAndSaysThatThePolicyHasChanged(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	// converse runs a command in a terminal, and types an answer after each phrase.
	converse := func(args string, turns ...string) string {
		cmd := l.command(strings.Fields(args)...)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 120})
		rig.Must(t, err)
		defer terminal.Close()
		var screen rig.Buffer
		go func() { _, _ = io.Copy(&screen, terminal) }()
		for i := 0; i < len(turns); i += 2 {
			awaitPhrase(t, screen.String, turns[i])
			_, _ = io.WriteString(terminal, turns[i+1])
		}
		rig.Must(t, cmd.Wait())
		return screen.String()
	}
	converse("init --personal", "Choose a passphrase", passphrase+"\n", "Once more", passphrase+"\n")
	config := filepath.Join(l.state, "nodgate.yaml")
	unchanged := converse("watch", "passphrase:", "wrong\n", "not the passphrase", passphrase+"\n", "0 waiting", "q")
	rig.Equal(t, strings.Contains(unchanged, "has changed"), false)
	rig.Must(t, os.WriteFile(config, []byte(strings.ReplaceAll(read(config), "12h", "11h")), 0o600))
	l.run("", "down")
	converse("watch", "passphrase:", passphrase+"\n", "The policy has changed", "y\n", "0 waiting", "q")
}
