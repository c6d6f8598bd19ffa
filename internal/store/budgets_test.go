package store_test

import (
	"fmt"
	"math/big"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/intents"
)

var errFull = intent.Refuse(intent.CodeOverBudget, "full")

func charge(amount, most int) []ledger.Charge {
	return []ledger.Charge{{Account: "a", Amount: big.NewRat(int64(amount), 1), Limits: []ledger.Limit{{Max: int64(most), Per: time.Hour, Refusal: errFull}}}}
}

func numbered(n int) intent.Ref {
	return intent.Ref{Tenant: caller.Tenant, ID: intent.NewID(keyOf(fmt.Sprint(n)))}
}

// reservation is a record with one entry of 1.
func reservation(id intent.ID) string {
	return fmt.Sprintf(`{"intent":%q,"amount":"1","at":%q}`, id, time.Now().Format(time.RFC3339Nano))
}

func sealed(s *state.State, record string) *nats.Msg {
	subject := budgets.AccountSubject(s.Keys.Chain, "a")
	return &nats.Msg{Subject: subject, Data: budgets.Seal(s.Keys.Chain, subject, []byte(record))}
}

func TestAnUnreadableReservationRefuses(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	s := at.open()
	flipped := sealed(s, reservation(numbered(0).ID))
	flipped.Data[len(flipped.Data)/2] ^= 1
	damaged := []*nats.Msg{flipped, {Subject: flipped.Subject, Data: []byte(reservation(numbered(0).ID))}}
	for _, record := range []string{`{"intent":`, `{}`, `{"amount":"1"}`, `{"amount":"-1","at":"2027-01-01T00:00:00Z"}`, `{"batch":[{}]}`} {
		damaged = append(damaged, sealed(s, record))
	}
	for n, msg := range damaged {
		book := at.open().Budgets
		ack, err := at.JetStream.PublishMsg(ctx, msg)
		must(t, err)
		_, err = at.JetStream.PublishMsg(ctx, sealed(s, reservation(numbered(0).ID)))
		must(t, err)
		for _, err := range []error{book.Afford(ctx, caller.Tenant, charge(1, 10)), book.Reserve(ctx, numbered(1), charge(1, 10))} {
			if refusal := intent.AsRefusal(err); refusal == nil || !strings.Contains(refusal.Message, "cannot be read") {
				t.Errorf("after record %d: got %v", n, err)
			}
		}
		must(t, s.Store.Remover(store.Ledger).Purge(ctx, msg.Subject, ack.Sequence+1))
		must(t, book.Afford(ctx, caller.Tenant, charge(9, 10)))
		must(t, s.Store.Remover(store.Ledger).Purge(ctx, msg.Subject, ack.Sequence+2))
	}
}

func TestALongAccountIsReadWholeInFewRequests(t *testing.T) {
	t.Parallel()
	const entries = 1500
	at := external(t)
	fill(at, entries)
	s := at.open()
	freed := withdraw(t, s, ask(t, s, "freed"))
	_, err := at.JetStream.PublishMsg(t.Context(), sealed(s, reservation(freed.ID)))
	must(t, err)

	book := at.open().Budgets
	before := at.Stats().OutMsgs
	must(t, book.Afford(t.Context(), caller.Tenant, charge(1, entries+1)))
	if err := book.Afford(t.Context(), caller.Tenant, charge(2, entries+1)); intent.AsRefusal(err) != errFull {
		t.Errorf("got %v", err)
	}
	if requests := at.Stats().OutMsgs - before; requests > entries/10 {
		t.Errorf("it took %d requests", requests)
	}
}

func TestRacingReservationsShareRecordsAndStayExact(t *testing.T) {
	t.Parallel()
	const most = 137
	at := external(t)
	processes := []*ledger.Book{at.open().Budgets, at.open().Budgets}
	var reserved atomic.Int32
	var calls sync.WaitGroup
	for n := range 5 * most {
		calls.Go(func() {
			if err := processes[n%2].Reserve(t.Context(), numbered(n), charge(1, most)); err == nil {
				reserved.Add(1)
			} else if intent.AsRefusal(err) != errFull {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	stream, err := at.JetStream.Stream(t.Context(), "LEDGER")
	must(t, err)
	if records := stream.CachedInfo().State.Msgs; reserved.Load() != most || records >= most {
		t.Errorf("%d reservations in %d records, want %d in fewer", reserved.Load(), records, most)
	}
	must(t, at.open().Budgets.Afford(t.Context(), caller.Tenant, charge(1, most+1)))
}

func TestRacingCallsMeetARateExactly(t *testing.T) {
	t.Parallel()
	const most = 137
	at := external(t)
	processes := []*budgets.Rates{budgets.NewRates(at.open().Store.Log(store.Rates)), budgets.NewRates(at.open().Store.Log(store.Rates))}
	var admitted atomic.Int32
	var calls sync.WaitGroup
	for n := range 5 * most {
		calls.Go(func() {
			if _, full, err := processes[n%2].Take(t.Context(), "payments", most, time.Hour, caller, fmt.Sprint(n)); err != nil {
				t.Error(err)
			} else if full.IsZero() {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	if admitted.Load() != most {
		t.Errorf("%d calls were admitted, want %d", admitted.Load(), most)
	}
}

// fill stores reservations one to a record, and the last event of the intent that succeeded with each.
func fill(at site, entries int) {
	s := at.open()
	for n := range entries {
		id := numbered(n).ID
		_, err := at.JetStream.PublishMsgAsync(sealed(s, reservation(id)))
		must(at.t, err)
		_, err = at.JetStream.PublishAsync(intents.Subject(caller.Tenant, id.Key()),
			fmt.Appendf(nil, `{"type":"answered","status":"succeeded","about":{"tenant":%q,"intent":%q}}`, caller.Tenant, id))
		must(at.t, err)
		if n%1000 == 999 || n == entries-1 {
			<-at.JetStream.PublishAsyncComplete()
		}
	}
}

// BenchmarkLongAccount times a new process's first call, its first over-budget call, and the slowest call that fits meanwhile.
func BenchmarkLongAccount(b *testing.B) {
	for _, entries := range []int{50_000, 500_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			at := external(b)
			fill(at, entries)
			for b.Loop() {
				book := at.open().Budgets
				start := time.Now()
				must(b, book.Afford(b.Context(), caller.Tenant, charge(1, 2*entries)))
				b.ReportMetric(time.Since(start).Seconds(), "s/first-call")

				refused, slowest := make(chan error, 1), time.Duration(0)
				start = time.Now()
				go func() { refused <- book.Afford(b.Context(), caller.Tenant, charge(2*entries, 2*entries)) }()
				for tick := time.Tick(20 * time.Millisecond); len(refused) == 0; <-tick {
					asked := time.Now()
					must(b, book.Reserve(b.Context(), numbered(-1), charge(1, 2*entries)))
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
	book := embedded(b).open().Budgets
	var next atomic.Int64
	var callers sync.WaitGroup
	b.ResetTimer()
	for range 64 {
		callers.Go(func() {
			for n := int(next.Add(1)); n <= b.N; n = int(next.Add(1)) {
				if err := book.Reserve(b.Context(), numbered(n), charge(1, b.N)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	callers.Wait()
}
