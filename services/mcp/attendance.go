package mcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/relay"
)

const (
	// turnTime is how long a caller that was told to ask again has for that. A model takes a turn first.
	turnTime = time.Minute
	// retryTime is how long one that has hung up has to come back. It outlasts two lost reports.
	retryTime   = 7 * time.Second
	reportEvery = 2 * time.Second
	// maxReported keeps a report well inside any max_payload.
	maxReported = 250
)

// attendance is who waits for which pending call, on any replica. It is only in memory, and is never authority.
type attendance struct {
	started time.Time

	mu sync.Mutex
	// held counts this replica's waiting requests.
	held map[intent.Ref]int
	// last has every replica's sightings, and news those of this one's that the others have yet to hear.
	last, news map[intent.Ref]sighting
}

func newAttendance() *attendance {
	return &attendance{
		started: time.Now(),
		held:    map[intent.Ref]int{}, last: map[intent.Ref]sighting{}, news: map[intent.Ref]sighting{},
	}
}

// A sighting is when a caller was last there.
type sighting struct {
	Ref intent.Ref `json:"ref"`
	// Answered is set if it left with an answer, and so is expected to ask again.
	Answered bool      `json:"answered,omitzero"`
	At       time.Time `json:"at"`
}

func (s sighting) lapsed() bool {
	return time.Since(s.At) > retryTime && (!s.Answered || time.Since(s.At) > turnTime)
}

// startAttendance keeps attendance until the server closes.
func (s *Server) startAttendance() error {
	a := s.attendance
	if err := relay.Attended.Listen(s.Closing, s.Relay.Conn, a.merge); err != nil {
		return err
	}
	stop, err := relay.Unattended.Serve(s.Relay, a.unattended)
	if err != nil {
		return err
	}
	context.AfterFunc(s.Closing, stop)
	go pace.Every(s.Closing, reportEvery, func(context.Context) {
		for some := range slices.Chunk(a.takeNews(), maxReported) {
			// A lost report only makes a call look unattended, which is the safe side.
			if report, err := json.Marshal(some); err == nil {
				_ = relay.Attended.Tell(s.Relay.Conn, string(report))
			}
		}
	})
	go pace.Every(s.Closing, turnTime, func(context.Context) {
		a.mu.Lock()
		defer a.mu.Unlock()
		maps.DeleteFunc(a.last, func(ref intent.Ref, seen sighting) bool { return seen.lapsed() && s.View.Item(ref) == nil })
	})
	return nil
}

// attend notes that a request waits for the intent until leave is called, if the request is its caller's.
func (s *Server) attend(x *exchange, in *intent.Intent) (leave func()) {
	// A step can be approved while another of its plan is still pending.
	if in.Status != intent.Pending && (in.Place == nil || !in.Waiting()) {
		return func() {}
	}
	a, caller := s.attendance, relay.NewAttendee(in, x.caller)
	if !caller.Polling {
		return func() {}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held[caller.Ref]++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.held[caller.Ref]--; a.held[caller.Ref] == 0 {
			delete(a.held, caller.Ref)
		}
		// A caller that was never seen counts as answered when it asked, so a call that was not held needs no note.
		answered := x.wanted.Err() == nil
		if _, seen := a.last[caller.Ref]; seen || !answered || time.Since(caller.AskedAt) > time.Second {
			a.saw(caller.Ref, answered)
		}
	}
}

// saw needs the lock.
func (a *attendance) saw(ref intent.Ref, answered bool) {
	seen := sighting{Ref: ref, Answered: answered, At: time.Now()}
	a.last[ref], a.news[ref] = seen, seen
}

func (a *attendance) takeNews() []sighting {
	a.mu.Lock()
	defer a.mu.Unlock()
	for ref := range a.held {
		a.saw(ref, false)
	}
	defer clear(a.news)
	return slices.Collect(maps.Values(a.news))
}

// merge takes in a replica's report.
func (a *attendance) merge(text string) {
	var report []sighting
	if json.Unmarshal([]byte(text), &report) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, seen := range report {
		// Each replica reports in its own time, so older news can come later.
		if seen.At.After(a.last[seen.Ref].At) {
			a.last[seen.Ref] = seen
		}
	}
}

func (a *attendance) unattended(callers []relay.Attendee) map[intent.ID]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	since := map[intent.ID]time.Time{}
	for _, caller := range callers {
		if caller.Polling {
			a.saw(caller.Ref, true)
		}
		seen := cmp.Or(a.last[caller.Ref], sighting{Answered: true, At: caller.AskedAt})
		if a.held[caller.Ref] == 0 && seen.lapsed() {
			// Somebody may have waited before this replica started.
			since[caller.Ref.ID] = slices.MaxFunc([]time.Time{seen.At, a.started}, time.Time.Compare).UTC()
		}
	}
	return since
}
