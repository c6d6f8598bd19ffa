package approver

import (
	"context"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/reports"
)

// Reports returns what answers auditors.
func (a *Approver) Reports() *reports.Reporter { return a.opts.Reports }

// findings reads them from the intent's events, since the intent keeps only each person's latest.
func (a *Approver) findings(ctx context.Context, in *intent.Intent) (all []proof.Finding, err error) {
	var places []uint64
	for _, step := range in.History {
		if step.Type == intent.EventResolved {
			places = append(places, step.Seq)
		}
	}
	err = a.opts.Intents.EventsAt(ctx, places, func(e *intent.Event) {
		if r := e.Resolution; r != nil {
			all = append(all, proof.Finding{Subject: r.By.Subject, Name: r.By.Name, Outcome: r.Status, Reason: r.Reason})
		}
	})
	return all, err
}
