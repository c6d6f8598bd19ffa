package store_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store"
)

func TestAStreamWithWrongSettingsIsRefusedWithItsFix(t *testing.T) {
	t.Parallel()
	at := external(t)
	type settings = jetstream.StreamConfig
	for _, wrong := range []struct {
		stream string
		change func(*settings)
		fix    string
	}{
		{store.Intents, func(s *settings) { s.Storage = jetstream.MemoryStorage }, "file storage"},
		{store.Audit, func(s *settings) { s.PersistMode = jetstream.AsyncPersistMode }, "default persist mode"},
		{store.Intents, func(s *settings) { s.MaxAge = time.Hour }, "max age 0s"},
		{store.Decisions, func(s *settings) { s.MaxAge = time.Hour }, "max age"},
		{store.Intents, func(s *settings) { s.Discard = jetstream.DiscardOld }, "discard policy new"},
		{store.Intents, func(s *settings) { s.Retention = jetstream.InterestPolicy }, "limits retention policy"},
		{store.Ledger, func(s *settings) { s.AllowRollup = true }, "no rollups"},
		{store.Keys, func(s *settings) { s.MaxMsgsPerSubject = 1 }, "0 messages per subject"},
		{store.Intents, func(s *settings) { s.Subjects = s.Subjects[:1] }, "nodgate.control.*"},
		{store.Audit, func(s *settings) { s.NoAck = true }, "with acknowledgements"},
		{store.Audit, func(s *settings) {
			s.SubjectTransform = &jetstream.SubjectTransformConfig{Source: ">", Destination: "x.>"}
		}, "remove its subject transform"},
		{store.Audit, func(s *settings) { s.MaxMsgSize = 1024 }, "nats stream edit AUDIT --max-msg-size=-1"},
		{store.Ledger, func(s *settings) { s.AllowMsgTTL = false }, "nats stream edit LEDGER --allow-msg-ttl"},
		{store.Intents, func(s *settings) { s.AllowDirect = false }, "nats stream edit INTENTS --allow-direct"},
		{store.Meta, func(s *settings) { s.Metadata = nil }, "account of its own"},
		{store.Meta, func(s *settings) { s.Metadata[store.FormatKey] = "99" }, "upgrade nodgate"},
	} {
		for _, made := range at.Streams() {
			if made.Name == wrong.stream {
				wrong.change(&made)
				_, err := at.JetStream.CreateStream(t.Context(), made)
				must(t, err)
			}
		}
		if _, err := store.Open(t.Context(), at.Conn, store.Create); err == nil || !strings.Contains(err.Error(), wrong.stream) || !strings.Contains(err.Error(), wrong.fix) {
			t.Fatalf("got %v, want %s and %q", err, wrong.stream, wrong.fix)
		}
		must(t, at.JetStream.DeleteStream(t.Context(), wrong.stream))
	}
}

func TestOnlyAServerThatIsTooOldIsRefused(t *testing.T) {
	t.Parallel()
	for version, safe := range map[string]bool{"2.9.25": false, "2.10.27": false, "2.12.15": false, "": false, "2.14.0": true, "2.15.0-RC.1": true, "2.100.0": true} {
		if err := store.CheckVersion(version); (err == nil) != safe {
			t.Errorf("version %q gave %v", version, err)
		}
	}
}
