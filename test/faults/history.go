// Package faults judges what a deployment did while it was being broken.
//
// The checker imports nothing from nodgate. It knows only what could be seen
// from outside: what clients were told, what the backend got, and the audit export.
package faults

import (
	"strings"
	"time"
)

// A History is everything that was seen of one run.
type History struct {
	Jobs     []*Job
	Plans    []*Plan
	Halts    []*Halt
	Requests []Request
	Audit    []Entry
	// Rotations is how often the command that replaces all keys said that it had.
	Rotations int
	// AuditError is what "nodgate audit verify" objected to, if anything.
	AuditError string
}

// A Job is one thing that a client wanted done, however often it had to ask.
type Job struct {
	// Ref is in the call's arguments, and so reaches the backend.
	Ref string
	// Keyed calls carry an idempotency key. Unattended ones need no approval.
	Keyed, Unattended bool
	// Approvals holds when each intent's approval was first sent, answered or not.
	Approvals map[string]time.Time
	Told      []Answer
	// Changes is the Ref of the job that an approver made this one of. Approvals then has the intent that was amended.
	Changes string
	// Caller is who asked, and Began is a time before they first did.
	Caller string
	Began  time.Time
	// Refusal is the code with which the call was turned away, if it was.
	Refusal string

	// Account is nil unless the call takes Amount from a budget, or one from a business key.
	Account *Account
	Amount  int
	// Alone is set if the job began once all before it on its account had ended.
	Alone bool

	// An Ungated call is sent only once. Result is what its client was told, if anything.
	Ungated bool
	Result  string

	// Exit is the exit code that was acknowledged for a permit.
	Exit *int
}

// An Account is a budget whose window outlasts the run, or a business key, which is a budget of one.
type Account struct {
	Name        string
	Max         int
	BusinessKey bool
}

// A Halt stops one caller.
type Halt struct {
	ID, Caller string
	// From is when it was acknowledged. Until is when its resumption was first sent, or zero.
	From, Until time.Time
	// UnderWay holds the intents that its answer listed.
	UnderWay []string
}

// A Plan is calls that an approver was shown as one list.
type Plan struct {
	Steps []Step
	// Told is the last status that the plan's client was given.
	Told string
}

// A Step is one call of a plan. LeftOut is set if every approval of the plan asked for that.
type Step struct {
	Intent  string
	LeftOut bool
}

// Missing is the status of an Answer that denies that the intent exists.
const Missing = "missing"

// An Answer is what a client was told about an intent.
type Answer struct {
	Intent, Status, AuditID string
	// Verdict is set if the answer acknowledged one.
	Verdict string
	At      time.Time
}

// A Request is one that reached the backend.
type Request struct {
	Intent, Ref, Key string
	At               time.Time
	// Idempotent is set for the backend that acts once for each Key.
	Idempotent bool
	Effect     bool
	// Read is set if it asked for nothing to be changed.
	Read bool
	// Declined is set if the backend answered that it had done nothing.
	Declined bool
}

// An Entry is one line of the audit export.
type Entry struct {
	Index   int       `json:"index"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Event   string    `json:"event"`
	Status  string    `json:"status"`
	Intent  string    `json:"intent"`
	Verdict string    `json:"verdict"`
	// Successor is set for an amendment.
	Successor string `json:"successor"`
	Code      string `json:"code"`
	// Object is a halt's ID, and Replaced the name of a key.
	Object   string `json:"order"`
	Replaced string `json:"replaced"`
	ExitCode *int   `json:"exit_code"`
	// Fields has the call's Ref, for the tools that ask for that.
	Fields struct {
		Ref string `json:"ref"`
	} `json:"fields"`
}

// Open reports whether an intent with this status has yet to end.
func Open(status string) bool {
	return status == "pending" || status == "approved" || status == "running"
}

// Trails returns the steps of each intent, in order. A request that was turned away,
// such as a late approval, is no step: it has a numbered place in a batch of such.
func (h *History) Trails() map[string][]*Entry {
	trails := map[string][]*Entry{}
	for i := range h.Audit {
		if e := &h.Audit[i]; e.Intent != "" && !strings.Contains(e.ID, ".") {
			trails[e.Intent] = append(trails[e.Intent], e)
		}
	}
	return trails
}
