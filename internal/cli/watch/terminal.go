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
}

type keypress struct {
	key string
	at  time.Time
}

type listing struct {
	pending []api.Intent
	err     error
}

// Run returns when the person quits or ctx ends, or if the gateway cannot be read at the start.
func (t Terminal) Run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listings, keys := make(chan listing), make(chan keypress, 64)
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
		queue.Update(latest.pending, time.Now())
	}
	cooked, err := term.MakeRaw(int(t.In.Fd()))
	if err != nil {
		return err
	}
	t.print(enter)
	defer func() { t.print(leave); err = errors.Join(err, term.Restore(int(t.In.Fd()), cooked)) }()
	go t.read(keys)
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
			if !open || press.key == "q" || press.key == "\x03" {
				return nil
			}
			if in, verdict := queue.Press(press.key, press.at); verdict != "" {
				t.decide(ctx, &queue, in, verdict)
			}
		case next := <-listings:
			if latest.err != nil {
				queue.Say("")
			}
			if latest = next; next.err != nil {
				queue.Say("Trying again: " + next.err.Error())
			} else if arrived := queue.Update(next.pending, time.Now()); len(arrived) > 0 && !t.Quiet {
				t.print("\a")
				go alert(ctx, arrived)
			}
		}
	}
}

// print ignores failure: a terminal that has gone ends the input too.
func (t Terminal) print(text string) { _, _ = io.WriteString(t.Out, text) }

func (t Terminal) decide(ctx context.Context, queue *Queue, in api.Intent, verdict intent.Verdict) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := t.Connect(func(gate *client.Client) (err error) {
		in, err = gate.Decide(ctx, in.Handle, verdict, "")
		return err
	})
	switch {
	case err != nil:
		queue.Say(err.Error())
		return
	case verdict == intent.Deny:
		queue.Say("Denied " + title(in) + ".")
	case in.Status == intent.Pending:
		queue.Say("Approved " + title(in) + "; it waits for somebody else.")
	default:
		queue.Say("Approved " + title(in) + ".")
	}
	queue.Decided(in.ID)
}

// read passes on each read as one key, and nothing of a paste.
func (t Terminal) read(keys chan<- keypress) {
	defer close(keys)
	for buffer, pasting := make([]byte, 4096), false; ; {
		n, err := t.In.Read(buffer)
		if err != nil {
			return
		}
		key := string(buffer[:n])
		if start, end := strings.LastIndex(key, pasteStart), strings.LastIndex(key, pasteEnd); start != end {
			pasting = start > end
		} else if !pasting || key == "\x03" {
			keys <- keypress{key, time.Now()}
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
				list, err := gate.Intents(ctx, client.Filter{Status: intent.Pending}, maxPending)
				if err != nil {
					return err
				}
				report(listing{pending: slices.DeleteFunc(list.Intents, func(in api.Intent) bool { return time.Since(in.RequestedAt).Abs() < allowanceTime })})
			}
		})})
	}
}
