package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/nodgate/nodgate/internal/store/log"
)

// serverFacts is the one request that shows a client how servers sync. Only the
// system account answers it, so any other has to import it.
const serverFacts = "$SYS.REQ.SERVER.PING.VARZ"

// A Server is what a NATS server says of itself.
type Server struct {
	Name      string `json:"server_name"`
	Version   string `json:"version"`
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
		answer, err := log.Decode[struct {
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

// LeastVersion is the oldest NATS that is safe. 2.11 and 2.12 have all
// that nodgate uses, but acknowledge a write whose sync to disk has failed.
const LeastVersion = "2.14.0"

// CheckVersion refuses a server that is older than LeastVersion.
func CheckVersion(version string) error {
	release, _, _ := strings.Cut(version, "-")
	if semver.Compare("v"+release, "v"+LeastVersion) < 0 {
		return fmt.Errorf("NATS has version %.20s, and nodgate needs %s or later; upgrade every server", version, LeastVersion)
	}
	return nil
}

// CheckServers refuses a NATS that is too old, or says that it acknowledges writes before they are on disk.
func (c *Conn) CheckServers(ctx context.Context) error {
	if c.Embedded != nil {
		return nil
	}
	if err := CheckVersion(c.ConnectedServerVersion()); err != nil {
		return err
	}
	servers, silence := c.Servers(ctx)
	var unsynced []string
	for _, server := range servers {
		if err := CheckVersion(server.Version); err != nil {
			return err
		}
		if !server.JetStream.Config.SyncAlways {
			unsynced = append(unsynced, server.Name)
		}
	}
	switch {
	case len(unsynced) > 0 && !c.AllowUnsynced:
		return fmt.Errorf("NATS (%s) acknowledges writes before they are on disk, so a power cut could let a call run twice; "+
			"set sync_interval: always in its jetstream block, or accept that with nats.allow_unsynced", strings.Join(unsynced, ", "))
	case len(unsynced) > 0:
		c.logger.Warn("NATS acknowledges writes before they are on disk, as nats.allow_unsynced permits", "servers", unsynced)
	case silence != nil && !c.AllowUnsynced:
		c.logger.Warn("cannot tell whether every NATS server syncs before it acknowledges; each needs sync_interval: always", "error", silence)
	}
	return nil
}
