package intent

import "time"

// A Report is what a permit's caller says came of its act. It is a claim, and changes no status.
type Report struct {
	ExitCode int `json:"exit_code"`
}

// Tell records the caller's report, once.
func (in *Intent) Tell(by Principal, report Report, now time.Time) (*Event, error) {
	if !by.Is(in.Caller) {
		return nil, ErrNotFound
	}
	return in.propose(Event{Type: EventReported, At: now, Report: &report})
}

func (in *Intent) applyReport(report *Report) error {
	switch {
	case in.Status != Permitted:
		return in.wrongStatus("reported on")
	case in.Report != nil:
		return Refuse(CodeWrongStatus, "An exit code is on record already.")
	}
	in.Report = report
	return nil
}

// AwaitsFindings reports whether the intent is final and can still have events, which may then lie among those of an identical, later call.
func (in *Intent) AwaitsFindings() bool {
	return in.Status == Errored || in.Status == Permitted && in.Report == nil
}

// Lapsed reports whether the intent was permitted so long ago that its caller should not begin to act on it.
func (in *Intent) Lapsed(now time.Time) bool {
	return in.Status == Permitted && !now.Before(in.Became().At.Add(in.Terms.RunWithin))
}
