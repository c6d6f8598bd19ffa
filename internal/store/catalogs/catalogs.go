// Package catalogs keeps, in META, what each upstream has listed.
package catalogs

import (
	"context"
	"errors"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects      = "$KV.META.catalog." // backend name
	maxEntryBytes = 64 << 20
	// headerRoom is kept free in a message for the headers of a write.
	headerRoom = 1 << 10
)

// A Store holds one entry for each upstream.
type Store struct {
	Log log.Log
	// Stream is the same stream, for watching.
	Stream *log.Stream
	// MaxRecord returns the size of the largest record that NATS accepts.
	MaxRecord func() int64
}

// ErrListingTooLarge means that an upstream's definitions do not fit in one NATS message.
var ErrListingTooLarge = errors.New("the definitions do not fit in a NATS message")

// Entry returns what is known of an upstream, which is zero before its first listing.
func (s Store) Entry(ctx context.Context, backend string) (entry catalog.Entry, revision uint64, err error) {
	msg, err := s.Log.Last(ctx, subjects+backend)
	if msg == nil {
		return entry, 0, err
	}
	if size, err := s2.DecodedLen(msg.Data); err != nil || size > maxEntryBytes {
		return entry, 0, errors.New("the stored tool definitions cannot be read")
	}
	data, err := s2.Decode(nil, msg.Data)
	if err != nil {
		return entry, 0, err
	}
	decoded, err := log.Decode[catalog.Entry](data)
	return *decoded, msg.Seq, err
}

// Record adds a listing to an upstream's entry. Of all executors, one gets each sighting.
func (s Store) Record(ctx context.Context, backend string, listing catalog.Listing) ([]catalog.Sighting, error) {
	for {
		entry, revision, err := s.Entry(ctx, backend)
		if err != nil {
			return nil, err
		}
		entry, sightings, changed := entry.Record(listing)
		if !changed {
			return nil, nil
		}
		data, err := log.Encode(entry)
		if err != nil {
			return nil, err
		}
		// Most definitions are in an entry twice, as first seen and as they are now.
		packed := s2.EncodeBetter(nil, data)
		if len(data) > maxEntryBytes || len(packed)*4/3 > int(s.MaxRecord())-headerRoom {
			return nil, ErrListingTooLarge
		}
		if _, err = s.Log.Append(ctx, log.NewWrite(subjects+backend, revision, packed)); err == nil {
			return sightings, nil
		} else if !errors.Is(err, log.ErrConflict) {
			return nil, err
		}
	}
}

// Watch calls changed for each entry that there is, and whenever one is written, until stop is called.
func (s Store) Watch(ctx context.Context, changed func()) (stop func(), err error) {
	consuming, err := s.Stream.Consume(ctx, jetstream.OrderedConsumerConfig{FilterSubjects: []string{subjects + "*"}, HeadersOnly: true},
		func(jetstream.Msg) { changed() })
	if err != nil {
		return nil, err
	}
	return consuming.Stop, nil
}
