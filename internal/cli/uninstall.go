package cli

import (
	"context"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/cli/personal/clients"
	"github.com/nodgate/nodgate/internal/inert"
)

type uninstallCmd struct{ homeFlag }

// Run takes the passphrase, since an agent without its hook asks nobody.
func (c *uninstallCmd) Run(ctx context.Context, con *console, home personal.Home) error {
	if !home.Exists() {
		return home.Missing()
	}
	if _, err := unlock(home); err != nil {
		return err
	}
	journal, err := clients.OpenJournal(home.Path(personal.BackupsDir))
	if err != nil {
		return err
	}
	restored, err := journal.Uninstall()
	for _, file := range restored {
		con.say("Put back %s", inert.Text(file))
	}
	if err != nil {
		return err
	} else if len(restored) == 0 {
		con.say("init has changed none of your clients' files.")
	}
	if _, err := home.Down(ctx); err != nil {
		return err
	}
	con.say("The gateway has stopped. Restart your agents. Its configuration, secrets and audit log are still in %s.", home.Path("."))
	if s := home.Separation(); s != nil {
		con.say("To remove its rules from sudo too: sudo %s init --personal --as-user %s %s", self(), s.Person, home)
	}
	return nil
}
