package policy

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// Charges returns what the calls would take from the budgets together. Any error is a Refusal.
func (p *Policy) Charges(calls []intent.Call) (all []ledger.Charge, err error) {
	at := map[string]int{}
	for _, call := range calls {
		tool := p.Tool(call.Tool)
		if tool == nil {
			return nil, intent.Refuse(intent.CodeToolChanged, "The tool %s is gone.", call.Tool)
		}
		charges, err := tool.Charges(call)
		if err != nil {
			return nil, err
		}
		for _, charge := range charges {
			if i, seen := at[charge.Account]; seen {
				all[i].Amount = new(big.Rat).Add(all[i].Amount, charge.Amount)
			} else {
				at[charge.Account], all = len(all), append(all, charge)
			}
		}
	}
	return all, nil
}

// A Total is an amount over the steps of a plan.
type Total struct {
	// Of is a tool or a named budget, and Sum the expression. For is the value of the budget's by, where that is an expression.
	Of, Sum, For string
	Amount       *big.Rat
	Steps        int
}

// Totals adds up what the calls' budgets sum, and the numbers that their rules weigh, so that no amount hides in small steps.
func (p *Policy) Totals(calls []intent.Call) (totals []Total) {
	for _, call := range calls {
		tool := p.Tool(call.Tool)
		if tool == nil {
			continue
		}
		for _, one := range tool.amounts(call) {
			if i := slices.IndexFunc(totals, func(t Total) bool { return t.Of == one.Of && t.Sum == one.Sum && t.For == one.For }); i >= 0 {
				totals[i].Amount.Add(totals[i].Amount, one.Amount)
				totals[i].Steps++
			} else {
				totals = append(totals, one)
			}
		}
	}
	return totals
}

func (t *Tool) amounts(call intent.Call) (amounts []Total) {
	scope := Scope(call, "")
	add := func(total Total, sum *expr.Expr) {
		var err error
		if total.Amount, err = sum.Number(scope); err == nil && !slices.ContainsFunc(amounts, func(other Total) bool {
			return other.Sum == total.Sum && (total.Of == t.Name && total.For == "" || other.Of == total.Of && other.For == total.For)
		}) {
			total.Steps = 1
			amounts = append(amounts, total)
		}
	}
	for _, b := range t.budgets {
		total := Total{Of: cmp.Or(b.Name, t.Name), Sum: b.Sum}
		if b.by != nil {
			total.For, _ = b.by.Text(scope) // The call was admitted.
		}
		if b.sum != nil {
			add(total, b.sum)
		}
	}
	for _, r := range t.rules {
		for _, source := range slices.Sorted(maps.Keys(r.weighs())) {
			add(Total{Of: t.Name, Sum: source}, r.weighs()[source])
		}
	}
	return amounts
}

// weighed compiles the numbers that a condition compares by size. A formula stands for the fields in it.
func weighed(when *expr.Expr, env *expr.Env) map[string]*expr.Expr {
	sums, paths := map[string]*expr.Expr{}, when.Weighs()
	add := func(source string) *expr.Expr {
		sum, err := env.Compile(source, expr.Number)
		if err != nil {
			return nil
		}
		sums[source] = sum
		return sum
	}
	for _, source := range when.Formulas() {
		for _, used := range add(source).Paths() {
			if i := slices.IndexFunc(paths, func(path expr.Path) bool { return slices.Equal(path, used) }); i >= 0 {
				paths = slices.Delete(paths, i, i+1)
			}
		}
	}
	for _, path := range paths {
		add(strings.Join(path, "."))
	}
	return sums
}
