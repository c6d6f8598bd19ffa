package view

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Fact is one labelled line. Its text is not inert yet.
type Fact struct {
	Label, Text string
	// Alarm is set for what a person must not overlook.
	Alarm bool
}

type facts []Fact

func (f *facts) add(label, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != "" {
		*f = append(*f, Fact{Label: label, Text: text})
	}
}

func (f *facts) alarm(label, text string) {
	if text != "" {
		*f = append(*f, Fact{Label: label, Text: text, Alarm: true})
	}
}

// Asker says who asks, after whatever makes approving pointless.
func Asker(in api.Intent) []Fact {
	var f facts
	if in.Halted != "" {
		f.alarm("HALTED", in.Halted)
		f.alarm("Warning", "Approving it during the halt ends it for good.")
	}
	if in.Futile() {
		f.alarm("Warning", "Your approval would not help: those that are missing are for roles which you lack.")
	}
	if in.Unattended() {
		f.alarm("NOBODY", "has waited for this since "+clock(in.UnattendedSince))
		f.alarm("Warning", "Its agent may have quit, and may never learn the outcome.")
	}
	f.add("Caller", "%s", party(in.Caller))
	if in.Account != nil {
		f.add("Runs as", "%s", in.Account.String())
	}
	if in.Caller.Agent != "" {
		f.add("Agent", "%s (its own claim)", in.Caller.Agent)
	}
	if in.Caller.Project != "" {
		f.add("Project", "%s (its own claim)", in.Caller.Project)
	}
	return f
}

// Circumstances is what else bears on a decision: who can yet give it, and where the call comes from.
func Circumstances(in api.Intent) []Fact {
	var f facts
	if in.Approval.Observed != nil {
		f.alarm("OBSERVED", "Nobody was asked, since the tool is only observed. Enforced, the call would need "+in.Approval.Enforced().Who()+".")
	}
	for _, e := range in.Approval.Escalations {
		if e.Reached {
			f.add("Escalated", "after %s, to the role %s", e.After, strings.Join(e.AnyOf, " or "))
		} else if in.Status == intent.Pending {
			f.add("Escalates", "after %s, to the role %s", e.After, strings.Join(e.AnyOf, " or "))
		}
	}
	if in.Amends != "" {
		f.add("Amends", "%s, which an approver changed into this call", in.Amends.Short())
	}
	for _, change := range in.Changes {
		f.add("Changed", "%s", change)
	}
	if in.Successor != "" {
		f.add("Successor", "%s, which an approver changed this call into; this one did not run", in.Successor.Short())
	}
	if r := in.Repeat; r != nil && r.ID == "" {
		f.alarm("REPEAT?", r.Warning())
	} else if r != nil {
		f.alarm("REPEAT", fmt.Sprintf("of the identical call %s, which ended as %s %s", r.ID.Short(), r.Status, humanize.Time(r.EndedAt)))
		f.alarm("Warning", r.Warning())
	}
	return f
}

// Claim quotes the reason that an agent gave, or is empty.
func Claim(t api.Target) string {
	if t.Why == "" {
		return ""
	}
	return fmt.Sprintf("the agent says: %q", t.Why)
}

// Title names a call or a plan. It is not inert yet.
func Title(in api.Intent) string { return in.Tool + " " + in.ID.Short() }

// Decided says what a vote on before has brought about. It is not inert yet.
func Decided(before, after api.Matter, verdict intent.Verdict) string {
	said := "Approved " + Title(before.Intent)
	switch {
	case verdict == intent.Deny && before.Step != nil:
		return fmt.Sprintf("Denied %s, which stops its plan %s.", Title(before.Intent), before.Step.Plan.Short())
	case verdict == intent.Deny:
		return "Denied " + Title(before.Intent) + ". It will not run."
	case after.Successor != "":
		return fmt.Sprintf("Changed %s into %s.", Title(before.Intent), after.Successor.Short())
	case verdict == intent.Amend && after.VoteHelps != nil && *after.VoteHelps:
		return fmt.Sprintf("Changed %s into %s, which is not approved yet: it waits for you to read it.", Title(before.Intent), after.ID.Short())
	case verdict == intent.Amend:
		said = fmt.Sprintf("Changed %s into %s", Title(before.Intent), after.ID.Short())
	case after.Plan != nil && leftOut(*after.Plan) > 0:
		said += fmt.Sprintf(" without %d of its %d steps", leftOut(*after.Plan), len(after.Plan.Steps))
	}
	for _, in := range after.Calls() {
		if in.Status == intent.Pending && after.Plan != nil {
			return fmt.Sprintf("%s, but step %d waits for somebody else: %s.", said, in.Step.Number, in.StillNeeded())
		} else if in.Status == intent.Pending {
			return fmt.Sprintf("%s: %d of %d approvals, so it waits for somebody else: %s.", said, Approvals(in), in.Approval.Quorum, in.StillNeeded())
		}
	}
	return said + "."
}
