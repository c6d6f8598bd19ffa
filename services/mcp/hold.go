package mcp

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// hold returns how the intent stands once it has ended or the wait is over.
func (s *Server) hold(x *exchange, in *intent.Intent, wait time.Duration, joined bool) *toolResult {
	in, err := s.follow(x, in, wait)
	if err != nil {
		return unavailable()
	}
	if x.tasks && in.Status.Open() {
		x.open = in
	}
	s.deliver(x, in)
	return s.report(in, joined)
}

// follow is wait for a call, which amendments can pass from one intent to the next.
func (s *Server) follow(x *exchange, in *intent.Intent, wait time.Duration) (*intent.Intent, error) {
	for until := time.Now().Add(wait); ; {
		in = s.wait(x, in, time.Until(until))
		next, err := s.latest(x.connection, in)
		if err != nil || next == in || !next.VisibleTo(x.caller) {
			return in, err
		}
		s.deliver(x, in)
		in = next
	}
}

func (s *Server) wait(x *exchange, in *intent.Intent, wait time.Duration) *intent.Intent {
	defer s.attend(x, in)()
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
	if later, err := s.awaitEnd(x.connection, in, waiting.Done()); err == nil {
		return later
	}
	return in
}

// awaitEnd returns the intent once it is no longer open, or as it stands when hold is closed.
func (s *Server) awaitEnd(ctx context.Context, in *intent.Intent, hold <-chan struct{}) (_ *intent.Intent, err error) {
	ref := in.Ref()
	ended := make(chan uint64, 1)
	s.waiting.add(in.ID, ended)
	defer s.waiting.remove(in.ID, ended)
	if s.View.Seq() >= in.Latest() {
		if seen := s.View.Item(ref); seen == nil || !seen.Status().Open() {
			in, err = s.Intents.Get(ctx, ref) // The view has passed the ending already.
		}
	}
	for err == nil && in.Status.Open() {
		select {
		case seq := <-ended:
			in, err = s.Intents.GetAsOf(ctx, ref, seq)
		case <-hold:
			return s.Intents.Get(ctx, ref)
		}
	}
	return in, err
}

// getMaybeStale is Get for a call that will be held, and so finds out if the intent has moved on.
// It spares the read if the intent is open, or has just been settled.
func (s *Server) getMaybeStale(ctx context.Context, ref intent.Ref) (*intent.Intent, error) {
	in, err := s.Intents.GetAsOf(ctx, ref, 0)
	if err != nil || in.Status.Open() || in.Status.Settled() && time.Since(in.Became().At) < time.Second {
		return in, err
	}
	return s.Intents.Get(ctx, ref)
}
