package store_test

import (
	"fmt"
	"log/slog"
	"math/big"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/store"
)

const accountSubject = "nodgate.ledger.account.a"

var errFull = intent.Refuse(intent.CodeOverBudget, "full")

func charge(amount, most int) []ledger.Charge {
	return []ledger.Charge{{Account: "a", Amount: big.NewRat(int64(amount), 1), Limits: []ledger.Limit{{Max: int64(most), Per: time.Hour, Refusal: errFull}}}}
}

func numbered(n int) intent.Ref {
	return intent.Ref{Tenant: caller.Tenant, ID: intent.NewID(intent.Hasher("secret").IdempotencyKey(caller, fmt.Sprint(n)))}
}

// reservation is an entry of 1 as format 1 stores it.
func reservation(id intent.ID) []byte {
	return fmt.Appendf(nil, `{"intent":%q,"amount":"1","at":%q}`, id, time.Now().Format(time.RFC3339Nano))
}

func jetStream(t testing.TB, conn *store.Conn) jetstream.JetStream {
	js, err := jetstream.New(conn.Conn)
	must(t, err)
	return js
}

// unsynced connects to a server that is quick to fill.
func unsynced(t testing.TB) *store.Conn {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.ReadyForConnections(time.Minute)
	conn, err := store.Dial(config.NATS{URL: s.ClientURL(), Replicas: 1, AllowUnsynced: true}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestAnUnreadableReservationRefuses(t *testing.T) {
	t.Parallel()
	for _, damaged := range []string{`{"intent":`, `{}`, `{"amount":"1"}`, `{"amount":"-1","at":"2027-01-01T00:00:00Z"}`, `{"batch":[{}]}`} {
		conn := unsynced(t)
		x, js := openIntents(t, reopen(t, conn)), jetStream(t, conn)
		ack, err := js.Publish(t.Context(), accountSubject, []byte(damaged))
		must(t, err)
		_, err = js.Publish(t.Context(), accountSubject, reservation(numbered(0).ID))
		must(t, err)
		for _, err := range []error{x.Afford(t.Context(), caller.Tenant, charge(1, 10)), x.Charge(t.Context(), numbered(1), charge(1, 10))} {
			if refusal := intent.AsRefusal(err); refusal == nil || !strings.Contains(refusal.Message, "cannot be read") {
				t.Errorf("after %s: got %v", damaged, err)
			}
		}
		stream, err := js.Stream(t.Context(), "LEDGER")
		must(t, err)
		must(t, stream.Purge(t.Context(), jetstream.WithPurgeSequence(ack.Sequence+1)))
		must(t, x.Charge(t.Context(), numbered(1), charge(9, 10)))
	}
}

func TestALongAccountIsReadWholeInFewRequests(t *testing.T) {
	t.Parallel()
	const entries = 1500
	conn := unsynced(t)
	x := openIntents(t, reopen(t, conn))
	fill(t, conn, entries)
	freed := withdraw(t, x, ask(t, x, "freed", `{}`))
	_, err := jetStream(t, conn).Publish(t.Context(), accountSubject, reservation(freed.ID))
	must(t, err)

	x = openIntents(t, reopen(t, conn))
	before := conn.Stats().OutMsgs
	must(t, x.Afford(t.Context(), caller.Tenant, charge(1, entries+1)))
	if err := x.Afford(t.Context(), caller.Tenant, charge(2, entries+1)); intent.AsRefusal(err) != errFull {
		t.Errorf("got %v", err)
	}
	if requests := conn.Stats().OutMsgs - before; requests > entries/10 {
		t.Errorf("it took %d requests", requests)
	}
}

func TestRacingReservationsShareRecordsAndStayExact(t *testing.T) {
	t.Parallel()
	const most = 137
	conn := unsynced(t)
	processes := []*store.Intents{openIntents(t, reopen(t, conn)), openIntents(t, reopen(t, conn))}
	var reserved atomic.Int32
	var calls sync.WaitGroup
	for n := range 5 * most {
		calls.Go(func() {
			if err := processes[n%2].Charge(t.Context(), numbered(n), charge(1, most)); err == nil {
				reserved.Add(1)
			} else if intent.AsRefusal(err) != errFull {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	stream, err := jetStream(t, conn).Stream(t.Context(), "LEDGER")
	must(t, err)
	if records := stream.CachedInfo().State.Msgs; reserved.Load() != most || records >= most {
		t.Errorf("%d reservations in %d records, want %d in fewer", reserved.Load(), records, most)
	}
	must(t, openIntents(t, reopen(t, conn)).Afford(t.Context(), caller.Tenant, charge(1, most+1)))
}

// fill stores reservations one to a record, and the last event of the intent that succeeded with each.
func fill(t testing.TB, conn *store.Conn, entries int) {
	js := jetStream(t, conn)
	for n := range entries {
		id := numbered(n).ID
		_, err := js.PublishAsync(accountSubject, reservation(id))
		must(t, err)
		_, err = js.PublishAsync("nodgate.intent."+intent.Hash("tenant", caller.Tenant)[:24]+"."+string(id.Key()),
			fmt.Appendf(nil, `{"type":"answered","status":"succeeded","about":{"intent":%q}}`, id))
		must(t, err)
		if n%1000 == 999 || n == entries-1 {
			<-js.PublishAsyncComplete()
		}
	}
}

// BenchmarkLongAccount times a new process's first call, its first over-budget call, and the slowest call that fits meanwhile.
func BenchmarkLongAccount(b *testing.B) {
	for _, entries := range []int{50_000, 500_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			conn := unsynced(b)
			reopen(b, conn)
			fill(b, conn, entries)
			for b.Loop() {
				x := openIntents(b, reopen(b, conn))
				start := time.Now()
				must(b, x.Afford(b.Context(), caller.Tenant, charge(1, 2*entries)))
				b.ReportMetric(time.Since(start).Seconds(), "s/first-call")

				refused, slowest := make(chan error, 1), time.Duration(0)
				start = time.Now()
				go func() { refused <- x.Afford(b.Context(), caller.Tenant, charge(2*entries, 2*entries)) }()
				for tick := time.Tick(20 * time.Millisecond); len(refused) == 0; <-tick {
					asked := time.Now()
					must(b, x.Charge(b.Context(), numbered(-1), charge(1, 2*entries)))
					slowest = max(slowest, time.Since(asked))
				}
				if err := <-refused; intent.AsRefusal(err) != errFull {
					b.Fatal(err)
				}
				b.ReportMetric(time.Since(start).Seconds(), "s/first-refusal")
				b.ReportMetric(slowest.Seconds(), "s/slowest-other")
			}
		})
	}
}

// BenchmarkSharedBudget has 64 callers reserve from one account, with every write synced.
func BenchmarkSharedBudget(b *testing.B) {
	_, s := embed(b)
	x := openIntents(b, s)
	var next atomic.Int64
	var callers sync.WaitGroup
	b.ResetTimer()
	for range 64 {
		callers.Go(func() {
			for n := int(next.Add(1)); n <= b.N; n = int(next.Add(1)) {
				if err := x.Charge(b.Context(), numbered(n), charge(1, b.N)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	callers.Wait()
}
