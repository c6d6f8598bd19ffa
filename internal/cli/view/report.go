package view

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/report"
)

// ReportHeader names the columns of [ReportRow].
var ReportHeader = []string{"ASKED (UTC)", "INTENT", "TOOL", "SUMMARY", "ASKER", "VOTES", "RULE", "DECIDED", "OUTCOME"}

// ReportRow is a call as a row of a [Table].
func ReportRow(c *report.Call) []string {
	var votes []string
	for _, v := range c.Votes {
		votes = append(votes, v.Label()+" "+v.Did()+Aside(v.Remarks()))
	}
	notes := c.Notes()
	for _, f := range c.Findings {
		notes = append(notes, f.Label()+" found that it "+string(f.Outcome))
	}
	summary, decided := Clip(c.Summary, 60), "-"
	if c.Erased {
		summary = strings.TrimSpace("(erased) " + Clip(string(c.Fields), 51))
	}
	if !c.DecidedAt.IsZero() {
		decided = "after " + c.DecidedAt.Sub(c.Asked.At).Round(time.Second).String()
	}
	return []string{
		c.Asked.At.UTC().Format(time.DateTime), cmp.Or(c.ID.Short(), "-"), cmp.Or(c.Tool, "-"), cmp.Or(summary, "-"), c.Asked.Label(),
		cmp.Or(strings.Join(votes, "; "), "-"), cmp.Or(c.Rule, "-"), decided, string(c.Status) + Aside(strings.Join(notes, "; ")),
	}
}

// Aside is a remark in brackets to follow a word, or nothing. It is not inert yet.
func Aside(remark string) string {
	if remark == "" {
		return ""
	}
	return " (" + remark + ")"
}

// Overview is a table of the tools, and then the rules that people always approve.
func Overview(o report.Overview) string {
	rows := [][]string{{"TOOL", "CALLS", "APPROVED", "DENIED", "AMENDED", "EXPIRED", "UNATTENDED", "REFUSED", "UNDECIDED", "MEDIAN", "9 IN 10"}}
	for _, f := range o.Tools {
		rows = append(rows, []string{
			cmp.Or(f.Tool, "(no tool)"), strconv.Itoa(f.Calls), f.Rate(f.Approved), f.Rate(f.Denied), f.Rate(f.Amended), f.Rate(f.Expired),
			strconv.Itoa(f.Unattended), strconv.Itoa(f.Refused), strconv.Itoa(f.Undecided), f.Wait(f.MedianMS), f.Wait(f.P90MS),
		})
	}
	if len(o.Routine) == 0 {
		return Columns("", rows)
	}
	routine := [][]string{{"TOOL", "RULE", "APPROVED", "MEDIAN", "9 IN 10"}}
	for _, f := range o.Routine {
		routine = append(routine, []string{f.Tool, cmp.Or(f.Rule, "(no rule)"), strconv.Itoa(f.Approved), f.Wait(f.MedianMS), f.Wait(f.P90MS)})
	}
	return Columns("", rows) + "\nAlways approved within seconds. These may not need a person, or are not being read:\n" + Columns("  ", routine)
}
