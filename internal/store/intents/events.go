package intents

import (
	"context"
	"slices"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// maxStride is how far apart two wanted records may be for a scan to be cheaper than a read of each.
const maxStride = 16

// EventsAt shows the events at some places of INTENTS, oldest first and with their text. It passes over those that retention has erased.
func (s *Store) EventsAt(ctx context.Context, places []uint64, show func(*intent.Event)) error {
	for places = slices.Compact(slices.Sorted(slices.Values(places))); len(places) > 0; {
		records, err := s.readFrom(ctx, places)
		if len(records) == 0 {
			return err
		}
		for _, stored := range records {
			i, wanted := slices.BinarySearch(places, stored.Seq)
			if places = places[i:]; !wanted {
				continue
			}
			places = places[1:]
			r, err := s.Open(ctx, s.Parse(stored))
			if err == nil && !r.erased {
				r.erased, err = s.destroyed(ctx, r.slot, r.At) // Open takes this process's own writes from memory.
			}
			if err != nil {
				return err
			} else if r.Event != nil && !r.erased {
				show(r.Event)
			}
		}
	}
	return nil
}

// readFrom returns records in a row from the first of the places on, or none at the end of the log.
func (s *Store) readFrom(ctx context.Context, places []uint64) ([]log.Record, error) {
	last := 0
	for last+1 < len(places) && places[last+1]-places[last] <= maxStride && places[last+1]-places[0] < window {
		last++
	}
	if last > 0 {
		// What a replica lacks, the leader has.
		if records, _ := s.Log.Scan(ctx, log.Everything, places[0], int(places[last]-places[0])+1); len(records) > 0 { //nolint:gosec // It is below window.
			return records, nil
		}
	}
	record, err := s.Log.Next(ctx, log.Everything, places[0])
	if record == nil {
		return nil, err
	}
	return []log.Record{*record}, nil
}
