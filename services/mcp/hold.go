package mcp

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// hold returns how the intent stands once it has ended or the wait is over.
func (s *Server) hold(x *exchange, in *intent.Intent, wait time.Duration, joined bool) *toolResult {
	if x.tasks {
		wait = min(wait, taskHold)
	}
	in = s.wait(x, in, wait)
	if x.tasks && in.Status.Open() {
		x.open = in
	}
	s.deliver(x, in)
	return s.report(in, joined)
}

func (s *Server) wait(x *exchange, in *intent.Intent, wait time.Duration) *intent.Intent {
	if wait <= 0 || !in.Status.Open() {
		return in
	}
	endHold := s.beginHold(x)
	if endHold == nil {
		return in // The result says how to wait later.
	}
	defer endHold()
	defer s.narrate(x, in)()
	waiting, release := context.WithTimeout(x.wanted, wait)
	defer release()
	defer context.AfterFunc(s.Closing, release)()
	// If the store cannot be read, what is already known is still true.
	if later, err := s.Intents.Await(x.connection, in, waiting.Done()); err == nil {
		return later
	}
	return in
}
