package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
)

func on(name any) string { return fmt.Sprint("nodgate.notes.", name) }

func put(t *testing.T, l log.Log, subject string, after uint64) uint64 {
	t.Helper()
	seq, err := l.Append(t.Context(), log.NewWrite(subject, after, []byte(subject)))
	must(t, err)
	return seq
}

func wantRecords(t *testing.T, what string, records []log.Record, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, r := range records {
		got = append(got, r.Seq)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s gave the records %v, want %v", what, got, want)
	}
}

// follow returns a function that waits for the next record. With no buffer, the follower is stuck until that is called.
func follow(t *testing.T, l log.Log, after uint64, buffer int) (next func() log.Record) {
	records := make(chan log.Record, buffer)
	stop, err := l.Follow(t.Context(), after, func(r log.Record) {
		select {
		case records <- r:
		case <-t.Context().Done():
		}
	})
	must(t, err)
	t.Cleanup(stop)
	return func() (r log.Record) {
		t.Helper()
		select {
		case r = <-records:
		case <-time.After(pacetest.Patience):
			t.Fatal("a follower gets no more")
		}
		return r
	}
}

// Each promise gets a log, and a plain stream of the same records that it knows nothing of.
var promises = map[string]func(t *testing.T, l log.Log, plain *log.Stream){
	"of writes that race, one succeeds": func(t *testing.T, l log.Log, _ *log.Stream) {
		var wins [8]atomic.Int32
		var writers sync.WaitGroup
		for n := range 8 * len(wins) {
			writers.Go(func() {
				if _, err := l.Append(t.Context(), log.NewWrite(on(n%len(wins)), 0, nil)); err == nil {
					wins[n%len(wins)].Add(1)
				} else if !errors.Is(err, log.ErrConflict) {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		for i := range wins {
			if n := wins[i].Load(); n != 1 {
				t.Errorf("%d writes began subject %d", n, i)
			}
		}
	},
	"a write that is repeated is stored once": func(t *testing.T, l log.Log, _ *log.Stream) {
		w := log.NewWrite(on("a"), 0, nil)
		for i := range uint64(2) {
			if seq, err := l.Append(t.Context(), w); seq != 1 || err != nil {
				t.Errorf("got %d, %v", seq, err)
			}
			put(t, l, on("a"), i+1)
		}
	},
	"a write after any record but the last conflicts": func(t *testing.T, l log.Log, _ *log.Stream) {
		put(t, l, on("a"), put(t, l, on("a"), 0))
		for _, after := range []uint64{0, 1, 3} {
			if _, err := l.Append(t.Context(), log.NewWrite(on("a"), after, nil)); !errors.Is(err, log.ErrConflict) {
				t.Errorf("after %d: got %v", after, err)
			}
		}
	},
	"too large a write is rejected, and is no outage": func(t *testing.T, l log.Log, plain *log.Stream) {
		_, err := l.Append(t.Context(), log.NewWrite(on("a"), 0, make([]byte, plain.JetStream().Conn().MaxPayload())))
		if !errors.Is(err, log.ErrRejected) || errors.Is(err, log.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
		put(t, l, on("a"), 0)
	},
	"a caller that has gone writes nothing": func(t *testing.T, l log.Log, _ *log.Stream) {
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := l.Append(gone, log.NewWrite(on("a"), 0, nil)); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		put(t, l, on("a"), 0)
	},
	"reads find what matches": func(t *testing.T, l log.Log, _ *log.Stream) {
		ctx := t.Context()
		put(t, l, on("a"), 0)
		put(t, l, on("b"), 0)
		put(t, l, on("a"), 1)
		one := func(r *log.Record, err error) []log.Record {
			if must(t, err); r == nil {
				return nil
			}
			return []log.Record{*r}
		}
		many := func(records []log.Record, err error) []log.Record { must(t, err); return records }
		wantRecords(t, "Last", one(l.Last(ctx, on("b"))), 2)
		wantRecords(t, "Last with a wildcard", one(l.Last(ctx, on("*"))), 3)
		wantRecords(t, "Last of nothing", one(l.Last(ctx, on("c"))))
		wantRecords(t, "Next", one(l.Next(ctx, on("a"), 2)), 3)
		wantRecords(t, "Next of everything", one(l.Next(ctx, log.Everything, 2)), 2)
		wantRecords(t, "Next past the end", one(l.Next(ctx, on("b"), 3)))
		wantRecords(t, "Scan", many(l.Scan(ctx, on("a"), 1, 9)), 1, 3)
		wantRecords(t, "a short Scan", many(l.Scan(ctx, log.Everything, 0, 2)), 1, 2)
		wantRecords(t, "Scan past the end", many(l.Scan(ctx, log.Everything, 4, 2)))
		wantRecords(t, "Lasts", l.Lasts(ctx, []string{on("a"), on("b"), on("c")}), 2, 3)
	},
	"the end covers what was acknowledged or read": func(t *testing.T, l log.Log, plain *log.Stream) {
		covers := func(subject string, seq uint64) {
			t.Helper()
			if end, err := l.End(t.Context(), subject); end < seq || err != nil {
				t.Errorf("the end is %d, %v; want %d", end, err, seq)
			}
		}
		covers(on("a"), put(t, l, on("a"), 0))
		untold := put(t, plain, on("b"), 0)
		_, err := l.Last(t.Context(), on("b"))
		must(t, err)
		covers(on("b"), untold)
	},
	"every follower gets each record, in order": func(t *testing.T, l log.Log, plain *log.Stream) {
		const writers, each = 40, 30
		// One keeps up, and the other is stuck until more has been written than a process remembers.
		quick, stuck := follow(t, l, 0, writers*each), follow(t, l, 0, 0)
		var writing sync.WaitGroup
		var acknowledged sync.Map
		for w := range writers {
			writing.Go(func() {
				for i := range each {
					// Some are too large for a batch.
					write := log.NewWrite(on(w*each+i), 0, bytes.Repeat([]byte{byte(w)}, 1+i/(each-1)*40_000))
					seq, err := l.Append(t.Context(), write)
					if acknowledged.Store(seq, write.Token()); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writing.Wait()
		for want, err := range log.All(t.Context(), plain, log.Everything, 1) {
			must(t, err)
			token, _ := acknowledged.LoadAndDelete(want.Seq)
			for _, got := range []log.Record{quick(), stuck()} {
				if got.Seq != want.Seq || got.Subject != want.Subject || got.Token() != token || !bytes.Equal(got.Data, want.Data) {
					t.Fatalf("got record %d on %s, want %d on %s", got.Seq, got.Subject, want.Seq, want.Subject)
				}
			}
		}
		for seq := range acknowledged.Range {
			t.Errorf("record %d was acknowledged, and is not stored", seq)
		}
	},
	"a follower finds a write that its process was not told of": func(t *testing.T, l log.Log, plain *log.Stream) {
		next := follow(t, l, put(t, l, on("before"), 0), 0)
		told, untold := put(t, l, on("told"), 0), put(t, plain, on("untold"), 0)
		wantRecords(t, "Follow", []log.Record{next(), next()}, told, untold)
	},
	"followers catch up on large records without losing the connection": func(t *testing.T, l log.Log, plain *log.Stream) {
		conn := plain.JetStream().Conn()
		for n := range 4 {
			_, err := plain.Append(t.Context(), log.NewWrite(on(n), 0, make([]byte, conn.MaxPayload()/2)))
			must(t, err)
		}
		var followers []func() log.Record
		for range 8 {
			followers = append(followers, follow(t, l, 0, 4))
		}
		for _, next := range followers {
			wantRecords(t, "Follow", []log.Record{next(), next(), next(), next()}, 1, 2, 3, 4)
		}
		if n := conn.Stats().Reconnects; n > 0 {
			t.Errorf("the connection was cut %d times", n)
		}
	},
}

func TestEveryLogKeepsItsPromises(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(testing.TB) site{"plain": external, "embedded": embedded} {
		for name, promise := range promises {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, err := store.Open(t.Context(), start(t).Conn, store.Create)
				must(t, err)
				promise(t, s.Log(store.Intents), s.Stream(store.Intents))
			})
		}
	}
}

func TestAWriteIsNotRepeatedOnceItsServerHasFailed(t *testing.T) {
	t.Parallel()
	unanswered, looks := log.NewStream(external(t).JetStream, store.Intents, 1), 0
	broken := fmt.Errorf("%w: its disk is full", log.ErrUnavailable)
	unanswered.Broken = func() error {
		if looks++; looks > 1 {
			return broken
		}
		return nil
	}
	if _, err := unanswered.Append(t.Context(), log.NewWrite(on("a"), 0, nil)); !errors.Is(err, broken) || looks != 2 {
		t.Errorf("after %d looks at the server: %v", looks, err)
	}
}
