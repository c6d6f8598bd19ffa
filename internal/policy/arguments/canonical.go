// Package arguments turns the JSON that an agent sends into the one spelling that is hashed,
// shown to approvers and sent to the backend, and checks it against a tool's schema.
package arguments

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits bound the arguments of one call. Each is inclusive, and zero does not mean unlimited.
type Limits struct {
	// Bytes bounds both the input and its canonical form.
	Bytes int
	// Depth counts nested objects and arrays: {} is 1 and {"a":[]} is 2.
	Depth       int
	ArrayLength int
}

// Canonical returns the one spelling of a JSON object; empty input and null stand for {}.
// Whitespace, key order and strings follow RFC 8785. Numbers do not, since the RFC rounds them:
// they keep their exact value, in plain decimal. Any error is an *Error.
func Canonical(raw []byte, limits Limits) (jsontext.Value, error) {
	if len(raw) > limits.Bytes {
		return nil, overLimit("", "%d bytes is over the limit of %d bytes", len(raw), limits.Bytes)
	}
	if trimmed := bytes.Trim(raw, whitespace); len(trimmed) == 0 || string(trimmed) == "null" {
		return jsontext.Value("{}"), nil
	}
	value, err := respellNumbers(raw, limits)
	if err != nil {
		return nil, err
	}
	if err := value.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, syntaxError(err)
	}
	if len(value) > limits.Bytes {
		return nil, outgrown(limits)
	}
	return value, nil
}

const whitespace = " \t\r\n"

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// respellNumbers copies raw with its numbers in plain decimal, checking syntax and limits on the way.
func respellNumbers(raw []byte, limits Limits) (jsontext.Value, error) {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(raw))
	if dec.PeekKind() != '{' {
		return nil, malformed("", "must be a JSON object")
	}

	out := make([]byte, 0, len(raw))
	copied, numberBytes := 0, 0
	for {
		var number jsontext.Value
		var err error
		if dec.PeekKind() == '0' {
			number, err = dec.ReadValue()
		} else {
			_, err = dec.ReadToken()
		}
		if err != nil {
			return nil, syntaxError(err)
		}
		if err := checkShape(dec, limits); err != nil {
			return nil, err
		}
		end := int(dec.InputOffset())
		if dec.StackDepth() == 0 {
			if len(bytes.TrimLeft(raw[end:], whitespace)) > 0 {
				return nil, malformed("", "invalid JSON: text follows the object")
			}
			return append(out, raw[copied:end]...), nil
		}
		if number == nil {
			continue
		}
		out = append(out, raw[copied:end-len(number)]...)
		start := len(out)
		var fits bool
		if out, fits = appendPlain(out, number); !fits {
			return nil, overLimit(dec.StackPointer(), "written out, the number is over the limit of %d digits", maxDigits)
		}
		// Only numbers can grow, so this keeps the copy within twice the limit.
		if numberBytes += len(out) - start; numberBytes > limits.Bytes {
			return nil, outgrown(limits)
		}
		copied = end
	}
}

// checkShape applies the depth and array limits to the token that was just read.
func checkShape(dec *jsontext.Decoder, limits Limits) error {
	depth := dec.StackDepth()
	if depth > limits.Depth {
		return overLimit(dec.StackPointer(), "nesting is over the limit of %d levels", limits.Depth)
	}
	if kind, length := dec.StackIndex(depth); kind == '[' && length > int64(limits.ArrayLength) {
		return overLimit(dec.StackPointer().Parent(), "the array is over the limit of %d items", limits.ArrayLength)
	}
	return nil
}

func outgrown(limits Limits) *Error {
	return overLimit("", "over the limit of %d bytes once numbers are written without exponents", limits.Bytes)
}

func syntaxError(err error) *Error {
	var at jsontext.Pointer
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at, err = syntax.JSONPointer, syntax.Err
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return malformed(at, "duplicate key; send it once")
	}
	return malformed(at, "invalid JSON: %v", err)
}
