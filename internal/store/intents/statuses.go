package intents

import (
	"context"
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Statuses returns how many of a tenant's intents stand, without opening their text.
// It calls one that it cannot find succeeded, since retention may have removed it.
func (s *Store) Statuses(ctx context.Context, tenant string, ids []intent.ID) (map[intent.ID]intent.Status, error) {
	statuses, wanted := make(map[intent.ID]intent.Status, len(ids)), map[string][]intent.ID{}
	for _, id := range ids {
		if id.Valid() {
			subject := Subject(tenant, id.Key())
			wanted[subject] = append(wanted[subject], id)
		} else {
			statuses[id] = intent.Succeeded
		}
	}
	// Most have had an effect, and say so in their subject's last record. That frees nothing, so a stale answer or none does no harm.
	for subjects := range slices.Chunk(slices.Collect(maps.Keys(wanted)), log.MaxLasts) {
		for _, record := range s.Log.Lasts(ctx, subjects) {
			if e := s.Parse(record).Event; e != nil && e.Status.MayHaveHadEffect() {
				statuses[e.About.Intent] = e.Status
			}
		}
	}
	for subject, ids := range wanted {
		if ids = slices.DeleteFunc(ids, func(id intent.ID) bool { return statuses[id] != "" }); len(ids) == 0 {
			continue
		}
		for _, id := range ids {
			statuses[id] = intent.Succeeded
		}
		all, err := s.remains(ctx, subject, nil)
		if err != nil {
			return nil, err
		}
		for _, remains := range all {
			if in := remains.Intent; in != nil && statuses[in.ID] != "" {
				statuses[in.ID] = in.Status
			}
		}
	}
	return statuses, nil
}
