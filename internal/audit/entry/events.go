package entry

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/intent"
)

// Events lists what an entry's Event can be.
var Events = strings.Fields(`
	requested decided escalated votes_voided withdrawn expired refused claimed answered answered_late accepted job_ended
	reported reconciled resolved restored unreadable

	call_started called call_refused decision_refused access_refused read dry_run evidence_exported report_read calls_replayed
	signed_in signed_out client_connected account_connected account_removed
	tool_pinned tool_withheld policy_reloaded reload_refused

	halted resumed revoked allowed disallowed granted grant_used tool_accepted linked unlinked client_disconnected
	passkey_enrolled passkey_removed store_restored key_replaced unknown_directive directive_ignored

	key_rotated key_revoked origin_opened`)

// OfIntent reports whether the entry is an event of its intent, and not something else that names one.
func (e *Entry) OfIntent() bool { return e.Digest != "" && e.Intent != "" }

// Record returns the place in INTENTS of an intent's event.
func (e *Entry) Record() uint64 {
	seq, _ := strconv.ParseUint(e.ID, 10, 64) // Zero is no record's place.
	return seq
}

// Voucher returns the subject whose code let a passkey be enrolled. The log has it as the Caller.
func (e *Entry) Voucher() string {
	if e.Event != "passkey_enrolled" {
		return ""
	}
	return e.Caller
}

// Details says in a few phrases what an entry holds besides its event, status and actor. call gives what to call a subject.
func (e *Entry) Details(call func(subject string) string) (phrases []string) {
	say := func(holds bool, phrase string) {
		if holds {
			phrases = append(phrases, phrase)
		}
	}
	finding := e.Event == string(intent.EventResolved)
	say(e.Verdict != "", string(e.Verdict))
	say(e.StepUp != "", "step-up: "+e.StepUp)
	say(e.LeftOut, "left out of its plan")
	say(e.Successor != "", "replaced by "+e.Successor.Short())
	say(e.Amends != "", "amends "+e.Amends.Short())
	say(finding, "finding: "+string(e.Outcome))
	say(!finding && e.Outcome != "" && e.Outcome != e.Status, "outcome: "+string(e.Outcome))
	say(e.Event == string(intent.EventEscalated), "more people may decide")
	say(e.Event == string(intent.EventAccepted), "goes on as a job")
	say(e.Outcome == intent.Permitted, "permission, not execution")
	say(e.Code != "", string(e.Code))
	say(e.HTTPStatus != 0, fmt.Sprint("HTTP ", e.HTTPStatus))
	if e.ExitCode != nil {
		say(true, fmt.Sprint("the caller reported exit code ", *e.ExitCode))
	}
	if e.Observed != nil {
		say(true, fmt.Sprint("observed: would have needed ", english.Plural(*e.Observed, "approval", "")))
	} else if e.Quorum != nil {
		say(*e.Quorum != 1, fmt.Sprint("quorum ", *e.Quorum))
	}
	say(e.Plan != "" && e.Event == string(intent.EventRequested), "in plan "+e.Plan.Short())
	if e.Voucher() != "" {
		say(true, "vouched for by "+call(e.Caller))
	} else if e.Caller != "" && !e.OfIntent() {
		say(true, "about "+call(e.Caller))
	}
	say(e.Replaced != "", e.Replaced+" key")
	say(e.Cause != "", e.Cause)
	if e.Event == string(CallsReplayed) {
		say(true, english.Plural(e.Count, "call", ""))
	} else {
		say(e.Count > 1, fmt.Sprint(e.Count, " times"))
	}
	return phrases
}
