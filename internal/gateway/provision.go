package gateway

import (
	"context"
	"errors"
	"log/slog"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/store"
)

// Provision does what the first start does, for services whose NATS users may
// not: it creates the streams, and records which decision key they all trust.
func Provision(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	if cfg.NATS == nil {
		return errors.New("the embedded NATS needs no provisioning; set nats.url, or just run nodgate serve")
	}
	conn, err := connectAsOwner(cfg, log)
	if err != nil {
		return err
	}
	defer conn.Close()
	g := &Gateway{cfg: cfg}
	if g.store, err = store.Open(ctx, conn, log); err != nil {
		return err
	}
	_, err = g.keys().decisionPublic(ctx)
	return err
}

// connectAsOwner is for what only the streams' own account can do: create, copy and restore them.
func connectAsOwner(cfg *config.Config, log *slog.Logger) (*store.Conn, error) {
	if cfg.NATS == nil {
		return store.Embed(cfg.DataDir, log)
	}
	own := *cfg.NATS
	own.APIPrefix = ""
	return store.Dial(own, log)
}
