package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Intents is a line for each intent. Calls are clipped, so nothing is decided from it.
func Intents(intents []api.Intent) string {
	rows := [][]string{{"ID", "STATUS", "TOOL", "CALLER", "ASKED", "RULE", "CALL"}}
	for _, in := range intents {
		status := string(in.Status)
		if in.Status == intent.Pending && in.Approval.Quorum > 1 {
			status += fmt.Sprintf(" %d/%d", Approvals(in), in.Approval.Quorum)
		}
		rows = append(rows, []string{
			in.ID.Short(), status, in.Tool, Clip(cmp.Or(in.Caller.Name, in.Caller.Subject), 24),
			humanize.Time(in.RequestedAt), cmp.Or(Clip(in.Approval.Rule, 24), "-"), Clip(cmp.Or(in.Summary, string(in.Arguments)), 64),
		})
	}
	return Columns("", rows)
}

// Call is what a person decides on: who asks for what, with the arguments whole.
func Call(in api.Intent) string {
	var s sheet
	s.line("Intent", "%s", in.ID)
	s.line("Digest", "%s", in.Digest)
	if in.Status == intent.Pending {
		s.line("Status", "pending until %s (%s)", clock(in.ExpiresAt), humanize.Time(in.ExpiresAt))
	} else {
		s.line("Status", "%s", in.Status)
	}
	s.line("Caller", "%s", party(in.Caller))
	s.line("Tenant", "%s", in.Caller.Tenant)
	s.line("Asked", "%s (%s)", clock(in.RequestedAt), humanize.Time(in.RequestedAt))
	s.line("Approvals", "%d of %d, from holders of %s", Approvals(in), in.Approval.Quorum, strings.Join(in.Approval.Roles, " and "))
	s.line("Needs", "%s", in.StillNeeded())
	s.rule(in.Approval.Rule, in.Approval.When)
	for _, d := range in.Decisions {
		s.line("Decision", "%s by %s%s", d.Verdict, party(d.By), because(d.Reason))
	}
	if r := in.Repeat; r != nil && r.ID == "" {
		s.line("REPEAT?", "%s", r.Warning())
	} else if r != nil {
		s.line("REPEAT", "of the identical call %s, which ended as %s %s", r.ID.Short(), r.Status, humanize.Time(r.EndedAt))
		s.line("Warning", "%s", r.Warning())
	}
	s.target(in.Target)
	return s.String()
}

// Intent is [Call], followed by what became of it.
func Intent(in api.Intent) string {
	var s sheet
	s.WriteString(Call(in))
	for _, r := range in.Resolutions {
		s.line("Finding", "%s, says %s%s", r.Outcome, party(r.By), because(r.Reason))
	}
	if o := in.Outcome; o != nil {
		s.block("Outcome", inert.Lines(o.Message))
		s.block("Code", inert.Text(string(o.Code)))
		s.block("Detail", inert.Lines(o.Detail))
		s.block("Result", cmp.Or(inert.JSON(o.Result.JSON), inert.Lines(o.Result.Text)))
		if o.Result.Dropped {
			s.line("Result", "not kept: it was too large, or cut off")
		}
	}
	var rows [][]string
	for _, step := range in.History {
		rows = append(rows, []string{clock(step.At), string(step.Event), string(step.Status), step.By})
	}
	s.block("History", Columns("", rows))
	return s.String()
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
