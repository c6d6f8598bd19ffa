package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
)

// AuditHeader names the columns of [AuditRow].
var AuditHeader = []string{"TIME", "EVENT", "STATUS", "TOOL", "INTENT", "BY", "DETAIL"}

// AuditRow is an entry as a row of a [Table].
func AuditRow(e entry.Entry) []string {
	detail := fmt.Sprint(e.Verdict, " ", e.Code)
	if e.Outcome != e.Status {
		detail += " " + string(e.Outcome)
	}
	if e.HTTPStatus != 0 {
		detail += fmt.Sprint(" HTTP ", e.HTTPStatus)
	}
	if e.Quorum != nil && *e.Quorum != 1 {
		detail += fmt.Sprint(" quorum ", *e.Quorum)
	}
	if e.Intent == "" && e.Caller != "" {
		detail += " for " + e.Caller
	}
	if e.Count > 1 {
		detail += fmt.Sprintf(" (%d times)", e.Count)
	}
	return []string{
		e.Time.Local().Format(time.DateTime), e.Event, cmp.Or(string(e.Status), "-"), cmp.Or(e.Tool, "-"),
		cmp.Or(e.Intent.Short(), "-"), cmp.Or(e.Subject, "-"), strings.Join(strings.Fields(detail), " "),
	}
}
