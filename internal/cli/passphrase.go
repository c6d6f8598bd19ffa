package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/nodgate/nodgate/internal/cli/personal"
)

// askHidden reads a line without showing it. It uses only standard input: a process that an
// agent started can share the person's terminal, and must not be able to ask there.
func askHidden(prompt string) (string, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	terminal := int(os.Stdin.Fd())
	if before, err := term.GetState(terminal); err == nil {
		defer term.Restore(terminal, before) //nolint:errcheck // It matters only after Ctrl-C, which leaves echo off.
	}
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)
	line, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	return strings.TrimSpace(string(line)), err
}

// unlocked holds the keys that this process has opened, so that it asks only once.
var unlocked = struct {
	sync.Mutex
	keys map[personal.Home]*personal.Key
}{keys: map[personal.Home]*personal.Key{}}

func heldKey(home personal.Home) *personal.Key {
	unlocked.Lock()
	defer unlocked.Unlock()
	return unlocked.keys[home]
}

// unlock returns a personal gateway's key, for which it may have to ask.
func unlock(home personal.Home) (key *personal.Key, err error) {
	unlocked.Lock()
	defer unlocked.Unlock()
	if key = unlocked.keys[home]; key == nil {
		key, err = openKey(home)
	}
	if err == nil {
		unlocked.keys[home] = key
	}
	return key, err
}

func openKey(home personal.Home) (*personal.Key, error) {
	switch given := os.Getenv(personal.PassphraseVariable); {
	case !home.Locked():
		fmt.Fprintln(os.Stderr, unlockedWarning())
		return home.Unlock("")
	case given != "":
		key, err := home.Unlock(given)
		if errors.Is(err, personal.ErrWrongPassphrase) {
			err = fmt.Errorf("%s is not the passphrase", personal.PassphraseVariable)
		}
		return key, err
	case !isTerminal(os.Stdin):
		return nil, fmt.Errorf("this takes the person's passphrase; they can run it in a terminal, or set %s in a script of their own", personal.PassphraseVariable)
	}
	for tries := 1; ; tries++ {
		typed, err := askHidden("nodgate passphrase: ")
		if err != nil {
			return nil, err
		}
		if key, err := home.Unlock(typed); !errors.Is(err, personal.ErrWrongPassphrase) || tries == 3 {
			return key, err
		}
		fmt.Fprintln(os.Stderr, "That is not the passphrase.")
	}
}

func unlockedWarning() string {
	return fmt.Sprintf("This gateway has no passphrase, so an agent with a shell can approve its own calls. Give it one: %s init --personal", self())
}

// lock gives a home its passphrase: the variable's, one that the person types, or else a new one.
func lock(con *console, home personal.Home) (key *personal.Key, err error) {
	passphrase := os.Getenv(personal.PassphraseVariable)
	made := passphrase == "" && !con.inTerminal
	if made {
		passphrase = strings.ToLower(rand.Text())
	} else if passphrase == "" {
		if passphrase, err = choosePassphrase(con); err != nil {
			return nil, err
		}
	}
	if key, err = home.Lock(passphrase); err == nil && made {
		con.say("Your passphrase is shown only this once. Keep it where no agent can read it:\n\n  %s\n", passphrase)
	}
	return key, err
}

func choosePassphrase(con *console) (string, error) {
	con.note("Deciding on calls takes a passphrase, so that an agent cannot approve its own.")
	for {
		first, err := askHidden("Choose a passphrase: ")
		if err != nil {
			return "", err
		}
		if err := personal.CheckPassphrase(first); err != nil {
			con.note("Too short: %v.", err)
			continue
		}
		if second, err := askHidden("Once more: "); err != nil || first == second {
			return first, err
		}
		con.note("Those differ.")
	}
}

// unlockToWatch asks for a personal gateway's passphrase now, before watch takes over the terminal,
// and says if the policy has changed while nobody watched.
func (r remote) unlockToWatch(ctx context.Context, con *console) error {
	home, ok := r.personalHome()
	if !ok {
		return nil
	}
	if _, _, err := home.AgentOnDemand(ctx); err != nil {
		return err
	}
	key, err := unlock(home)
	if err != nil {
		return err
	}
	changed, seen := key.PolicyChanged()
	if !changed || !home.Locked() {
		return nil
	}
	con.note("The policy has changed since you last started watch. It is in %s.", home.Path(personal.ConfigFile))
	unknown := errors.New("read the file, and correct it; until then, nodgate halt stops every call")
	if err := con.require(ctx, "Was that you?", unknown, unknown); err != nil {
		return err
	}
	return seen()
}
