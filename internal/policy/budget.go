package policy

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

type budget struct {
	config.Budget
	// sum is nil for a count, and by for the caller or the tenant.
	sum, by *expr.Expr
}

func (c compiler) budgets(specs []config.Budget, env *expr.Env) (budgets []budget) {
	for i, spec := range specs {
		c := c.at(strconv.Itoa(i))
		b := budget{Budget: spec, sum: c.at("sum").expr(env, spec.Sum, expr.Number)}
		if spec.By != "caller" && spec.By != "tenant" {
			b.by = c.at("by").expr(env, spec.By, expr.Scalar)
		}
		budgets = append(budgets, b)
	}
	return budgets
}

// Charges returns what a call would take from the tool's budgets, its business
// key among them as a budget of one. Any error is a Refusal.
func (t *Tool) Charges(call intent.Call) ([]ledger.Charge, error) {
	if len(t.budgets) == 0 && t.unique == nil {
		return nil, nil
	}
	var charges []ledger.Charge
	if key, unique, err := t.BusinessKey(call); err != nil {
		return nil, err
	} else if unique {
		charges = append(charges, ledger.Charge{
			Account: account(call, "unique", key), Amount: big.NewRat(1, 1),
			Limits: []ledger.Limit{{Max: 1, Per: t.Spec.Unique.For, Refusal: t.Duplicate()}},
		})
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
	amount, counted, key := big.NewRat(1, 1), "calls", ""
	if b.sum != nil {
		counted = "in " + b.Sum
		amount, err = b.sum.Number(scope)
	}
	if b.By == "caller" {
		key = subject
	} else if b.by != nil && err == nil {
		key, err = b.by.Text(scope)
		key = normalize(key)
	}
	if err != nil {
		return charge, unevaluable("a budget", err)
	}
	if amount.Sign() < 0 {
		return charge, intent.Refuse(intent.CodeOverBudget, "%s is negative, and a budget cannot be refilled.", b.Sum)
	}
	return ledger.Charge{Account: account(call, "budget", b.Sum, b.By, key), Amount: amount, Limits: []ledger.Limit{{
		Max: int64(b.Max), Per: b.Per,
		Refusal: intent.Refuse(intent.CodeOverBudget, "This call would pass the budget of %d %s per %s, for each %s.", b.Max, counted, Span(b.Per), b.By),
	}}}, nil
}

func account(call intent.Call, parts ...string) string {
	return intent.Hash(slices.Concat([]string{call.Caller.Tenant, call.Tool}, parts)...)[:32]
}

// BusinessKey returns the value that no two effects of the tool may share, if it has one. Any error is a Refusal.
func (t *Tool) BusinessKey(call intent.Call) (key string, unique bool, err error) {
	if t.unique == nil {
		return "", false, nil
	}
	if key, err = t.unique.Text(Scope(call, "")); err != nil {
		return "", false, unevaluable("unique", err)
	}
	return normalize(key), true, nil
}

// Duplicate is the refusal of a call whose business key is taken.
func (t *Tool) Duplicate() *intent.Refusal {
	return intent.Refuse(intent.CodeDuplicate, "Another call with the same %s is open, or may have taken effect within the last %s.",
		t.Spec.Unique.Key, Span(t.Spec.Unique.For))
}

// normalize keeps "inv-7 " from being another key than "INV-7".
func normalize(key string) string {
	return strings.TrimSpace(cases.Fold().String(norm.NFKC.String(key)))
}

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
