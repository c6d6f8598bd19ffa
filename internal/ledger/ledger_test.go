package ledger_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
)

func TestAnAccountAgreesWithAddingEverythingUp(t *testing.T) {
	t.Parallel()
	limits := []ledger.Limit{
		{Max: 10, Per: 10 * time.Second, Refusal: intent.Refuse(intent.CodeOverBudget, "short")},
		{Max: 35, Per: time.Minute, Refusal: intent.Refuse(intent.CodeOverBudget, "long")},
	}
	type spent struct {
		tenths int64
		at     time.Time
		status intent.Status
	}
	verdicts := map[*intent.Refusal]int{}
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		var account ledger.Account
		var model []spent
		for step := range 400 {
			now = now.Add(time.Duration(random.IntN(3)) * time.Second)
			if i := len(model) - 1 - random.IntN(12); i >= 0 {
				if !model[i].status.Settled() {
					model[i].status = intent.Statuses[random.IntN(len(intent.Statuses))]
				}
				account.Settle(intent.ID(fmt.Sprint(i)), model[i].status)
			}
			tenths := random.Int64N(50)
			var want *intent.Refusal
			for _, limit := range slices.Backward(limits) {
				sum := tenths
				for _, s := range model {
					if now.Sub(s.at) < limit.Per && (s.status == intent.Succeeded || s.status == intent.Permitted || !s.status.Settled()) {
						sum += s.tenths
					}
				}
				if sum > 10*limit.Max {
					want = limit.Refusal
				}
			}
			charge := ledger.Charge{Amount: big.NewRat(tenths, 10), Limits: limits}
			account.Forget(charge.Window()+time.Duration(seed)*time.Second, now)
			if got := charge.Exceeded(func(per time.Duration) *big.Rat { return account.Spent(per, now) }); got != want {
				t.Fatalf("seed %d, step %d: got %v, want %v", seed, step, got, want)
			}
			if verdicts[want]++; want == nil {
				account.Add(ledger.Entry{Intent: intent.ID(fmt.Sprint(len(model))), Amount: charge.Amount, At: now})
				model = append(model, spent{tenths, now, intent.Running})
			}
		}
	}
	if len(verdicts) != 3 {
		t.Errorf("not every limit was reached: %v", verdicts)
	}
}

func TestARateNeverAdmitsMoreAndRefusesLittleLonger(t *testing.T) {
	t.Parallel()
	const calls, per = 20, time.Minute
	random, now := rand.New(rand.NewPCG(1, 0)), time.Unix(0, 0)
	var rate ledger.Rate
	var admitted []time.Time
	within := func(span time.Duration) int {
		return len(slices.DeleteFunc(slices.Clone(admitted), func(at time.Time) bool { return now.Sub(at) >= span }))
	}
	for range 3000 {
		now = now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
		next, full := rate.Take("", calls, per, now)
		if next != nil {
			if rate, admitted = *next, append(admitted, now); within(per) > calls {
				t.Fatalf("%d calls were admitted in a window", within(per))
			}
		} else if later, _ := rate.Take("", calls, per, full); later == nil || within(per+per/50) < calls {
			t.Fatalf("refused with %d calls in the window, until %v", within(per), full.Sub(now))
		}
	}
}

func TestATicketIsPaidForOnce(t *testing.T) {
	t.Parallel()
	now := time.Unix(0, 0)
	rate, _ := ledger.Rate{}.Take("first", 1, time.Minute, now)
	if next, full := rate.Take("first", 1, time.Minute, now); next != nil || !full.IsZero() {
		t.Errorf("the same ticket got %v and %v", next, full)
	}
	if _, full := rate.Forfeit("first").Take("first", 1, time.Minute, now); full.IsZero() {
		t.Error("a forfeited ticket was still good")
	}
}
