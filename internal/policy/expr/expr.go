// Package expr compiles and evaluates the CEL in a configuration. Variables are
// JSON, and expressions are type-checked against their shapes at start.
package expr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

// costLimit is enough to go through the longest default array a hundred times.
const costLimit = 1_000_000

// Shapes names the variables that expressions can use.
type Shapes map[string]arguments.Shape

// An Env compiles expressions over one set of variables.
type Env struct {
	shapes Shapes
	// check, if set, refuses the parts of variables that can never have a value.
	check func(Path) error
	// cel is built on first use, since most tools have no expressions.
	cel func() (*cel.Env, error)
}

var base = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(functions(), ext.Strings(), ext.Encoders(), ext.Lists(), ext.Sets(), ext.Math(),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.ASTValidators(cel.ValidateRegexLiterals(),
			cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()))...)
})

// NewEnv returns the environment with the variables of all the sets.
func NewEnv(sets ...Shapes) *Env {
	shapes := Shapes{}
	for _, set := range sets {
		maps.Copy(shapes, set)
	}
	return &Env{shapes: shapes, cel: sync.OnceValues(func() (*cel.Env, error) {
		env, err := base()
		if err != nil {
			return nil, err
		}
		objects := &objectTypes{Provider: env.CELTypeProvider(), fields: map[string]map[string]*types.Type{}}
		options := []cel.EnvOption{cel.CustomTypeProvider(objects)}
		for name, shape := range shapes {
			options = append(options, cel.Variable(name, objects.typeOf(shape)))
		}
		return env.Extend(options...)
	})}
}

// With returns an environment with more variables.
func (e *Env) With(more ...Shapes) *Env { return NewEnv(append(more, e.shapes)...).Checking(e.check) }

// Checking returns an environment that also refuses an expression if check refuses a part of a variable in it.
func (e *Env) Checking(check func(Path) error) *Env {
	return &Env{shapes: e.shapes, cel: e.cel, check: check}
}

// Declares reports whether name is a variable.
func (e *Env) Declares(name string) bool {
	_, ok := e.shapes[name]
	return ok
}

// A Want is the type that an expression must have.
type Want struct {
	name  string
	kinds []types.Kind
}

// The types that the configuration asks for.
var (
	Bool   = Want{"true or false", []types.Kind{types.BoolKind}}
	Number = Want{"a number", []types.Kind{types.IntKind, types.UintKind, types.DoubleKind}}
	Texts  = Want{"a string or a list of them", []types.Kind{types.StringKind, types.IntKind, types.ListKind, types.OpaqueKind}}
	Scalar = Want{"a string, number or boolean", []types.Kind{types.StringKind, types.IntKind, types.UintKind, types.DoubleKind, types.BoolKind}}
)

// An Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	program cel.Program
	shapes  Shapes
	ast     *cel.Ast
}

// parsing is held while an expression compiles: the parser fills caches that the whole process shares, and races on them.
var parsing sync.Mutex

// Compile parses and type-checks an expression.
func (e *Env) Compile(source string, want Want) (*Expr, error) {
	env, err := e.cel()
	if err != nil {
		return nil, err
	}
	parsing.Lock()
	checked, issues := env.Compile(source)
	parsing.Unlock()
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message, _, _ := strings.Cut(first.Message, " (in container")
		return nil, fmt.Errorf("%s, at column %d; the variables here are %s", message, first.Location.Column()+1, e.shapes)
	}
	if got := checked.OutputType(); want.kinds != nil && got.Kind() != types.DynKind && !slices.Contains(want.kinds, got.Kind()) {
		return nil, fmt.Errorf("is of type %s; it has to be %s", got, want.name)
	}
	program, err := env.Program(checked, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(compareStrictly))
	x := &Expr{program: program, shapes: e.shapes, ast: checked}
	return x, cmp.Or(err, x.checkPaths(e.check), x.checkZones())
}

// checkPaths covers has() too, where a wrong key is no error and leaves a rule that never matches.
func (x *Expr) checkPaths(check func(Path) error) (err error) {
	for _, path := range x.Paths() {
		if spelling := x.shapes[path[0]].Spelling; spelling != nil {
			err = cmp.Or(err, spelling().Check(path[1:]))
		}
		if check != nil {
			err = cmp.Or(err, check(path))
		}
	}
	return err
}

// zonedGetter matches the functions of a timestamp that take a time zone.
var zonedGetter = regexp.MustCompile(`^get(FullYear|Month|Date|DayOf\w+|Hours|Minutes|Seconds)$`)

// checkZones finds a misspelt time zone, which would otherwise refuse every call.
func (x *Expr) checkZones() error {
	for _, at := range ast.MatchDescendants(x.root(), ast.KindMatcher(ast.CallKind)) {
		if call := at.AsCall(); zonedGetter.MatchString(call.FunctionName()) && len(call.Args()) == 1 {
			zone, literal := call.Args()[0].AsLiteral().(types.String)
			if _, err := time.LoadLocation(string(zone)); literal && err != nil && !strings.Contains(string(zone), ":") {
				return fmt.Errorf("%q is not a time zone; write one such as Europe/Berlin, or +01:00", zone)
			}
		}
	}
	return nil
}

func (x *Expr) eval(scope Scope) (ref.Val, error) {
	value, _, err := x.program.Eval(&activation{scope: scope, shapes: x.shapes})
	return value, err
}

// Bool evaluates a condition.
func (x *Expr) Bool(scope Scope) (bool, error) {
	value, err := x.eval(scope)
	result, ok := value.(types.Bool)
	if err == nil && !ok {
		err = errors.New("the result is not " + Bool.name)
	}
	return bool(result), err
}

// Text evaluates a Scalar, and writes numbers in plain decimal.
func (x *Expr) Text(scope Scope) (string, error) {
	value, err := x.eval(scope)
	if err != nil {
		return "", err
	}
	return text(value)
}

// Texts evaluates a Scalar or a list of them. Null, and an optional without a value, stand for none.
func (x *Expr) Texts(scope Scope) ([]string, error) {
	value, err := x.eval(scope)
	if err != nil {
		return nil, err
	}
	return appendTexts(nil, value)
}

func appendTexts(texts []string, value ref.Val) (_ []string, err error) {
	switch value := value.(type) {
	case types.Null:
	case *types.Optional:
		if value.HasValue() {
			return appendTexts(texts, value.GetValue())
		}
	case traits.Lister:
		for each := value.Iterator(); err == nil && each.HasNext() == types.True; {
			texts, err = appendTexts(texts, each.Next())
		}
	default:
		one, err := text(value)
		return append(texts, one), err
	}
	return texts, err
}

func text(value ref.Val) (string, error) {
	switch value := value.(type) {
	case types.String:
		return string(value), nil
	case types.Bool:
		return strconv.FormatBool(bool(value)), nil
	}
	if text, ok := decimal(value); ok {
		return text, nil
	}
	return "", errors.New("the result is not " + Scalar.name)
}

// Number evaluates a Number exactly: 0.1 is one tenth.
func (x *Expr) Number(scope Scope) (*big.Rat, error) {
	value, err := x.eval(scope)
	if err != nil {
		return nil, err
	}
	text, _ := decimal(value)
	if number, ok := new(big.Rat).SetString(text); ok {
		return number, nil
	}
	return nil, errors.New("the result is not " + Number.name)
}

func decimal(value ref.Val) (string, bool) {
	switch value := value.(type) {
	case types.Int:
		return strconv.FormatInt(int64(value), 10), true
	case types.Uint:
		return strconv.FormatUint(uint64(value), 10), true
	case types.Double:
		return strconv.FormatFloat(float64(value), 'f', -1, 64), !math.IsInf(float64(value), 0) && !math.IsNaN(float64(value))
	}
	return "", false
}
