package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Matters is a line for each call or plan. Calls are clipped, so nothing is decided from it.
func Matters(matters []api.Matter) string {
	rows := [][]string{{"ID", "STATUS", "TOOL", "CALLER", "ASKED", "RULE", "CALL"}}
	for _, m := range matters {
		call := cmp.Or(m.Summary, string(m.Arguments))
		if m.Plan != nil {
			call = Extent(*m.Plan)
		}
		rows = append(rows, []string{
			m.ID.Short(), status(m.Intent), m.Tool, Clip(cmp.Or(m.Caller.Name, m.Caller.Subject), 24),
			humanize.Time(m.RequestedAt), cmp.Or(Clip(m.Approval.Rule, 24), "-"), Clip(call, 64),
		})
	}
	return Columns("", rows)
}

// status is an intent's, with what the word alone would hide.
func status(in api.Intent) string {
	text := string(in.Status)
	switch {
	case in.Status == intent.Pending && in.Approval.Quorum > 1:
		text += fmt.Sprintf(" %d/%d", Approvals(in), in.Approval.Quorum)
	case in.Successor != "":
		text += " to " + in.Successor.Short()
	case in.Report != nil:
		text += fmt.Sprint(", exit ", in.Report.ExitCode)
	case in.Status == intent.Running && slices.ContainsFunc(in.History, func(s api.Step) bool { return s.Event == intent.EventAccepted }):
		text += " as a job"
	}
	if in.Halted != "" {
		text += ", halted"
	}
	if in.Unattended() {
		text += ", nobody waits"
	}
	if in.Approval.Observed != nil {
		text += ", observed"
	}
	return text
}

// Call is what a person decides on: who asks for what, with the arguments whole.
func Call(in api.Intent) string {
	var s sheet
	s.heading("Intent", in)
	if in.Step != nil {
		s.line("Step", "%d of %d in plan %s", in.Step.Number, in.Step.Of, in.Step.Plan.Short())
	}
	s.line("Approvals", "%d of %d", Approvals(in), in.Approval.Quorum)
	if in.Status == intent.Pending {
		s.line("Needs", "%s", in.StillNeeded())
	} else if in.Approval.Quorum > 0 {
		s.line("Needed", "%s", in.Approval.Who())
	}
	s.rule(in.Approval.Rule, in.Approval.When)
	if in.Status == intent.Pending && in.Step == nil {
		s.line("Amendable", "%s", Amendable(in))
	}
	s.decisions(in)
	s.facts(Circumstances(in))
	s.target(in.Target)
	return s.String()
}

// Amendable names the arguments that an approver may change, if any. It is not inert yet.
func Amendable(in api.Intent) string {
	if slices.Contains(in.Approval.Amendable, "*") {
		return "any argument"
	}
	return strings.Join(in.Approval.Amendable, ", ")
}

func (s *sheet) heading(kind string, in api.Intent) {
	s.line(kind, "%s", in.ID)
	s.line("Digest", "%s", in.Digest)
	if in.Status == intent.Pending {
		s.line("Status", "pending until %s (%s)", clock(in.ExpiresAt), humanize.Time(in.ExpiresAt))
	} else {
		s.line("Status", "%s", status(in))
	}
	s.facts(Asker(in))
	s.line("Tenant", "%s", in.Caller.Tenant)
	s.line("Asked", "%s (%s)", clock(in.RequestedAt), humanize.Time(in.RequestedAt))
}

func (s *sheet) decisions(in api.Intent) {
	for _, d := range in.Decisions {
		s.line("Decision", "%s by %s%s", d.Verdict, party(d.By), because(d.Reason))
	}
}

// Intent is [Call], followed by what became of it.
func Intent(in api.Intent) string {
	var s sheet
	s.WriteString(Call(in))
	s.outcome(in)
	var rows [][]string
	for _, step := range in.History {
		rows = append(rows, []string{clock(step.At), string(step.Event), string(step.Status), cmp.Or(step.By, eventMeanings[step.Event])})
	}
	s.block("History", Columns("", rows))
	return s.String()
}

// eventMeanings explain the events whose names do not.
var eventMeanings = map[intent.EventType]string{
	intent.EventEscalated:   "(more people may decide)",
	intent.EventAccepted:    "(the backend began a job)",
	intent.EventJobEnded:    "(the backend's job ended)",
	intent.EventReported:    "(the caller gave its exit code)",
	intent.EventVotesVoided: "(the approvals so far no longer count)",
}

func (s *sheet) outcome(in api.Intent) {
	for _, r := range in.Resolutions {
		s.line("Finding", "%s, says %s%s", r.Outcome, party(r.By), because(r.Reason))
	}
	if in.Report != nil {
		s.line("Exit code", "%d, says the caller, which acted itself", in.Report.ExitCode)
	} else if in.Status == intent.Permitted {
		s.line("Exit code", "not reported; the caller was free to act, and nodgate sent nothing")
	}
	o := in.Outcome
	if o == nil {
		return
	}
	s.block("Outcome", inert.Lines(o.Message))
	s.block("Code", inert.Text(string(o.Code)))
	s.block("Detail", inert.Lines(o.Detail))
	s.block("Result", cmp.Or(inert.JSON(o.Result.JSON), inert.Lines(o.Result.Text)))
	if size := len(o.Result.Binary); size > 0 {
		s.line("Result", "%s of %s, which --json has in base64", humanize.IBytes(uint64(size)), cmp.Or(o.Result.MediaType, "binary data"))
	}
	if o.Result.Dropped {
		s.line("Result", "not kept: it was too large, or cut off")
	}
}

// Approvals counts the approvals that an intent has.
func Approvals(in api.Intent) (count int) {
	for _, d := range in.Decisions {
		if d.Verdict == intent.Approve {
			count++
		}
	}
	return count
}

// party leads with the subject, since people can often choose their own names.
func party(p api.Party) string {
	text := p.Subject
	if p.Name != "" {
		text += fmt.Sprintf(" %q", p.Name)
	}
	if p.Client == "" {
		return fmt.Sprintf("%s (%s)", text, p.Kind)
	}
	return fmt.Sprintf("%s (%s, through %s)", text, p.Kind, p.Client)
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

// A sheet is labelled values. Only labels start at the margin, so no value can pass for one.
type sheet struct{ strings.Builder }

func (s *sheet) line(label, format string, args ...any) {
	s.block(label, inert.Text(fmt.Sprintf(format, args...)))
}

// block adds text that is already inert, unless it is empty.
func (s *sheet) block(label, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintf(s, "%-10s %s\n", label, strings.TrimSuffix(line, "\n"))
		label = ""
	}
}

func (s *sheet) facts(facts []Fact) {
	for _, f := range facts {
		s.line(f.Label, "%s", f.Text)
	}
}
