package inbox

import (
	"encoding/csv"
	"maps"
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

const auditPath = "/inbox/audit"

// searchFields are the parameters of entry.ParseFilter.
var searchFields = []string{"intent", "principal", "tool", "outcome", "from", "until"}

// An auditSearch is one page of entries, and the form that found them.
type auditSearch struct {
	Asked    url.Values
	Statuses []intent.Status
	Entries  []entry.Entry
	// Older is the address of the next page, if there is one, and CSV that of every match.
	Older, CSV string
}

func (b *inbox) auditor(handle handler) handler {
	return b.signedIn(func(v *visit) error {
		if !v.Person.Has(intent.RoleAudit) {
			return b.Approver.Audited(v.Person, intent.Refuse(intent.CodeMissingRole, "Reading the audit log takes the role %s.", intent.RoleAudit))
		}
		return handle(v)
	})
}

func (b *inbox) auditPage(v *visit) error {
	s := auditSearch{Asked: url.Values{}, Statuses: intent.Statuses}
	for _, name := range searchFields {
		if value := v.field(name); value != "" {
			s.Asked.Set(name, value)
		}
	}
	filter, err := entry.ParseFilter(v.Person.Tenant, v.field)
	var found auditlog.Page
	if err == nil {
		found, err = b.Audit.Browse(v.Context(), filter, v.field("cursor"), pageSize)
	}
	if v.alert = intent.AsRefusal(err); err != nil && v.alert == nil {
		return err
	}
	if filter.Outcome != "" {
		s.Asked.Set("outcome", string(filter.Outcome))
	}
	s.Entries, s.CSV = found.Entries, auditPath+".csv?"+s.Asked.Encode()
	if found.Next != "" {
		next := maps.Clone(s.Asked)
		next.Set("cursor", found.Next)
		s.Older = "?" + next.Encode()
	}
	return show(v, "audit", frame{Title: "Audit log", Tab: auditPath}, s)
}

// auditCSV streams every match.
func (b *inbox) auditCSV(v *visit) error {
	const rowsAtOnce = 1000
	filter, err := entry.ParseFilter(v.Person.Tenant, v.field)
	if err != nil {
		return err
	}
	found, err := b.Audit.Browse(v.Context(), filter, "", rowsAtOnce)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="nodgate-audit.csv"`)
	rows := csv.NewWriter(v.w)
	_ = rows.Write(entry.CSVHeader) // Writes fail only if the client has gone, which ends the search too.
	for {
		for i := range found.Entries {
			_ = rows.Write(found.Entries[i].CSV())
		}
		if rows.Flush(); found.Next == "" {
			return nil
		}
		if found, err = b.Audit.Browse(v.Context(), filter, found.Next, rowsAtOnce); err != nil {
			// The status has gone, and only a broken connection keeps a part from passing for the whole.
			_ = b.refusal(v, err)
			panic(http.ErrAbortHandler)
		}
	}
}

func (b *inbox) auditRoutes() map[string]handler {
	return map[string]handler{
		"GET /inbox/audit":     b.auditor(b.auditPage),
		"GET /inbox/audit.csv": b.auditor(b.auditCSV),
	}
}
