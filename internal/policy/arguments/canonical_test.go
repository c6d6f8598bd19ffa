package arguments_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

var roomy = arguments.Limits{Bytes: 64 << 10, Depth: 32, ArrayLength: 1000}

func TestCanonicalSpelling(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, raw, want string }{
		{"empty", "", `{}`},
		{"blank", " \r\n", `{}`},
		{"null", " null\n", `{}`},
		{"whitespace", "\t{ \"a\" :\r\n[ 1 , true , null ] }\n", `{"a":[1,true,null]}`},
		{"keys sort at every level", `{"b":[{"z":2,"y":1}],"a":{"d":1,"c":2}}`, `{"a":{"c":2,"d":1},"b":[{"y":1,"z":2}]}`},
		{"keys sort by UTF-16 unit", `{"\uff21":1,"\ud83d\ude00":2}`, `{"😀":2,"Ａ":1}`},
		{"escapes are minimal", `{"\u0061":"\/\u00e9\u003c\u000a\u001F\""}`, `{"a":"/é<\n\u001f\""}`},
		{"numbers in strings stay", `{"1.0":"1e3"}`, `{"1.0":"1e3"}`},
		{"one", `{"n":[1,1.0,1e0,10e-1,0.01E+2,1e-0000000000000]}`, `{"n":[1,1,1,1,1,1]}`},
		{"zero", `{"n":[0,-0,0.00,-0e-5,0e99999999999999999999]}`, `{"n":[0,0,0,0,0]}`},
		{"fractions", `{"n":[10.50,-0.50,1e-3,12.5e-3,1234e-2]}`, `{"n":[10.5,-0.5,0.001,0.0125,12.34]}`},
		{"beyond float64", `{"n":[9007199254740993,0.10000000000000000001,1e21]}`, `{"n":[9007199254740993,0.10000000000000000001,1000000000000000000000]}`},
		{"long spelling of a short number", `{"n":1.` + strings.Repeat("0", 5000) + `}`, `{"n":1}`},
	} {
		got, err := arguments.Canonical([]byte(tt.raw), roomy)
		if err != nil || string(got) != tt.want {
			t.Errorf("%s: got %s, %v; want %s", tt.name, got, err, tt.want)
		}
	}
}

func TestMalformedArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{
		`[]`:                       "must be a JSON object",
		`"{}"`:                     "must be a JSON object",
		`null null`:                "must be a JSON object",
		`{}{}`:                     "text follows the object",
		`{"a":1`:                   "invalid JSON",
		`{"a":01}`:                 "invalid JSON",
		`{"a":1e}`:                 "invalid JSON",
		`{"a":NaN}`:                "invalid JSON",
		`{1:2}`:                    "invalid JSON",
		`{"a":[1,]}`:               "invalid JSON",
		`{"a":1,"\u0061":1}`:       `argument "/a": duplicate key`,
		`{"a":[{"b":1,"b":2}]}`:    `argument "/a/0/b": duplicate key`,
		`{"\u001b":1,"\u001b":2}`:  `argument "/\x1b": duplicate key`,
		`{"a":"\ud800"}`:           `argument "/a": invalid JSON: invalid surrogate pair`,
		"{\"a\":\"\xff\"}":         "invalid UTF-8",
		"{\"\xed\xa0\x80\":false}": "invalid UTF-8",
	} {
		_, err := arguments.Canonical([]byte(raw), roomy)
		wantRefusal(t, err, false, want)
	}
}

func TestLimitsAtTheirBoundaries(t *testing.T) {
	t.Parallel()
	small := arguments.Limits{Bytes: 16, Depth: 3, ArrayLength: 2}
	narrow := arguments.Limits{Bytes: 1000, Depth: 3, ArrayLength: 2}
	for _, tt := range []struct {
		limits           arguments.Limits
		fits, over, want string
	}{
		{small, `{"a":"12345678"}`, `{"a":"123456789"}`, "17 bytes is over the limit of 16 bytes"},
		{small, strings.Repeat(" ", 16), strings.Repeat("x", 17), "limit of 16 bytes"},
		{small, `{"a":1e9}`, `{"a":1e10}`, "limit of 16 bytes once numbers"},
		{small, `{"a":1e9}`, `{"a":1e99}`, "limit of 16 bytes once numbers"},
		{narrow, `{"a":{"b":{}}}`, `{"a":{"b":{"c":{}}}}`, `"/a/b/c": nesting is over the limit of 3 levels`},
		{narrow, `{"a":[[1]]}`, `{"a":[[[]]]}`, `"/a/0/0": nesting`},
		{narrow, `{"a":[1,2],"b":1,"c":1}`, `{"a":[1,2,3]}`, `"/a": the array is over the limit of 2 items`},
		{narrow, `{"a":[[],{}]}`, `{"a":[[],{},[]]}`, `"/a": the array`},
		{roomy, `{"a":-1e99}`, `{"a":-1e100}`, `"/a": written out, the number is over the limit of 100 digits`},
		{roomy, `{"a":1e-99}`, `{"a":1e-100}`, "100 digits"},
		{roomy, `{"a":1.` + strings.Repeat("1", 99) + `}`, `{"a":1.` + strings.Repeat("1", 100) + `}`, "100 digits"},
		{roomy, `{"a":0e999999999}`, `{"a":1e999999999}`, "100 digits"},
		{roomy, `{"a":1e-9}`, `{"a":1e-18446744073709551617}`, "100 digits"},
	} {
		if _, err := arguments.Canonical([]byte(tt.fits), tt.limits); err != nil {
			t.Errorf("%s was refused: %v", tt.fits, err)
		}
		_, err := arguments.Canonical([]byte(tt.over), tt.limits)
		wantRefusal(t, err, true, tt.want)
	}
}

func TestLongKeysAreClippedInErrors(t *testing.T) {
	t.Parallel()
	_, err := arguments.Canonical([]byte(`{"`+strings.Repeat("é", 9000)+`":1e999}`), roomy)
	wantRefusal(t, err, true, `é…": written out`)
}

func wantRefusal(t *testing.T, err error, limit bool, text string) {
	t.Helper()
	refusal := wantReadable(t, err)
	if refusal.Limit != limit || !strings.Contains(refusal.Message, text) {
		t.Errorf("got %q (limit %t), want %q (limit %t)", refusal.Message, refusal.Limit, text, limit)
	}
}

func wantReadable(t *testing.T, err error) *arguments.Error {
	t.Helper()
	refusal, ok := errors.AsType[*arguments.Error](err)
	if !ok {
		t.Fatalf("got %v, want an *arguments.Error", err)
	}
	if m := refusal.Message; len(m) > 3000 || !utf8.ValidString(m) || strings.ContainsFunc(m, unicode.IsControl) {
		t.Errorf("not one short line of text: %q", m)
	}
	return refusal
}

const payment = `{"invoice_id": "INV-2041", "beneficiary": "Example Supplies", "amount_cents": 125000,
	"currency": "EUR", "lines": [{"sku": "B-1", "price": 10.50}, {"sku": "B-2", "price": 1239.5}]}`

func BenchmarkCanonical(b *testing.B) {
	for name, raw := range map[string]string{
		"payment": payment,
		"56KiB":   `{"payments":[` + strings.Repeat(payment+",", 299) + payment + `]}`,
	} {
		b.Run(name, func(b *testing.B) {
			input := []byte(raw)
			b.SetBytes(int64(len(input)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := arguments.Canonical(input, roomy); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
