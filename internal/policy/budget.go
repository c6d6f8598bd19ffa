package policy

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

type budget struct {
	config.Budget
	// counters hold its spending. New spending goes to the first.
	counters []config.Counter
	// sum is nil for a count, and by for the caller or the tenant.
	sum, by *expr.Expr
}

func (c compiler) budgets(t *Tool, env *expr.Env) (budgets []budget) {
	for i, spec := range t.Spec.Budgets {
		c := c.at(strconv.Itoa(i))
		b := budget{Budget: spec, counters: countersOf(spec, t.Origin()), sum: c.at("sum").expr(env, spec.Sum, expr.Number)}
		if spec.By != "caller" && spec.By != "tenant" {
			written := c
			if spec.Name != "" {
				written.path = []string{"budgets", spec.Name}
			}
			b.by = written.at("by").expr(env, spec.By, expr.Scalar)
		}
		if slices.ContainsFunc(budgets, b.conflicts) {
			c.ok(errors.New("counts in the same place as another of the tool's budgets, but something else; give both the same sum, by and was, or remove one"))
		}
		budgets = append(budgets, b)
	}
	return budgets
}

// conflicts reports whether one entry would have to stand for two different charges.
func (b budget) conflicts(other budget) bool {
	return b.counters[0] == other.counters[0] && (b.Sum != other.Sum || b.By != other.By || !slices.Equal(b.counters, other.counters))
}

// countersOf lists where a budget's spending is. With was, new spending stays in the old place,
// so that processes on the old file and on the new one see each other's.
func countersOf(spec config.Budget, origin string) (counters []config.Counter) {
	own := config.Counter{Tool: origin, Sum: spec.Sum, By: spec.By}
	if spec.Name != "" {
		own = config.Counter{Budget: spec.Name, By: spec.By}
	}
	for _, was := range spec.Was {
		if was.Tool == "" && was.Budget == "" {
			was.Tool, was.Budget = own.Tool, own.Budget
		}
		if !slices.Contains(counters, was) {
			counters = append(counters, was)
		}
	}
	if counters == nil {
		return []config.Counter{own}
	}
	return counters
}

// Charges returns what a call would take from the tool's budgets, its business
// key among them as a budget of one. Any error is a Refusal.
func (t *Tool) Charges(call intent.Call) ([]ledger.Charge, error) {
	if len(t.budgets) == 0 && t.unique == nil {
		return nil, nil
	}
	var charges []ledger.Charge
	if t.unique != nil {
		keys, err := t.businessKeys(call)
		if err != nil {
			return nil, err
		}
		var accounts []string
		for _, key := range keys {
			accounts = append(accounts, account(call.Caller.Tenant, t.Origin(), "unique", key))
		}
		charges = append(charges, newCharge(accounts, big.NewRat(1, 1), ledger.Limit{Max: 1, Per: t.Spec.Unique.For, Refusal: t.Duplicate()}))
	}
	scope := Scope(call, "")
	for _, b := range t.budgets {
		for _, subject := range b.payers(call.Caller) {
			charge, err := b.charge(call, scope, subject)
			if err != nil {
				return nil, err
			}
			// Budgets that differ only in max and per, such as a daily and a monthly one, share their entries.
			if i := slices.IndexFunc(charges, func(c ledger.Charge) bool { return c.Account == charge.Account }); i >= 0 {
				charges[i].Limits = append(charges[i].Limits, charge.Limits...)
			} else {
				charges = append(charges, charge)
			}
		}
	}
	return charges, nil
}

// payers has both subjects of a caller with an alias, since earlier spending can be under either.
func (b budget) payers(caller intent.Principal) []string {
	if b.By == "caller" {
		return caller.Subjects()
	}
	return []string{caller.Subject}
}

func (b budget) charge(call intent.Call, scope expr.Scope, subject string) (charge ledger.Charge, err error) {
	amount, counted, keys := big.NewRat(1, 1), "calls", []string{""}
	if b.sum != nil {
		counted = "in " + b.Sum
		amount, err = b.sum.Number(scope)
	}
	if b.By == "caller" {
		keys[0] = subject
	} else if b.by != nil && err == nil {
		keys[0], err = b.by.Text(scope)
		keys = spellings(keys[0])
	}
	if err != nil {
		return charge, unevaluable("a budget", err)
	}
	if amount.Sign() < 0 {
		return charge, intent.Refuse(intent.CodeOverBudget, "%s is negative, and a budget cannot be refilled.", b.Sum)
	}
	var accounts []string
	for _, c := range b.counters {
		for _, key := range keys {
			if c.Budget != "" {
				accounts = append(accounts, account(call.Caller.Tenant, "", "named budget", c.Budget, c.By, key))
			} else {
				accounts = append(accounts, account(call.Caller.Tenant, c.Tool, "budget", c.Sum, c.By, key))
			}
		}
	}
	return newCharge(accounts, amount, ledger.Limit{
		Max: int64(b.Max), Per: b.Per,
		Refusal: intent.Refuse(intent.CodeOverBudget, "This call would pass the %s of %d %s per %s, for each %s.",
			strings.TrimSpace("budget "+b.Name), b.Max, counted, Span(b.Per), b.By),
	}), nil
}

func newCharge(accounts []string, amount *big.Rat, limit ledger.Limit) ledger.Charge {
	return ledger.Charge{Account: accounts[0], Earlier: accounts[1:], Amount: amount, Limits: []ledger.Limit{limit}}
}

func account(parts ...string) string { return intent.Hash(parts...)[:32] }

// Span writes a duration as a configuration would: 24h, not 24h0m0s.
func Span(d time.Duration) string {
	text := d.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// FitsEmptyBudgets returns the Refusal of a call that no budget could ever hold.
func (t *Tool) FitsEmptyBudgets(call intent.Call) error {
	charges, err := t.Charges(call)
	for _, charge := range charges {
		if refusal := charge.Exceeded(func(time.Duration) *big.Rat { return new(big.Rat) }); refusal != nil {
			return refusal
		}
	}
	return err
}
