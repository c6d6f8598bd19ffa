package intents

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
)

// Findings returns every finding that was given on an intent, in order. The intent itself keeps only each person's last.
func (s *Store) Findings(ctx context.Context, in *intent.Intent) (findings []intent.Resolution, err error) {
	for _, step := range in.History {
		if step.Type != intent.EventResolved {
			continue
		}
		stored, err := s.Log.Next(ctx, subjectOf(in.Ref()), step.Seq)
		if stored == nil {
			return findings, err
		}
		r, err := s.Open(ctx, s.Parse(*stored))
		if err != nil {
			return nil, err
		}
		if r.Seq == step.Seq && r.Event != nil && r.Event.Resolution != nil {
			findings = append(findings, *r.Event.Resolution)
		}
	}
	return findings, nil
}
