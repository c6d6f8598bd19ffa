// Package maintenance does what only a store's owner can: make it, copy and restore it, and replace its keys.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// connect uses the streams' own account, where the services import them from there.
func connect(cfg *config.Config, logger *slog.Logger) (*store.Conn, error) {
	if cfg.NATS != nil {
		cfg = new(*cfg)
		cfg.NATS = new(*cfg.NATS)
		cfg.NATS.APIPrefix = ""
	}
	return state.Connect(cfg, logger)
}

// Provision does what the first start does, for services whose NATS users may
// not: it creates the streams, and records which decision key they all trust.
func Provision(ctx context.Context, cfg *config.Config, creation state.Creation, logger *slog.Logger) error {
	conn, err := connect(cfg, logger)
	if err != nil {
		return err
	}
	defer conn.Close()
	if creation == state.Always {
		if found, err := conn.Survey(ctx); err != nil {
			return err
		} else if store.Used(found) {
			return errors.New("there is a store here, and a fresh start replaces nothing; move it aside first, or leave out --fresh")
		}
	}
	_, err = state.Open(ctx, cfg, conn, state.Options{Creation: creation, Logger: logger})
	return err
}

// changeOpen applies step to every intent that is open, and returns how many those were.
func changeOpen(ctx context.Context, s *state.State, step intents.Step) (open int, err error) {
	view, err := intents.OpenView(ctx, s.Intents, intents.Index[struct{}]{
		Keep: func(_ context.Context, item *intents.Item[struct{}], _ intents.Record) bool {
			return item.Status().Open()
		},
	})
	if err != nil {
		return 0, err
	}
	defer view.Close()
	for item := range view.All() {
		_, err := s.Intents.Change(ctx, item.Ref(), func(in *intent.Intent) (*intent.Event, error) {
			if !in.Status.Open() {
				return nil, nil
			}
			return step(in)
		})
		if err != nil && !errors.Is(err, intent.ErrNotFound) {
			return open, fmt.Errorf("ending intent %s: %w", item.ID, err)
		}
		open++
	}
	return open, nil
}
