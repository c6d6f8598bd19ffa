package inbox

import (
	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/services/approver/reports"
)

// A callReport is one page of calls.
type callReport struct {
	auditForm
	Calls []*report.Call
}

func (b *inbox) reportPage(v *visit) error {
	form, q, err := v.auditForm("/calls")
	var page api.CallReport
	if err == nil {
		page, err = b.Approver.Reports().Calls(v.Context(), v.Person, q, v.field("cursor"), pageSize)
	}
	form.Meant, form.Behind = page.Meant, page.Behind
	form.continueAt(page.Next)
	return showAudit(v, "audit_calls", "Who approved what", callReport{form, page.Calls}, err)
}

func (b *inbox) reportCSV(v *visit) error {
	form, q, err := v.auditForm("/calls")
	if err == nil {
		err = b.download(v, "nodgate-calls.csv", report.CSVHeader, func(write func([]string)) error {
			return b.Approver.Reports().AllCalls(v.Context(), v.Person, q, func(calls []*report.Call) {
				for _, c := range calls {
					write(c.CSV())
				}
			})
		})
	}
	if err != nil {
		return showAudit(v, "audit_calls", "Who approved what", callReport{auditForm: form}, err)
	}
	return nil
}

func (b *inbox) overviewPage(v *visit) error {
	if v.field("from") == "" && v.field("until") == "" {
		v.Form.Set("from", "30d")
	}
	form, q, err := v.auditForm("/overview")
	var o api.Overview
	if err == nil {
		o, err = b.Approver.Reports().Overview(v.Context(), v.Person, q.Filter)
	}
	form.Behind = o.Behind
	return showAudit(v, "audit_overview", "Overview", struct {
		auditForm
		report.Overview
	}{form, o.Overview}, err)
}

// A dossier is one call, as an auditor may read it.
type dossier struct{ reports.Dossier }

// Details words a step. No entry of a call names anybody but its actor and the call's own asker.
func (d dossier) Details(step reports.Step) []string {
	return step.Details(func(string) string { return d.Asked.Label() })
}

func (b *inbox) dossierPage(v *visit) error {
	d, err := b.Approver.Reports().Dossier(v.Context(), v.Person, v.PathValue("id"))
	if err != nil {
		return err
	}
	return show(v, "audit_call", frame{Title: d.Tool, Tab: auditPath}, dossier{d})
}
