package backup

import (
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/store"
)

func TestATransferWaitsForItsListener(t *testing.T) {
	t.Parallel()
	conn, err := store.Embed(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	before := conn.Stats().InMsgs
	go func() {
		// The next message to come in says that nobody listens.
		for conn.Stats().InMsgs == before && !conn.IsClosed() {
			_ = conn.Flush()
		}
		_, _ = conn.Subscribe("late", func(msg *nats.Msg) { _ = msg.Respond(nil) })
	}()
	if _, err := transfer(t.Context(), conn.Conn, "late", []byte("chunk")); err != nil {
		t.Error(err)
	}
}
