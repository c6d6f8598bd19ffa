package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/inert"
)

// Verdict is a call that has not been made, and what the policy says about it.
func Verdict(v api.Verdict) string {
	var s sheet
	s.verdict(v)
	return s.String()
}

// Grant is what a person approves in advance.
func Grant(g api.Granted) string {
	var s sheet
	s.line("Caller", "%s", g.Subject)
	s.verdict(g.Verdict)
	return s.String()
}

func (s *sheet) verdict(v api.Verdict) {
	s.target(v.Target)
	switch {
	case v.Refusal != nil:
		s.rule(v.Refusal.Rule, "")
	case v.Approval != nil && v.Approval.Rule == "":
		s.line("Rule", "none matched, so the tool's own approval applies")
	case v.Approval != nil:
		s.rule(v.Approval.Rule, v.Approval.When)
	}
	s.line("Verdict", "%s", v.Sentence())
}

func (s *sheet) target(t api.Target) {
	s.line("Tool", "%s", t.Tool)
	s.line("Summary", "%s", t.Summary)
	s.block("Arguments", inert.JSON(t.Arguments))
	s.block("Preview", inert.JSON(t.Preview))
	if t.Shown != nil {
		s.block("Also shown", "(not bound: the call runs even if this changes)\n"+inert.JSON(t.Shown))
	}
}

func (s *sheet) rule(name, when string) {
	s.line("Rule", "%s%s", name, because(strings.Join(strings.Fields(when), " ")))
}

// Scope says which calls a halt covers.
func Scope(h control.Halt) string {
	scope := "all calls"
	if h.Tool != "" {
		scope += " of " + h.Tool
	}
	if h.Subject != "" {
		scope += " by " + h.Subject
	}
	return inert.Text(scope)
}

// Halts writes a line for each halt.
func Halts(w io.Writer, halts []control.Halt) error {
	if len(halts) == 0 {
		_, err := fmt.Fprintln(w, "No halt is in force.")
		return err
	}
	rows := [][]string{{"HALT", "STOPS", "SINCE", "BY", "REASON"}}
	for _, h := range halts {
		rows = append(rows, []string{h.ID, Scope(h), clock(h.At), h.By, h.Reason})
	}
	return (&Table{Out: w}).Write(rows...)
}

// UnderWay writes the intents that a directive came too late for.
func UnderWay(w io.Writer, calls []api.UnderWay) error {
	if len(calls) == 0 {
		_, err := fmt.Fprintln(w, "No gated call was under way.")
		return err
	}
	if _, err := fmt.Fprintln(w, "These were already under way, and may still have an effect:"); err != nil {
		return err
	}
	rows := [][]string{{"ID", "TOOL", "CALLER"}}
	for _, call := range calls {
		rows = append(rows, []string{call.ID.Short(), call.Tool, call.Caller})
	}
	return (&Table{Out: w, Indent: "  "}).Write(rows...)
}
