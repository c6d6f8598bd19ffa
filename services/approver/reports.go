package approver

import (
	"context"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/reports"
)

// Reports returns what answers auditors.
func (a *Approver) Reports() *reports.Reporter { return a.opts.Reports }

// findings returns them as a receipt has them.
func (a *Approver) findings(ctx context.Context, in *intent.Intent) (all []proof.Finding, err error) {
	given, err := a.Findings(ctx, in)
	for _, r := range given {
		all = append(all, proof.Finding{Subject: r.By.Subject, Name: r.By.Name, Outcome: r.Status, Reason: r.Reason})
	}
	return all, err
}
