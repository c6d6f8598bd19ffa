// Command agent gives Claude the tools behind a nodgate gateway, and a task.
// It has no part in approvals: all that it can do about one is wait.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

func main() {
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func start() error {
	model := flag.String("model", anthropic.ModelClaudeSonnet5_5, "the model")
	patience := flag.Duration("wait", 15*time.Minute, "how long to wait for each approval")
	flag.Parse()
	token := strings.TrimSpace(os.Getenv("NODGATE_TOKEN"))
	if flag.NArg() == 0 || token == "" {
		return errors.New(`set ANTHROPIC_API_KEY and NODGATE_TOKEN, and give a task such as "Cancel order A-17."`)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	gateway, err := connect(ctx, cmp.Or(os.Getenv("NODGATE_URL"), "http://127.0.0.1:8080"), token)
	if err != nil {
		return err
	}
	defer gateway.Close()
	a := agent{claude: anthropic.NewClient(), model: *model, gateway: gateway, patience: *patience, out: os.Stdout}
	return a.run(ctx, strings.Join(flag.Args(), " "))
}
