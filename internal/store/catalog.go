package store

import (
	"context"
	"errors"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/catalog"
)

const (
	catalogSubjects = metaSubjects + "catalog." // backend name
	maxEntryBytes   = 64 << 20
	// headerRoom is kept free in a message for the headers of a write.
	headerRoom = 1 << 10
)

// ErrListingTooLarge means that an upstream's definitions do not fit in one NATS message.
var ErrListingTooLarge = errors.New("the definitions do not fit in a NATS message")

// CatalogEntry returns what is known of an upstream, which is zero before its first listing.
func (s *Store) CatalogEntry(ctx context.Context, backend string) (entry catalog.Entry, revision uint64, err error) {
	msg, err := s.last(ctx, metaStream, catalogSubjects+backend)
	if msg == nil {
		return entry, 0, err
	}
	if size, err := s2.DecodedLen(msg.data); err != nil || size > maxEntryBytes {
		return entry, 0, errors.New("the stored tool definitions cannot be read")
	}
	data, err := s2.Decode(nil, msg.data)
	if err != nil {
		return entry, 0, err
	}
	decoded, err := decode[catalog.Entry](data)
	return *decoded, msg.seq, err
}

// RecordListing adds a listing to an upstream's entry. Of all executors, one gets each sighting.
func (s *Store) RecordListing(ctx context.Context, backend string, listing catalog.Listing) ([]catalog.Sighting, error) {
	for {
		entry, revision, err := s.CatalogEntry(ctx, backend)
		if err != nil {
			return nil, err
		}
		entry, sightings, changed := entry.Record(listing)
		if !changed {
			return nil, nil
		}
		data, err := encode(entry)
		if err != nil {
			return nil, err
		}
		// Most definitions are in an entry twice, as first seen and as they are now.
		packed := s2.EncodeBetter(nil, data)
		if len(data) > maxEntryBytes || len(packed)*4/3 > s.MaxRecord()-headerRoom {
			return nil, ErrListingTooLarge
		}
		if _, err = s.write(ctx, newWrite(metaStream, catalogSubjects+backend, revision, packed)); err == nil {
			return sightings, nil
		} else if !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
}

// WatchCatalog calls changed for each entry that there is, and whenever one is written, until stop is called.
func (s *Store) WatchCatalog(ctx context.Context, changed func()) (stop func(), err error) {
	consumer, err := s.orderedConsumer(ctx, metaStream, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{catalogSubjects + "*"}, HeadersOnly: true, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	consuming, err := consumer.Consume(func(jetstream.Msg) { changed() }, jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return nil, err
	}
	return consuming.Stop, nil
}
