package view

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Grant is what a person approves in advance.
func Grant(g api.Granted) string {
	var s sheet
	s.line("Caller", "%s", g.Subject)
	return s.String() + Verdict(g.Verdict)
}

// Verdict is a call that has not been made, what the policy says about it and, if that is known, what it would send.
func Verdict(v api.Verdict) string {
	var s sheet
	s.target(v.Target)
	if v.Permit {
		s.line("Permit", "the gateway sends nothing; the caller acts once it is told that it may")
	}
	switch {
	case v.Refusal != nil:
		s.rule(v.Refusal.Rule, "")
	case v.Approval != nil && v.Approval.Rule == "":
		s.line("Rule", "none matched, so the tool's own approval applies")
	case v.Approval != nil:
		s.rule(v.Approval.Rule, v.Approval.When)
	}
	s.line("Verdict", "%s", v.Sentence())
	if a := v.Approval; a != nil && a.Quorum > 0 {
		s.facts(Circumstances(api.Intent{Handle: api.Handle{Status: intent.Pending}, Approval: *a}))
	}
	if r := v.Request; r != nil {
		s.WriteString("\n" + inert.Text(r.Method+" "+r.URL) + "\n")
		for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
			s.WriteString(inert.Text(name+": "+r.Headers[name]) + "\n")
		}
		if r.Body != "" {
			s.WriteString("\n" + inert.Text(r.Body) + "\n")
		}
	}
	return s.String()
}

func (s *sheet) target(t api.Target) {
	s.line("Tool", "%s", t.Tool)
	s.contents(t)
}

func (s *sheet) contents(t api.Target) {
	s.line("Summary", "%s", t.Summary)
	s.line("Reason", "%s", Claim(t))
	s.block("Arguments", readable(t.Arguments))
	s.block("Preview", readable(t.Preview))
	if t.Shown != nil {
		s.block("Also shown", "(not bound: the call runs even if this changes)\n"+readable(t.Shown))
	}
}

func (s *sheet) rule(name, when string) {
	s.line("Rule", "%s%s", name, because(strings.Join(strings.Fields(when), " ")))
}

// Scope says which calls a halt covers.
func Scope(h control.Halt) string {
	scope := "all calls"
	if h.Gateway {
		scope += " of every tenant"
	}
	if h.Tool != "" {
		scope += " of " + h.Tool
	}
	if h.Subject != "" {
		scope += " by " + h.Subject
	}
	return inert.Text(scope)
}

// Halts is a line for each halt.
func Halts(halts []control.Halt) string {
	if len(halts) == 0 {
		return "No halt is in force.\n"
	}
	rows := [][]string{{"HALT", "STOPS", "SINCE", "BY", "REASON"}}
	for _, h := range halts {
		rows = append(rows, []string{h.ID, Scope(h), clock(h.At), h.By, h.Reason})
	}
	return Columns("", rows)
}

// UnderWay lists the intents that a directive came too late for.
func UnderWay(calls []api.UnderWay) string {
	if len(calls) == 0 {
		return "No gated call was under way.\n"
	}
	rows := [][]string{{"ID", "TOOL", "CALLER"}}
	for _, call := range calls {
		rows = append(rows, []string{call.ID.Short(), call.Tool, call.Caller})
	}
	return "These were already under way, and may still have an effect:\n" + Columns("  ", rows)
}
