package auditlog

import (
	"testing"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Searches read batches that nobody has verified.
func FuzzAuditBatch(f *testing.F) {
	logged := entry.Entry{Tenant: "ours", Tool: "pay"}
	var z entry.Summarizer
	z.Add(&logged)
	header, err := log.Encode(Batch{Through: 1, Summary: z.Summary})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(append(header, "\n"+`{"index":0,"tenant":"ours","tool":"pay"}`...))
	f.Add([]byte("{}"))
	screen := entry.Filter{Tenant: "ours", Tool: "pay"}.Screen()
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := parseBatch(&log.Record{Seq: 1, Data: data}, nil)
		if err != nil {
			return
		}
		screen(batch.Summary)
		if entries, err := batch.Entries(); err == nil && len(entries) != len(batch.Lines) {
			t.Errorf("%d lines made %d entries", len(batch.Lines), len(entries))
		}
	})
}
