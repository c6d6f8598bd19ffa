package store

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// serverFacts is the one request that shows a client how servers sync. Only the
// system account answers it, so any other has to import it.
const serverFacts = "$SYS.REQ.SERVER.PING.VARZ"

// A Server is what a NATS server says of itself.
type Server struct {
	Name      string `json:"server_name"`
	JetStream struct {
		// Config is nil for a server without JetStream.
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
		Cluster struct {
			Size int `json:"cluster_size"`
		} `json:"meta"`
	} `json:"jetstream"`
}

// Servers asks those that have JetStream. If any is silent, it returns the others and an error.
func (c *Conn) Servers(ctx context.Context) (servers []Server, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	answers, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }() // Fails only if the connection is gone.
	if err := c.PublishRequest(serverFacts, answers.Subject, nil); err != nil {
		return nil, err
	}
	for expected := 1; len(servers) < expected; {
		msg, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			return servers, fmt.Errorf("%d of %d servers answered %s: %w", len(servers), expected, serverFacts, err)
		}
		answer, err := decode[struct {
			Data Server `json:"data"`
		}](msg.Data)
		if err != nil {
			return servers, err
		}
		if js := answer.Data.JetStream; js.Config != nil {
			servers, expected = append(servers, answer.Data), max(expected, js.Cluster.Size)
		}
	}
	return servers, nil
}

// checkSync refuses a NATS that says it acknowledges writes before they are on disk.
func (c *Conn) checkSync(ctx context.Context, log *slog.Logger) error {
	servers, silence := c.Servers(ctx)
	var unsynced []string
	for _, server := range servers {
		if !server.JetStream.Config.SyncAlways {
			unsynced = append(unsynced, server.Name)
		}
	}
	switch {
	case len(unsynced) > 0 && !c.allowUnsynced:
		return fmt.Errorf("NATS (%s) acknowledges writes before they are on disk, so a power cut could let a call run twice; "+
			"set sync_interval: always in its jetstream block, or accept that with nats.allow_unsynced", strings.Join(unsynced, ", "))
	case len(unsynced) > 0:
		log.Warn("NATS acknowledges writes before they are on disk, as nats.allow_unsynced permits", "servers", unsynced)
	case silence != nil && !c.allowUnsynced:
		log.Warn("cannot tell whether every NATS server syncs before it acknowledges; each needs sync_interval: always", "error", silence)
	}
	return nil
}
