package expr

import (
	"math/big"
	"path"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"golang.org/x/text/currency"
)

func functions() []cel.EnvOption {
	two, amount := []*cel.Type{cel.StringType, cel.StringType}, []*cel.Type{cel.IntType, cel.StringType}
	return []cel.EnvOption{
		cel.Function("under",
			cel.Overload("under_string_string", two, cel.BoolType, cel.BinaryBinding(under)),
			cel.MemberOverload("string_under_string", two, cel.BoolType, cel.BinaryBinding(under))),
		cel.Function("diff", cel.Overload("diff_string_string", two, cel.StringType, cel.BinaryBinding(diff))),
		cel.Function("money",
			cel.Overload("money_int_string", amount, cel.StringType, money(isoDigits))),
		cel.Function("stripe_money",
			cel.Overload("stripe_money_int_string", amount, cel.StringType, money(stripeDigits))),
	}
}

// diff returns the lines that differ between two texts, in unified format.
func diff(before, after ref.Val) ref.Val {
	return types.String(udiff.Unified("before", "after", string(before.(types.String)), string(after.(types.String))))
}

// under reports whether a path, once cleaned, is a directory or inside it. A
// rule may be negated, so where the answer depends on the backend it is an error and not false.
func under(pathValue, dirValue ref.Val) ref.Val {
	name, dir := string(pathValue.(types.String)), string(dirValue.(types.String))
	slashed := strings.NewReplacer(`\`, "/")
	if strings.ContainsRune(name, 0) || root(slashed.Replace(name)) != root(slashed.Replace(dir)) {
		return types.NewErr("under() needs two paths of one kind: both absolute, both relative, both from ~ or both on a drive")
	}
	inside := contains(slashed.Replace(dir), slashed.Replace(name))
	if !strings.Contains(dir, `\`) && inside != contains(dir, name) {
		return types.NewErr("under() cannot tell whether a backslash separates directories")
	}
	return types.Bool(inside)
}

// root says what a path starts from. Paths with different roots may or may not overlap.
func root(name string) string {
	switch {
	case strings.HasPrefix(name, "/"), strings.HasPrefix(name, "~"):
		return name[:1]
	case len(name) > 1 && name[1] == ':':
		return ":"
	}
	return ""
}

func contains(dir, name string) bool {
	dir, name = path.Clean(dir), path.Clean(name)
	if dir == "." {
		return name != ".." && !strings.HasPrefix(name, "../")
	}
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// money writes an amount in a currency's smallest unit as people read it: 12000 EUR is "120.00 EUR".
func money(digitsOf func(code string) int) cel.OverloadOpt {
	return cel.BinaryBinding(func(minor, code ref.Val) ref.Val {
		unit, err := currency.ParseISO(string(code.(types.String)))
		if err != nil {
			return types.NewErr("money() needs an ISO 4217 currency code")
		}
		digits := digitsOf(unit.String())
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(digits)), nil)
		return types.String(new(big.Rat).SetFrac(big.NewInt(int64(minor.(types.Int))), scale).FloatString(digits) + " " + unit.String())
	})
}

// stripeDigits follows the amounts in Stripe's API, which differ from ISO 4217 for three currencies.
func stripeDigits(code string) int {
	switch code {
	case "MGA":
		return 0
	case "ISK", "UGX":
		return 2
	}
	return isoDigits(code)
}

// isoDigits follows ISO 4217, as banks do. x/text has CLDR's digits,
// which drop the cents of currencies such as IDR and would show 100 times the amount.
func isoDigits(code string) int {
	switch code {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	}
	return 2
}
