package log

import "context"

// A Remover takes records out of a log. Removing what is gone already is no error.
type Remover interface {
	// Erase removes a record and overwrites it on disk. NATS rewrites a whole file for that, and stores nothing meanwhile.
	Erase(ctx context.Context, seq uint64) error
	// Purge removes the records that match a filter, below a sequence. Their bytes stay until NATS compacts their file.
	Purge(ctx context.Context, filter string, below uint64) error
}

type removal struct {
	Seq    uint64 `json:"seq"`
	Filter string `json:"filter,omitempty"`
}

// Erase implements Remover.
func (s *Stream) Erase(ctx context.Context, seq uint64) error {
	err := s.remove(ctx, "MSG.DELETE", removal{Seq: seq})
	if err == nil {
		return nil
	}
	// Another process, or an attempt whose answer was lost, may have come first.
	if record, readErr := s.get(ctx, query{From: seq}); record == nil && readErr == nil {
		return nil
	}
	return err
}

// Purge implements Remover.
func (s *Stream) Purge(ctx context.Context, filter string, below uint64) error {
	if below == 0 {
		return nil // To NATS, zero means no bound.
	}
	return s.remove(ctx, "PURGE", removal{Filter: filter, Seq: below})
}

func (s *Stream) remove(ctx context.Context, verb string, what removal) error {
	return Persist(ctx, func(ctx context.Context) error {
		_, err := request(ctx, s, verb, what)
		return err
	})
}

// EraseBelow erases a subject's records below a sequence, oldest first, so that a crash cannot bring an older one back.
func EraseBelow(ctx context.Context, l Log, remover Remover, subject string, below uint64) error {
	for from := uint64(1); ; {
		record, err := l.Next(ctx, subject, from)
		if record == nil || record.Seq >= below {
			return err
		}
		if err := remover.Erase(ctx, record.Seq); err != nil {
			return err
		}
		from = record.Seq + 1
	}
}
