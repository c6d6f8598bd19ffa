package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
)

// AuditHeader names the columns of [AuditRow].
var AuditHeader = []string{"TIME (UTC)", "EVENT", "STATUS", "TOOL", "INTENT", "BY", "DETAIL"}

// AuditRow is an entry as a row of a [Table].
func AuditRow(e entry.Entry) []string {
	return []string{
		e.Time.UTC().Format(time.DateTime), e.Event, cmp.Or(string(e.Status), "-"), cmp.Or(e.Tool, "-"),
		cmp.Or(e.Intent.Short(), "-"), cmp.Or(e.Subject, "-"), strings.Join(e.Details(func(subject string) string { return subject }), ", "),
	}
}
