//go:build unix

package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/nodgate/nodgate/test/faults"
)

// budget has calls and permits race for more than there is. Then it asks for exactly what is left, and later for more.
func (w *world) budget(ctx context.Context, dice *rand.Rand) {
	account := &faults.Account{Name: fmt.Sprint("budget-", w.accounts.Add(1)), Max: budgetMax}
	var held atomic.Int64
	var racers []func()
	for range 4 {
		f, tool, roll := w.charge(ctx, account, 20+dice.IntN(30)), w.spenders[dice.IntN(len(w.spenders))], dice.IntN(100)
		h := f.ask(tool)
		racers = append(racers, func() {
			if holds(f.answer(h, roll)) {
				held.Add(int64(f.job.Amount))
			}
		})
	}
	together(racers...)
	w.takeTheRest(ctx, "draw", account, budgetMax-int(held.Load()))
}

// businessKey has different callers race for one key.
func (w *world) businessKey(ctx context.Context, dice *rand.Rand) {
	account := &faults.Account{Name: fmt.Sprint("invoice-", w.accounts.Add(1)), Max: 1, BusinessKey: true}
	var held atomic.Int64
	var racers []func()
	for range 3 {
		f, roll := w.charge(ctx, account, 1), dice.IntN(60)
		racers = append(racers, func() {
			h := f.ask("settle")
			if holds(f.answer(h, roll)) {
				held.Add(1)
			}
			if h.ID != "" {
				f.rememberKey("settle")
			}
		})
	}
	together(racers...)
	w.takeTheRest(ctx, "settle", account, 1-int(held.Load()))
}

func (w *world) charge(ctx context.Context, account *faults.Account, amount int) *flow {
	f := w.newFlow(ctx, true)
	f.job.Account, f.job.Amount = account, amount
	return f
}

func holds(ended handle) bool {
	return ended.Status == "succeeded" || ended.Status == "permitted" || ended.Status == "unknown"
}

// takeTheRest has to be let through, since all earlier calls have ended.
func (w *world) takeTheRest(ctx context.Context, tool string, account *faults.Account, left int) {
	if left > 0 {
		f := w.charge(ctx, account, left)
		f.job.Alone = true
		f.approve(f.ask(tool))
	}
	w.remember(func(w *world, ctx context.Context, _ *rand.Rand) {
		f := w.charge(ctx, account, 1)
		f.approve(f.ask(tool))
	})
}
