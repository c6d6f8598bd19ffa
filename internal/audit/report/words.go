package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// Label is what to call the person.
func (a Act) Label() string { return cmp.Or(a.Name, a.Subject) }

// Did words the verdict.
func (v Vote) Did() string {
	return map[intent.Verdict]string{intent.Approve: "approved", intent.Deny: "denied", intent.Amend: "amended"}[v.Verdict]
}

// Remarks says what sets the vote apart, or nothing.
func (v Vote) Remarks() string {
	var remarks []string
	if v.StepUp != "" {
		remarks = append(remarks, "step-up: "+v.StepUp)
	}
	if v.Advance() {
		remarks = append(remarks, "in advance")
	}
	if v.Void {
		remarks = append(remarks, "voided")
	}
	return strings.Join(remarks, ", ")
}

// Notes says what the status alone does not. It leaves out the findings, which have names in them.
func (c *Call) Notes() (notes []string) {
	say := func(holds bool, note string) {
		if holds {
			notes = append(notes, note)
		}
	}
	say(c.Code != "", string(c.Code))
	say(c.Count > 1, fmt.Sprint(c.Count, " times"))
	say(c.Status == intent.Permitted, "permission, not execution")
	if c.ExitCode != nil {
		say(true, fmt.Sprint("the caller reported exit code ", *c.ExitCode))
	}
	if c.Observed != nil {
		say(true, "observed: would have needed "+english.Plural(*c.Observed, "approval", ""))
	} else if c.Quorum != nil {
		say(*c.Quorum == 0, "needed no approval")
	}
	say(c.Escalated, "escalated")
	say(c.LeftOut, "left out of plan "+c.Plan.Short())
	say(c.Plan != "" && !c.LeftOut, "in plan "+c.Plan.Short())
	say(c.Amends != "", "amends "+c.Amends.Short())
	say(c.Successor != "", "replaced by "+c.Successor.Short())
	return notes
}

// CSVHeader names the columns of [Call.CSV].
var CSVHeader = []string{
	"asked_at", "tool", "summary", "asker", "approved_by", "denied_by", "amended_by", "step_up", "rule", "decided_at", "ended_at", "outcome", "notes",
	"findings", "erased", "exit_code", "count", "asker_subject", "voter_subjects", "intent", "plan", "amends", "successor", "fields",
}

// CSV returns the call as cells that a spreadsheet will not evaluate or round.
func (c *Call) CSV() []string {
	voters := map[intent.Verdict][]string{}
	var stepUps, subjects, findings []string
	for _, v := range c.Votes {
		who := v.Label()
		if v.StepUp != "" {
			stepUps, v.StepUp = append(stepUps, who+": "+v.StepUp), ""
		}
		if remarks := v.Remarks(); remarks != "" {
			who += " (" + remarks + ")"
		}
		voters[v.Verdict], subjects = append(voters[v.Verdict], who), append(subjects, v.Subject)
	}
	for _, f := range c.Findings {
		findings = append(findings, f.Label()+": "+string(f.Outcome))
	}
	// Names have commas in them, and some spreadsheets split at semicolons.
	list := func(items []string) string { return entry.Cell(strings.Join(items, " | ")) }
	id := func(id intent.ID) string { return entry.Cell(string(id)) }
	return []string{
		timeCell(c.Asked.At), entry.Cell(c.Tool), entry.Cell(c.Summary), entry.Cell(c.Asked.Label()),
		list(voters[intent.Approve]), list(voters[intent.Deny]), list(voters[intent.Amend]), list(stepUps), entry.Cell(c.Rule),
		timeCell(c.DecidedAt), timeCell(c.EndedAt), entry.Cell(string(c.Status)), list(c.Notes()),
		list(findings), strconv.FormatBool(c.Erased), entry.NumberCell(c.ExitCode), strconv.Itoa(max(c.Count, 1)),
		entry.Cell(c.Asked.Subject), list(subjects), id(c.ID), id(c.Plan), id(c.Amends), id(c.Successor), entry.Cell(string(c.Fields)),
	}
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
