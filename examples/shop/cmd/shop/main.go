// Command shop runs the sample shop by itself, on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nodgate/nodgate/examples/shop"
)

func main() {
	port := flag.Int("port", 8081, "port on 127.0.0.1; 0 picks a free one")
	dir := flag.String("data", "data/shop", "directory for the shop's state")
	flag.Parse()
	if err := run(*port, *dir, os.Getenv("SHOP_TOKEN")); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run(port int, dir, token string) (err error) {
	if token == "" {
		return errors.New("set SHOP_TOKEN to the bearer token that callers must send")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	handler, err := shop.Open(dir, token)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, handler.Close()) }()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	fmt.Printf("The shop is at http://%s\n", listener.Addr())

	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}
