package store_test

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func follow(t *testing.T, s *store.Store, buffer int) <-chan store.Record {
	records := make(chan store.Record, buffer)
	stop, err := s.Follow(t.Context(), 0, func(r store.Record) {
		select {
		case records <- r:
		case <-t.Context().Done():
		}
	})
	must(t, err)
	t.Cleanup(stop)
	return records
}

func TestEveryFollowerGetsWhatIsStoredInOrderAndOnce(t *testing.T) {
	t.Parallel()
	const writers, each = 40, 30
	conn, s := embed(t)
	x := openIntents(t, s)
	// One keeps up, and the other is stuck until more has been written than the process remembers.
	quick, stuck := follow(t, s, writers*each), follow(t, s, 0)
	var writing sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			for i := range each {
				ask(t, x, fmt.Sprint(w, " ", i), `{}`)
			}
			// This one loses a race but once, and is too large for a batch half of the time.
			ask(t, x, fmt.Sprint("contested ", w%2), `{"a":"`+strings.Repeat("a", w%2*40_000)+`"}`)
		})
	}
	writing.Wait()

	stored := follow(t, reopen(t, conn), 0)
	for seq := uint64(1); seq <= writers*each+2; seq++ {
		want := <-stored
		for _, got := range []store.Record{<-quick, <-stuck} {
			if diff := cmp.Diff(want.Event, got.Event, cmpopts.EquateEmpty()); got.Seq != seq || want.Event == nil || diff != "" {
				t.Fatalf("got record %d, want %d:\n%s", got.Seq, seq, diff)
			}
		}
	}
}

func TestAFollowerFindsAWriteThatItsProcessWasNotToldOf(t *testing.T) {
	t.Parallel()
	conn, s := embed(t)
	records := follow(t, s, 0)
	ask(t, openIntents(t, s), "told", `{}`)
	<-records
	untold := ask(t, openIntents(t, reopen(t, conn)), "untold", `{}`)
	if got := (<-records).Event.About.Intent; got != untold.ID {
		t.Errorf("got %s, want %s", got, untold.ID)
	}
}

// A read can be ahead of the view. If an outcome then counted as read, a retry of its call would ask for it a second time.
func TestTheViewIsBroughtAsFarAsAnyRead(t *testing.T) {
	t.Parallel()
	conn, s := embed(t)
	here := openIntents(t, s)
	in := ask(t, here, "call", `{}`)
	withdraw(t, openIntents(t, reopen(t, conn)), in)
	in, err := here.Get(t.Context(), in.Ref())
	must(t, err)
	if unread, err := here.Unread(t.Context(), in, time.Now()); !unread || err != nil {
		t.Errorf("the %s intent's outcome: unread = %t, %v", in.Status, unread, err)
	}
}

// A follower of the writing process is spared decoding, and must not be able to tell.
func TestAWriterHearsItsEventsAsAReaderReadsThem(t *testing.T) {
	t.Parallel()
	conn, s := embed(t)
	x, heard := openIntents(t, s), follow(t, s, 0)
	approver := intent.Principal{Tenant: caller.Tenant, Subject: "approver", Kind: intent.Person, ApproverClient: true, Roles: []string{"Approve"}}
	claim := intent.Claim{ID: "claim"}
	results := []string{`{"a":"é<"}`, `{"a": 1}`, `{"a":"\u00e9"}`}
	for _, result := range results {
		in := ask(t, x, result, `{}`)
		for _, step := range []store.Step{
			func(in *intent.Intent) (*intent.Event, error) {
				d := intent.Decision{Digest: in.Digest, Verdict: intent.Approve, By: approver, At: time.Now()}
				return in.Decide(d, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
			},
			func(in *intent.Intent) (*intent.Event, error) { return in.Claim(claim, time.Now()) },
			func(in *intent.Intent) (*intent.Event, error) {
				return in.Answer(claim, intent.Outcome{Status: intent.Succeeded, Result: intent.Result{JSON: []byte(result)}}, time.Now())
			},
		} {
			_, err := x.Change(t.Context(), in.Ref(), step)
			must(t, err)
		}
	}
	read := follow(t, reopen(t, conn), 0)
	// A monotonic reading would hold a deadline back while the machine sleeps.
	onTheWall := cmp.Comparer(func(a, b time.Time) bool { return a.Equal(b) && a == a.Round(0) && b == b.Round(0) }) //nolint:staticcheck // Only == sees that reading.
	for range 4 * len(results) {
		if diff := cmp.Diff((<-read).Event, (<-heard).Event, onTheWall, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestFollowersCatchUpOnLargeRecordsWithoutLosingTheConnection(t *testing.T) {
	t.Parallel()
	const records, followers = 4, 8
	conn, s := embed(t)
	for range records {
		_, err := conn.RequestWithContext(t.Context(), "nodgate.notes.filler", []byte(`{"a":"`+strings.Repeat("a", 4<<20)+`"}`))
		must(t, err)
	}
	var all []<-chan store.Record
	for range followers {
		all = append(all, follow(t, s, records))
	}
	for _, heard := range all {
		for range records {
			select {
			case <-heard:
			case <-time.After(time.Minute):
				t.Fatalf("a follower is stuck; the connection is %v", conn.Status())
			}
		}
	}
	if n := conn.Stats().Reconnects; n > 0 {
		t.Errorf("the connection was cut %d times", n)
	}
}
