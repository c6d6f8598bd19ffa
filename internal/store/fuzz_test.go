package store

import (
	"crypto/sha256"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/audit/entry"
)

// The seed is a block that the embedded server wrote, so this also notices a change in its format.
func FuzzBlock(f *testing.F) {
	dir, quiet := f.TempDir(), slog.New(slog.DiscardHandler)
	check := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	conn, err := Embed(dir, quiet)
	check(err)
	s, err := Open(f.Context(), conn, quiet)
	check(err)
	check(s.RecordFingerprint(f.Context(), "call", "with headers"))
	_, err = conn.Request(metaSubjects+"plain", []byte("without"), patience)
	check(err)
	conn.Close()
	block, err := os.ReadFile(filepath.Join(dir, "jetstream", "$G", "streams", metaStream, "msgs", "1.blk"))
	check(err)
	key := sha256.Sum256([]byte(metaStream + "-1"))
	if good, highest := scanBlock(block, key); good != len(block) || highest != 2 {
		f.Fatalf("%d of %d bytes are good, up to record %d", good, len(block), highest)
	}
	f.Add(block)
	f.Fuzz(func(t *testing.T, data []byte) {
		if good, highest := scanBlock(data, key); good > len(data) || highest > 2 {
			t.Errorf("%d of %d bytes are good, up to record %d", good, len(data), highest)
		}
	})
}

// Searches read batches that nobody has verified.
func FuzzAuditBatch(f *testing.F) {
	logged := entry.Entry{Tenant: "ours", Tool: "pay"}
	var z entry.Summarizer
	z.Add(&logged)
	header, err := encode(AuditBatch{Through: 1, Summary: z.Summary()})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(append(header, "\n"+`{"index":0,"tenant":"ours","tool":"pay"}`...))
	f.Add([]byte("{}"))
	screen := entry.Filter{Tenant: "ours", Tool: "pay"}.Screen()
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := parseAuditBatch(&message{seq: 1, data: data}, nil)
		if err != nil {
			return
		}
		screen(batch.Summary)
		if entries, err := batch.Entries(); err == nil && len(entries) != len(batch.Lines) {
			t.Errorf("%d lines made %d entries", len(batch.Lines), len(entries))
		}
	})
}
