package watch

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/revise"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	pollEvery  = 500 * time.Millisecond
	maxPending = 200
	// allowanceTime is how long an allowance gets to approve a call before a person is disturbed.
	allowanceTime = 250 * time.Millisecond

	// The alternate screen, no cursor, no wrapping, and pastes marked as such.
	enter, leave         = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h", "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// A Terminal runs a Queue for a person.
type Terminal struct {
	In, Out *os.File
	// Connect runs do with a client. It is called again after any failure, and so can renew a token or start a gateway.
	Connect func(do func(*client.Client) error) error
	// Quiet leaves out the bell and the desktop alert.
	Quiet bool

	// cooked is how the terminal was found.
	cooked *term.State
}

type keypress struct {
	key    string
	at     time.Time
	pasted bool
}

type listing struct {
	client.MatterList
	err error
}

// Run returns when the person quits or ctx ends, or if the gateway cannot be read at the start.
func (t Terminal) Run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listings, keys, handled := make(chan listing), make(chan keypress, 1), make(chan struct{}, 1)
	defer close(handled)
	go t.poll(ctx, listings)
	var queue Queue
	var latest listing
	select {
	case <-ctx.Done():
		return nil
	case latest = <-listings:
		if latest.err != nil {
			return latest.err
		}
		queue.Configured(latest.Settings, time.Now())
		queue.Update(latest.Matters, time.Now())
	}
	if err := t.takeOver(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.handBack()) }()
	go t.read(keys, handled)
	for drawn := ""; ; {
		width, height, err := term.GetSize(int(t.Out.Fd()))
		if err != nil {
			return err
		}
		// Drawing only what is new lets the person select text.
		if frame := "\x1b[H\x1b[K" + strings.Join(queue.Draw(width, height, time.Now()), "\r\n\x1b[K"); frame != drawn {
			t.print(frame)
			drawn = frame
		}
		select {
		case <-ctx.Done():
			return nil
		case press, open := <-keys:
			var action Action
			if press.pasted {
				queue.Paste(press.key)
			} else {
				action = queue.Press(press.key, press.at)
			}
			switch {
			case !open || action.Quit:
				return nil
			case action.Edit != nil:
				if drawn, err = "", t.edit(ctx, &queue, action); err != nil {
					return err
				}
			case action.Allow != nil || action.Vote.Verdict != "":
				t.send(ctx, &queue, action)
			}
			handled <- struct{}{}
		case next := <-listings:
			if latest.err != nil {
				queue.Say("")
			}
			if latest = next; next.err != nil {
				queue.Say("Trying again: " + next.err.Error())
				continue
			}
			if queue.Configured(next.Settings, time.Now()) {
				t.alert(ctx, "nodgate: the policy has changed", "If that was not you, read the gateway's configuration.")
			}
			if arrived := queue.Update(next.Matters, time.Now()); len(arrived) > 0 {
				t.alert(ctx, "nodgate: approval needed", waiting(arrived))
			}
		}
	}
}

// print ignores failure: a terminal that has gone ends the input too.
func (t Terminal) print(text string) { _, _ = io.WriteString(t.Out, text) }

func (t *Terminal) takeOver() error {
	cooked, err := term.MakeRaw(int(t.In.Fd()))
	if err == nil {
		t.cooked = cooked
		t.print(enter)
	}
	return err
}

func (t Terminal) handBack() error {
	t.print(leave)
	return term.Restore(int(t.In.Fd()), t.cooked)
}

// edit lends the terminal to the person's editor. It fails only if the terminal does.
func (t Terminal) edit(ctx context.Context, queue *Queue, action Action) error {
	if err := t.handBack(); err != nil {
		return err
	}
	if draft, err := revise.Edit(ctx, action.Edit); err != nil {
		queue.Say(err.Error())
	} else {
		queue.Edited(action.On, draft)
	}
	return t.takeOver()
}

func (t Terminal) send(ctx context.Context, queue *Queue, action Action) {
	err := t.Connect(func(gate *client.Client) error {
		// An amendment waits for the changed call's preview.
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if action.Allow != nil {
			given, err := client.Post[api.Allowance](ctx, gate, "/v1/allowances", action.Allow)
			if err == nil {
				queue.Allowed(given, action.On)
			}
			return err
		}
		after, err := gate.Cast(ctx, action.On, action.Vote)
		if err == nil {
			queue.Say(view.Decided(action.On, after, action.Vote.Verdict))
			queue.Decided(action.On, after, time.Now())
		}
		return err
	})
	if err != nil {
		queue.Say(err.Error())
	}
}

// read passes on each read as one key, or as part of a paste. It reads on only once that is handled, and so takes nothing from an editor.
func (t Terminal) read(keys chan<- keypress, handled <-chan struct{}) {
	defer close(keys)
	unmarked := strings.NewReplacer(pasteStart, "", pasteEnd, "")
	for buffer, pasting := make([]byte, 4096), false; ; {
		n, err := t.In.Read(buffer)
		if err != nil {
			return
		}
		key := string(buffer[:n])
		press := keypress{key: unmarked.Replace(key), at: time.Now(), pasted: pasting && key != "\x03"}
		if start, end := strings.LastIndex(key, pasteStart), strings.LastIndex(key, pasteEnd); start != end {
			press.pasted, pasting = true, start > end
		}
		keys <- press
		if _, open := <-handled; !open {
			return
		}
	}
}

func (t Terminal) poll(ctx context.Context, listings chan<- listing) {
	report := func(l listing) {
		select {
		case listings <- l:
		case <-ctx.Done():
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		report(listing{err: t.Connect(func(gate *client.Client) error {
			for {
				list, err := gate.Matters(ctx, client.Filter{Status: intent.Pending}, maxPending)
				if err != nil {
					return err
				}
				list.Matters = slices.DeleteFunc(list.Matters, func(m api.Matter) bool {
					// A plan that is still being stored cannot be decided yet.
					return time.Since(m.RequestedAt).Abs() < allowanceTime || m.Status != intent.Pending || m.Plan != nil && len(m.Plan.Steps) < m.Plan.Steps[0].Step.Of
				})
				report(listing{MatterList: list})
			}
		})})
	}
}
