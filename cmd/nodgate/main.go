// Command nodgate is an approval gateway for AI agents.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // Rules name time zones, which an empty image and Windows do not have.

	"github.com/nodgate/nodgate/internal/cli"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "hook" {
		debug.SetGCPercent(400) // A hook is gone too soon for a collection to pay.
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a graceful stop. The second finds no handler, and ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
