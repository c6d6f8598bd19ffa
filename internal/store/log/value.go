package log

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// codec leaves JSON that came from elsewhere spelled as it was.
var codec = json.JoinOptions(jsonv1.FormatDurationAsNano(true), jsontext.PreserveRawStrings(true))

// Encode returns a value as records hold it, on one line.
func Encode[T any](value T) ([]byte, error) { return json.Marshal(value, codec) }

// Decode is the reverse of Encode. Its result is never nil.
func Decode[T any](data []byte) (*T, error) {
	value := new(T)
	return value, json.Unmarshal(data, value, codec)
}

// Get returns a subject's newest value and its sequence, or nil and zero.
// With a sequence, an error means that the record cannot be decoded.
func Get[T any](ctx context.Context, l Log, subject string) (value *T, seq uint64, err error) {
	record, err := l.Last(ctx, subject)
	if record == nil {
		return nil, 0, err
	}
	if value, err = Decode[T](record.Data); err != nil {
		return nil, record.Seq, err
	}
	return value, record.Seq, nil
}

// Hint is Get for a value whose loss costs only time: one that is missing or cannot be decoded is zero.
func Hint[T any](ctx context.Context, l Log, subject string) (hint T, seq uint64, err error) {
	value, seq, err := Get[T](ctx, l, subject)
	if value != nil {
		hint = *value
	}
	if seq > 0 {
		err = nil
	}
	return hint, seq, err
}

// Put appends a value, as [Log.Append] does.
func Put[T any](ctx context.Context, l Log, subject string, after uint64, value T) (seq uint64, err error) {
	return PutFor(ctx, l, subject, after, value, 0)
}

// PutFor is Put for a value that is [Write.Expiring].
func PutFor[T any](ctx context.Context, l Log, subject string, after uint64, value T, ttl time.Duration) (seq uint64, err error) {
	data, err := Encode(value)
	if err != nil {
		return 0, err
	}
	return l.Append(ctx, NewWrite(subject, after, data).Expiring(ttl))
}
