package inbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// approvals is how many of the call's places are filled. A vote that fills none is not counted.
func approvals(in *intent.Intent) int {
	return max(in.Terms.Quorum-in.Terms.Lacking(in.Decisions, in.Caller).People, 0)
}

// missing says who has yet to approve a pending call.
func missing(in *intent.Intent) string {
	return api.NewIntent(in, intent.Principal{}, "").StillNeeded()
}

// decided names those whose verdicts decided a call, or is empty if nobody's did.
func decided(in *intent.Intent) string {
	var names []string
	for _, d := range in.Decisions {
		switch {
		case d.LeaveOut:
			return "Left out by " + d.By.Label() + "."
		case d.Verdict == intent.Deny:
			return "Denied by " + d.By.Label() + "."
		case d.Verdict == intent.Amend:
			return "Changed by " + d.By.Label() + "."
		}
		names = append(names, d.By.Label())
	}
	if names == nil {
		return ""
	}
	words := "Approved by " + english.OxfordWordSeries(names, "and")
	if have := approvals(in); have < in.Terms.Quorum && in.HasText() {
		words += fmt.Sprintf(", which makes %d of %d", have, in.Terms.Quorum)
	}
	return words + "."
}

var statusWords = map[intent.Status]string{
	intent.Approved:  "It is about to run.",
	intent.Running:   "It is running.",
	intent.Succeeded: "It succeeded.",
	intent.Permitted: "The caller was told that it may act; nodgate sent nothing.",
	intent.Failed:    "It failed, and had no effect.",
	intent.Errored:   "The tool reported an error, and may have done part of its work.",
	intent.Unknown:   "Nobody knows whether it had an effect.",
	intent.Denied:    "It did not run.",
	intent.Amended:   "The changed call stands in its place.",
	intent.Expired:   "It expired, and did not run.",
	intent.Withdrawn: "Its caller withdrew it, and it did not run.",
	intent.Refused:   "The gateway refused it, and it did not run.",
}

// standing says who has decided on a call, and what has come of that.
func standing(in *intent.Intent) string {
	words := statusWords[in.Status]
	switch {
	case in.Status == intent.Pending:
		words = "It still needs " + missing(in) + "."
	case in.Status == intent.Approved && in.Place != nil:
		words = "It waits for its turn in the plan."
	case in.Status == intent.Running && in.Job != nil:
		words = "The backend has accepted it as a job, and is still at work."
	case in.Report != nil:
		words += fmt.Sprintf(" The caller reports exit code %d.", in.Report.ExitCode)
	}
	return strings.TrimSpace(decided(in) + " " + words)
}

// planStanding is standing for a plan.
func planStanding(plan intent.Plan) string {
	kept := plan.Kept()
	done := len(slices.DeleteFunc(slices.Clone(kept), func(step *intent.Intent) bool { return !step.Status.Done() }))
	progress := fmt.Sprintf("%d of %s done.", done, count(len(kept), "step"))
	switch stopper := plan.Stopper(); {
	case stopper != nil:
		return fmt.Sprintf("The plan stopped at step %d, with %s %s", stopper.Place.Index+1, progress, standing(stopper))
	case !plan.Whole():
		return "Not all of its steps have arrived."
	case len(kept) == 0:
		return "Every step was left out."
	case plan.Status() == intent.Pending:
		waiting := kept[slices.IndexFunc(kept, func(step *intent.Intent) bool { return step.Status == intent.Pending })]
		return fmt.Sprintf("Nothing runs until every step is approved. Step %d still needs %s.", waiting.Place.Index+1, missing(waiting))
	}
	return strings.TrimSpace(decided(kept[0]) + " " + progress)
}

// event is a line of the timeline.
func event(step intent.Step) string {
	switch step.Type {
	case intent.EventDecided:
		return cmp.Or(map[intent.Status]string{intent.Denied: "Denied", intent.Amended: "Changed"}[step.Status], "Approved")
	case intent.EventEscalated:
		return "Opened to more approvers"
	case intent.EventVotesVoided:
		return "Earlier votes cleared"
	case intent.EventClaimed:
		return "Started"
	case intent.EventAccepted:
		return "Accepted as a job"
	case intent.EventJobEnded:
		return "The job ended as " + string(step.Status)
	case intent.EventAnswered, intent.EventUnreadable:
		return "Ended as " + string(step.Status)
	case intent.EventAnsweredLate:
		return "The backend answered late"
	case intent.EventReported:
		return "The caller reported back"
	case intent.EventReconciled:
		return "Found to have " + string(step.Status)
	case intent.EventRestored:
		return "Made unknown by a restore"
	case intent.EventResolved:
		return "Finding given"
	default:
		return strings.ToUpper(string(step.Type[:1])) + string(step.Type[1:])
	}
}
