package watch

import (
	"context"
	"html"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/view"
)

// waiting holds no arguments, since a locked screen can show it.
func waiting(arrived []api.Matter) string {
	var calls []string
	for _, m := range arrived {
		calls = append(calls, view.Title(m.Intent))
	}
	return "Waiting: " + view.Clip(strings.Join(calls, ", "), 200)
}

func (t Terminal) alert(ctx context.Context, heading, body string) {
	if !t.Quiet {
		t.print("\a")
		go notify(ctx, heading, body)
	}
}

// notify shows a desktop notification, where the system has a notifier. Its text is an argument of that, and never part of a script.
func notify(ctx context.Context, heading, body string) {
	// The notification daemon reads markup, and notify-send backslashes.
	command := []string{"notify-send", "--app-name=nodgate", "--", heading, html.EscapeString(strings.ReplaceAll(body, `\`, `\\`))}
	if runtime.GOOS == "darwin" {
		command = []string{"osascript", "-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", heading, body}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = exec.CommandContext(ctx, command[0], command[1:]...).Run() //nolint:gosec // Fixed programs. Without one, the bell has to do.
}
