package auditlog_test

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleEntry(i int) entry.Entry {
	return entry.Entry{
		Index: uint64(i), Time: time.Unix(int64(i), 0).UTC(), Event: "answered", Tenant: []string{"ours", "ours", "theirs"}[i/4%3],
		Intent: intent.ID(fmt.Sprintf("%08d%024d", i/4, 0)), Digest: intent.Digest(intent.Hash(fmt.Sprint(i / 4))), Subject: fmt.Sprint("person-", i%1009),
		Caller: fmt.Sprint("person-", i/4%101), Tool: fmt.Sprint("tool-", i/4%7), Status: intent.Statuses[i%4],
	}
}

// sampleLog stores batches of sample entries, and indexes them up to a batch.
func sampleLog(t testing.TB, batches, each, indexed int) (l *auditlog.Log, conn *store.Conn, signer *proof.Signer) {
	quiet := slog.New(slog.DiscardHandler)
	conn, err := store.Embed(t.TempDir(), quiet)
	must(t, err)
	t.Cleanup(conn.Close)
	s, err := store.Open(t.Context(), conn, store.Create)
	must(t, err)
	signer, err = proof.NewSigner("log", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	for n := range batches {
		if n%90 == 0 {
			l = auditlog.New(s.Log(store.Audit), s.Log(store.Meta), quiet) // Another process takes over, and remembers none of the batches so far.
		}
		batch, entries := &auditlog.Batch{Seq: uint64(n + 1)}, make([]entry.Entry, each)
		for i := range entries {
			entries[i] = sampleEntry(n*each + i)
			line, err := json.Marshal(entries[i])
			must(t, err)
			batch.Lines = append(batch.Lines, line)
		}
		var z entry.Summarizer
		for i := range entries {
			z.Add(&entries[i])
		}
		batch.Summary = z.Summary
		must(t, l.Append(t.Context(), batch, signer))
		if n < indexed {
			must(t, l.Reader(batch, proof.Keys{signer}, signer).Index(t.Context()))
		}
	}
	return l, conn, signer
}

func TestPagesOfASearchAreWhatAScanFinds(t *testing.T) {
	t.Parallel()
	const batches, each = 280, 3
	l, _, _ := sampleLog(t, batches, each, 130)
	for _, filter := range []entry.Filter{
		{}, {Intent: "00000096"}, {Principal: "person-7"}, {Tool: "tool-3", Outcome: intent.Running}, {From: time.Unix(380, 0), Until: time.Unix(390, 0)},
	} {
		filter.Tenant = "ours"
		var got, want []uint64
		for i := batches*each - 1; i >= 0; i-- {
			if logged := sampleEntry(i); filter.Selects(&logged) {
				want = append(want, logged.Index)
			}
		}
		for cursor, more := "", true; more; more = cursor != "" {
			page, err := l.Browse(t.Context(), filter, cursor, 17)
			if err != nil {
				t.Fatal(err)
			}
			for _, logged := range page.Entries {
				got = append(got, logged.Index)
			}
			cursor = page.Next
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%+v found %v, want %v", filter, got, want)
		}
	}
}

func TestAForgedIndexHidesNothingFromACheckedSearch(t *testing.T) {
	t.Parallel()
	l, conn, signer := sampleLog(t, 128, 1, 128)
	empty, err := json.Marshal(make([]entry.Summary, 128))
	must(t, err)
	_, err = conn.RequestWithContext(t.Context(), "$KV.META.audit."+intent.Hash("")[:12]+".0", empty)
	must(t, err)
	head, err := l.Head(t.Context())
	must(t, err)
	found := func(page auditlog.Page, err error) int { must(t, err); return len(page.Entries) }
	filter := entry.Filter{Tenant: "ours", Intent: "00000000"}
	got := []int{
		found(l.Browse(t.Context(), filter, "", 10)),
		found(l.Reader(head, proof.Keys{signer}, signer).Search(t.Context(), filter, "", 10)),
		found(l.Browse(t.Context(), filter, "", 10)),
	}
	if !slices.Equal(got, []int{0, 4, 4}) {
		t.Errorf("unchecked, checked and unchecked again, the search found %v entries", got)
	}
}

// BenchmarkSearch reads the first page from a million entries.
func BenchmarkSearch(b *testing.B) {
	l, _, _ := sampleLog(b, 4000, 250, 4000)
	for name, filter := range map[string]entry.Filter{
		"oldest intent": {Intent: "00000000"}, "principal": {Principal: "person-500"}, "no match": {Outcome: intent.Denied}, "first hour": {Until: time.Unix(3600, 0)},
	} {
		filter.Tenant = "ours"
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := l.Browse(b.Context(), filter, "", 100); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
