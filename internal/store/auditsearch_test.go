package store_test

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/auditlog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/proof"
	"github.com/nodgate/nodgate/internal/store"
)

func sampleEntry(i int) auditlog.Entry {
	return auditlog.Entry{
		Index: uint64(i), Time: time.Unix(int64(i), 0).UTC(), Event: "answered", Tenant: []string{"ours", "ours", "theirs"}[i/4%3],
		Intent: intent.ID(fmt.Sprintf("%08d%024d", i/4, 0)), Digest: intent.Digest(intent.Hash(fmt.Sprint(i / 4))), Subject: fmt.Sprint("person-", i%1009),
		Caller: fmt.Sprint("person-", i/4%101), Tool: fmt.Sprint("tool-", i/4%7), Status: intent.Statuses[i%4],
	}
}

// sampleLog stores batches of sample entries, and indexes them up to a batch.
func sampleLog(t testing.TB, batches, each, indexed int) *store.Store {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	quiet := slog.New(slog.DiscardHandler)
	conn, err := store.Embed(t.TempDir(), quiet)
	check(err)
	t.Cleanup(conn.Close)
	s, err := store.Open(t.Context(), conn, quiet)
	check(err)
	signer, err := proof.NewSigner("log", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	check(err)
	for n := range batches {
		batch, entries := &store.AuditBatch{Seq: uint64(n + 1)}, make([]auditlog.Entry, each)
		for i := range entries {
			entries[i] = sampleEntry(n*each + i)
			line, err := json.Marshal(entries[i])
			check(err)
			batch.Lines = append(batch.Lines, line)
		}
		batch.Summary = auditlog.Summarize(entries)
		check(s.AppendAudit(t.Context(), batch, signer))
		if n < indexed {
			check(s.IndexAudit(t.Context(), batch))
		}
	}
	return s
}

func TestPagesOfASearchAreWhatAScanFinds(t *testing.T) {
	t.Parallel()
	const batches, each = 270, 3
	s := sampleLog(t, batches, each, 130)
	for _, filter := range []auditlog.Filter{
		{}, {Intent: "00000096"}, {Principal: "person-7"}, {Tool: "tool-3", Outcome: intent.Running}, {From: time.Unix(380, 0), Until: time.Unix(390, 0)},
	} {
		filter.Tenant = "ours"
		var got, want []uint64
		for i := batches*each - 1; i >= 0; i-- {
			if entry := sampleEntry(i); filter.Selects(&entry) {
				want = append(want, entry.Index)
			}
		}
		for cursor, more := "", true; more; more = cursor != "" {
			page, err := s.SearchAudit(t.Context(), filter, cursor, 17)
			if err != nil {
				t.Fatal(err)
			}
			for _, entry := range page.Entries {
				got = append(got, entry.Index)
			}
			cursor = page.Next
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%+v found %v, want %v", filter, got, want)
		}
	}
}

// BenchmarkSearchAudit reads the first page from a million entries.
func BenchmarkSearchAudit(b *testing.B) {
	s := sampleLog(b, 4000, 250, 4000)
	for name, filter := range map[string]auditlog.Filter{
		"oldest intent": {Intent: "00000000"}, "principal": {Principal: "person-500"}, "no match": {Outcome: intent.Denied}, "first hour": {Until: time.Unix(3600, 0)},
	} {
		filter.Tenant = "ours"
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := s.SearchAudit(b.Context(), filter, "", 100); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
