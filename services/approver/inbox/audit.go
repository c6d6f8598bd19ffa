package inbox

import (
	"cmp"
	"encoding/csv"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/reports"
)

const auditPath = "/inbox/audit"

func (b *inbox) auditRoutes() map[string]handler {
	return map[string]handler{
		"GET /inbox/audit":            b.auditor(b.auditPage),
		"GET /inbox/audit.csv":        b.auditor(b.auditCSV),
		"GET /inbox/audit/calls":      b.auditor(b.reportPage),
		"GET /inbox/audit/calls.csv":  b.auditor(b.reportCSV),
		"GET /inbox/audit/calls/{id}": b.auditor(b.dossierPage),
		"GET /inbox/audit/overview":   b.auditor(b.overviewPage),
	}
}

func (b *inbox) auditor(handle handler) handler {
	return b.signedIn(func(v *visit) error {
		if err := b.Approver.Reports().Admit(v.Person); err != nil {
			return err
		}
		return handle(v)
	})
}

// An auditForm is what an auditor asked, and what the audit pages share.
type auditForm struct {
	// Page is the path below auditPath.
	Page  string
	Asked url.Values
	// Meant is whom the principal was taken for.
	Meant  *api.Meant
	Behind bool
	// Older is the address of the next page, if there is one.
	Older string
}

// auditForm reads a query. The form then has its times in full, so that paging and a download cover the range on the screen however late they come.
func (v *visit) auditForm(page string) (auditForm, reports.Query, error) {
	form := auditForm{Page: page, Asked: url.Values{}}
	q, err := reports.ParseQuery(v.Person.Tenant, v.field)
	read := map[string]string{
		"outcome": string(q.Outcome), "verdict": string(q.Verdict), "event": strings.Join(q.Events, ","),
		"from": entry.FormatTime(q.From), "until": entry.FormatTime(q.Until),
	}
	for _, name := range []string{"q", "intent", "principal", "tool", "event", "verdict", "outcome", "from", "until"} {
		if value := cmp.Or(read[name], v.field(name)); value != "" {
			form.Asked.Set(name, value)
		}
	}
	return form, q, err
}

// With returns the form's query with some fields changed, which are given as names and values in turn.
func (f auditForm) With(changes ...string) string { return withQuery("", f.Asked, changes...) }

// Range returns a query with only what all of the audit pages take.
func (f auditForm) Range() string {
	return f.With("q", "", "intent", "", "principal", "", "event", "", "verdict", "", "outcome", "")
}

func (f *auditForm) continueAt(cursor string) {
	if cursor != "" {
		f.Older = f.With("cursor", cursor)
	}
}

// A choice is a field with a few values.
type choice struct {
	Name, Label, Chosen string
	Values              []string
}

// Choice returns the field for events, verdicts or outcomes.
func (f auditForm) Choice(name, label string) choice {
	c := choice{Name: name, Label: label, Chosen: f.Asked.Get(name)}
	switch name {
	case "event":
		c.Values = slices.Sorted(slices.Values(entry.Events))
	case "verdict":
		c.Values = []string{string(intent.Approve), string(intent.Deny), string(intent.Amend)}
	default:
		for _, status := range intent.Statuses {
			c.Values = append(c.Values, string(status))
		}
	}
	if c.Chosen != "" && !slices.Contains(c.Values, c.Chosen) {
		c.Values = append(c.Values, c.Chosen) // An address can name several events.
	}
	return c
}

// showAudit shows a refusal above the form that caused it.
func showAudit[Content any](v *visit, name, title string, content Content, err error) error {
	if v.alert = intent.AsRefusal(err); err != nil && v.alert == nil {
		return err
	}
	return show(v, name, frame{Title: title, Tab: auditPath}, content)
}

// An auditSearch is one page of entries.
type auditSearch struct {
	auditForm
	Entries []entry.Entry
	Names   *reports.Directory
	// Erased is set if the entries are those of one call, which the store no longer has.
	Erased bool
}

// Details words an entry, with names.
func (s auditSearch) Details(e entry.Entry) []string { return e.Details(s.Names.Name) }

// Call returns the intent that was searched for, if the entries are all one's.
func (s auditSearch) Call() intent.ID {
	if !s.Asked.Has("intent") || len(s.Entries) == 0 || !s.Entries[0].Intent.Valid() ||
		slices.ContainsFunc(s.Entries, func(e entry.Entry) bool { return e.Intent != s.Entries[0].Intent }) {
		return ""
	}
	return s.Entries[0].Intent
}

func (b *inbox) auditSearch(v *visit) (s auditSearch, filter entry.Filter, err error) {
	var q reports.Query
	if s.auditForm, q, err = v.auditForm(""); err != nil {
		return s, filter, err
	}
	s.Behind = v.field("cursor") == "" && b.Approver.Reports().Behind(v.Context())
	if s.Names, err = b.Approver.Reports().Directory(v.Context(), v.Person); err == nil {
		s.Meant, err = s.Names.Resolve(&q.Filter)
	}
	return s, q.Filter, err
}

func (b *inbox) auditPage(v *visit) error {
	s, filter, err := b.auditSearch(v)
	if err == nil {
		var found auditlog.Page
		found, err = b.Audit.Browse(v.Context(), filter, v.field("cursor"), pageSize)
		s.Entries = found.Entries
		s.continueAt(found.Next)
	}
	if id := s.Call(); id != "" {
		s.Erased, err = b.Approver.Reports().Erased(v.Context(), intent.Ref{Tenant: v.Person.Tenant, ID: id})
	}
	return showAudit(v, "audit", "Audit log", s, err)
}

func (b *inbox) auditCSV(v *visit) error {
	const rowsAtOnce = 1000
	s, filter, err := b.auditSearch(v)
	if err != nil {
		return showAudit(v, "audit", "Audit log", s, err)
	}
	return b.download(v, "nodgate-audit.csv", entry.CSVHeader, func(write func([]string)) error {
		for cursor, more := "", true; more; more = cursor != "" {
			found, err := b.Audit.Browse(v.Context(), filter, cursor, rowsAtOnce)
			if err != nil {
				return err
			}
			for i := range found.Entries {
				write(found.Entries[i].CSV())
			}
			cursor = found.Next
		}
		return nil
	})
}

// download streams the rows that fill writes. Until the first, an error can still be shown as a page.
func (b *inbox) download(v *visit, name string, header []string, fill func(write func([]string)) error) error {
	var rows *csv.Writer
	begin := sync.OnceFunc(func() {
		v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
		rows = csv.NewWriter(v.w)
		_ = rows.Write(header) // Writes fail only if the client has gone, which ends the search too.
	})
	err := fill(func(row []string) {
		begin()
		_ = rows.Write(row)
	})
	if err != nil && rows == nil {
		return err
	} else if err != nil {
		// The status has gone, and only a broken connection keeps a part from passing for the whole.
		_ = b.refusal(v, err)
		panic(http.ErrAbortHandler)
	}
	begin()
	rows.Flush()
	return nil
}
