package arguments_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

// A decimal is coefficient × 10^exponent.
type decimal struct {
	coefficient *big.Int
	exponent    int
}

// A generator makes random values, and random spellings of them.
type generator struct{ *rand.Rand }

func (g generator) object(depth int) map[string]any {
	object := map[string]any{}
	for range g.IntN(5) {
		object[g.text()] = g.value(depth)
	}
	return object
}

func (g generator) value(depth int) any {
	switch kind := g.IntN(7); {
	case kind == 0 && depth > 0:
		return g.object(depth - 1)
	case kind == 1 && depth > 0:
		items := make([]any, g.IntN(4))
		for i := range items {
			items[i] = g.value(depth - 1)
		}
		return items
	case kind == 2:
		return g.text()
	case kind == 3:
		return []any{nil, true, false}[g.IntN(3)]
	case kind == 4:
		return decimal{big.NewInt(g.Int64N(21) - 10), g.IntN(3) - 1}
	default:
		return decimal{new(big.Int).Mul(big.NewInt(g.Int64()), big.NewInt(g.Int64N(2001)-1000)), g.IntN(81) - 40}
	}
}

func (g generator) text() string {
	alphabet := []rune("aA1e/\"\\\n\x00<é\u2028\uff21😀")
	runes := make([]rune, g.IntN(4))
	for i := range runes {
		runes[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(runes)
}

func (g generator) spell(value any) string {
	space := []string{"", "", " ", "\r\n\t"}
	return space[g.IntN(4)] + g.spellBare(value) + space[g.IntN(4)]
}

func (g generator) spellBare(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, g.spell(key)+":"+g.spell(value[key]))
		}
		g.Shuffle(len(parts), reflect.Swapper(parts))
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, g.spell(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case string:
		for _, r := range value {
			if r >= ' ' && r != '"' && r != '\\' && g.IntN(2) == 0 {
				parts = append(parts, string(r))
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
			}
		}
		return `"` + strings.Join(parts, "") + `"`
	case decimal:
		shift := g.IntN(41) - 20
		mantissa, _ := new(big.Rat).SetString(fmt.Sprintf("%de%d", value.coefficient, shift))
		return fmt.Sprintf([]string{"%se%d", "%sE%+04d"}[g.IntN(2)], mantissa.FloatString(max(-shift, 0)+g.IntN(3)), value.exponent-shift)
	case nil:
		return "null"
	default:
		return fmt.Sprint(value)
	}
}

// meaning decodes JSON with another parser than Canonical's, and its numbers as exact fractions.
func meaning(t *testing.T, raw []byte) any {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	var value any
	if err := dec.Decode(&value); err != nil {
		t.Fatalf("decode %q: %v", raw, err)
	}
	return exactly(value)
}

func exactly(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = exactly(member)
		}
	case []any:
		for i, item := range value {
			value[i] = exactly(item)
		}
	case json.Number:
		n, ok := new(big.Rat).SetString(value.String())
		if !ok { // Of what Canonical accepts, only zero can have an exponent too large for big.Rat.
			return json.Number("0")
		}
		return json.Number(n.RatString())
	}
	return value
}

func canonical(t testing.TB, raw string) []byte {
	t.Helper()
	value, err := arguments.Canonical([]byte(raw), roomy)
	if err != nil {
		t.Fatalf("Canonical(%q): %v", raw, err)
	}
	return value
}

func wantFaithful(t *testing.T, raw, got []byte) {
	t.Helper()
	if !reflect.DeepEqual(meaning(t, raw), meaning(t, got)) {
		t.Fatalf("%q changed its value to %q", raw, got)
	}
	if again := canonical(t, string(got)); !bytes.Equal(again, got) {
		t.Fatalf("%q is not canonical: it becomes %q", got, again)
	}
}

func TestEverySpellingHasOneFaithfulForm(t *testing.T) {
	t.Parallel()
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for range 2000 {
		value := g.object(3)
		one, other := g.spell(value), g.spell(value)
		got := canonical(t, one)
		wantFaithful(t, []byte(one), got)
		if !bytes.Equal(got, canonical(t, other)) {
			t.Fatalf("%q and %q have different forms", one, other)
		}
	}
}

func TestNeighbouringNumbersStayDistinct(t *testing.T) {
	t.Parallel()
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range 2000 {
		n := decimal{big.NewInt(g.Int64() | 1), g.IntN(81) - 40}
		form := func(n decimal) string { return string(canonical(t, g.spell(map[string]any{"n": n}))) }
		for _, neighbour := range []decimal{
			{new(big.Int).Add(n.coefficient, big.NewInt(1)), n.exponent},
			{new(big.Int).Neg(n.coefficient), n.exponent},
			{n.coefficient, n.exponent + 1},
		} {
			if form(n) == form(neighbour) {
				t.Fatalf("%v and %v are both %s", n, neighbour, form(n))
			}
		}
	}
}

func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{payment, `{"a":[-0.0e1,1E+2,"\ud83d\ude00"]}`, `{"a":1,"a":2}`, `{"a":1e999999999}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		original := bytes.Clone(raw)
		got, err := arguments.Canonical(raw, roomy)
		if !bytes.Equal(raw, original) {
			t.Fatal("the input was changed")
		}
		if err != nil {
			_ = wantReadable(t, err)
		} else if bytes.ContainsRune(raw, '{') {
			wantFaithful(t, raw, got)
		}
	})
}
