package arguments

import (
	"bytes"
	"strconv"
)

// maxDigits bounds a number in plain decimal. A 256-bit integer has 78.
const maxDigits = 100

var zeros = bytes.Repeat([]byte("0"), maxDigits)

// appendPlain appends a valid JSON number in plain decimal, with no needless zero or sign.
// It reports false if that takes more than maxDigits, without doing the work.
func appendPlain(dst, number []byte) ([]byte, bool) {
	mantissa, negative := bytes.CutPrefix(number, []byte("-"))
	var exponent []byte
	if i := bytes.IndexAny(mantissa, "eE"); i >= 0 {
		mantissa, exponent = mantissa[:i], mantissa[i+1:]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	var scratch [maxDigits]byte
	digits := bytes.TrimLeft(append(append(scratch[:0], whole...), fraction...), "0")
	if len(digits) == 0 {
		return append(dst, '0'), true
	}

	// point is how many of the digits stand before the decimal point; it can lie outside them.
	point := int64(len(digits) - len(fraction))
	if exponent != nil {
		shift, err := strconv.ParseInt(string(exponent), 10, 32)
		if err != nil {
			return dst, false
		}
		point += shift
	}
	digits = bytes.TrimRight(digits, "0")
	count := int64(len(digits))
	if max(point, 1)+max(count-point, 0) > maxDigits {
		return dst, false
	}

	if negative {
		dst = append(dst, '-')
	}
	switch {
	case point <= 0:
		return append(append(append(dst, "0."...), zeros[:-point]...), digits...), true
	case point >= count:
		return append(append(dst, digits...), zeros[:point-count]...), true
	default:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), true
	}
}
